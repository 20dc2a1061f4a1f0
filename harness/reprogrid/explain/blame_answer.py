"""What `blame` found, as data and in sentences."""

import shlex
from collections.abc import Iterator, Mapping

from msgspec import Struct

from reprogrid.bisect import certainty
from reprogrid.environments.pins import PYTHON, Pin, Pins
from reprogrid.explain.narrowing import VersionEdge
from reprogrid.support.text import count, one_line
from reprogrid.verdict.verdicts import Verdict


class Culprit(Struct, frozen=True, kw_only=True):
    package: str
    last_good: str | None  # None: it passes without the package
    first_bad: str | None  # None: it fails without the package


class CulpritOfParts(Culprit, frozen=True, kw_only=True):
    parts: tuple[str, ...]
    detail: str = ""


class Details(Struct, frozen=True, kw_only=True):
    good: str | None  # the culprit's versions in the two files
    bad: str | None
    exact: bool  # no version lies between last_good and first_bad
    guessed: bool  # a file does not give its version
    skipped: dict[str, str]  # versions that are neither good nor bad, with the reason
    along_with: tuple[str, ...]  # packages that had to differ too between last_good and first_bad
    confidence: float | None  # None where parts were compared


class Remedy(Struct, frozen=True, kw_only=True):
    """The bad environment with these versions, where None is without the package, and how it did."""

    packages: dict[str, str | None]
    install: tuple[str, ...]  # as requirements
    verdict: Verdict
    summary: str


class Blame(Struct, frozen=True, kw_only=True):
    """The last line of `blame --json`."""

    format: int = 1
    culprits: tuple[Culprit, ...]
    tested: int  # environments
    details: dict[str, Details]  # of each culprit
    scenario: str
    failure: str
    signature: str
    changed: tuple[str, ...]
    companions: dict[str, str | None]  # other changes, without which the culprits do not install or run
    untested: dict[str, str]  # packages that differ and could not be installed, with the reason
    python: str
    failure_rate: float | None  # None where parts were compared
    remedy: Remedy | None
    causes: tuple[CulpritOfParts, ...] = ()  # the culprits again, if parts were compared
    unexplained: dict[str, str] = {}  # parts that got worse, each with the reason why it has no culprit
    separately: bool = False  # some of the culprits break it without the others


def details_of(edge: VersionEdge, files: tuple[Pins, Pins], *, is_repeated: bool) -> Details:
    good, bad = (each.get(edge.package) for each in files)
    return Details(
        good=good.version if good else None,
        bad=bad.version if bad else None,
        exact=edge.exact,
        guessed=any(each and each.guessed for each in (good, bad)),
        skipped=edge.skipped,
        along_with=edge.tied,
        confidence=certainty.rounded_down(edge.confidence) if is_repeated else None,
    )


def remedy_of(put_back: Mapping[str, Pin | None], verdict: Verdict = "pass", summary: str = "") -> Remedy:
    return Remedy(
        packages={name: pin.version if pin else None for name, pin in put_back.items()},
        install=tuple(pin.requirement for name, pin in put_back.items() if pin and name != PYTHON),
        verdict=verdict,
        summary=summary,
    )


def describe(found: Blame) -> Iterator[str]:
    yield f"The failure: {one_line(found.failure, 700)}"
    if len(found.culprits) > 1 and not found.separately:
        yield f"It takes {' and '.join(each.package for each in found.culprits)} together."
    for each in found.causes or found.culprits:
        yield from _culprit(each, found.details[each.package])
        if isinstance(each, CulpritOfParts):
            yield f"It makes {count(len(each.parts), 'part')} worse: {one_line(', '.join(each.parts), 500)}"
            yield from filter(None, [each.detail])
    for part, why in found.unexplained.items():
        yield f"{part} is worse too, and has no culprit: {why}."
    if found.companions:
        others = ", ".join(f"{name} {version or 'removed'}" for name, version in found.companions.items())
        yield f"That does not install or run without these changes, which alone do not fail: {others}."
    if found.remedy:
        yield _remedy(found.remedy)
    for name, why in found.untested.items():
        yield f"{name} differs too, and was not tested, since {why}."
    rate = found.failure_rate
    yield (
        f"Ran {count(found.tested, 'environment')} for {count(len(found.changed), 'changed package')}, "
        f"on Python {found.python}." + (f" {certainty.how_often(rate)}" if rate else "")
    )


def _culprit(culprit: Culprit, found: Details) -> Iterator[str]:
    name, good, bad = culprit.package, culprit.last_good, culprit.first_bad
    if good is None:
        yield f"Adding {name} {bad} broke it."
    elif bad is None:
        yield f"Removing {name} {good} broke it."
    elif good == bad:
        yield f"Another build of {name} {bad} broke it."
    elif found.exact:
        yield f"{name} {bad} broke it; the last good version is {good}."
    else:
        yield f"{name} broke it between {good}, which passes, and {bad}; the search could not narrow that."
    if found.along_with:
        yield f"That step also changes {', '.join(found.along_with)}, so the fault may lie there."
    if found.guessed:
        yield f"The files do not both give its version. Ask for `pip show {name}` from the bad environment."
    for version, why in found.skipped.items():
        yield f"Skipped {name} {version}: {one_line(why, 200)}"


def _remedy(remedy: Remedy) -> str:
    removed = [name for name, version in remedy.packages.items() if not version]
    steps = [f"use Python {remedy.packages[PYTHON]}"] if PYTHON in remedy.packages else []
    steps += [shlex.join(["pip", "uninstall", *removed])] if removed else []
    steps += [shlex.join(["pip", "install", *remedy.install])] if remedy.install else []
    how = "; ".join(steps)
    if remedy.verdict == "pass":
        return f"Workaround, which passes in the bad environment: {how}"
    if remedy.verdict == "reproduced":
        return f"There is a second cause: the bad environment still fails after `{how}`. Blame that one next."
    return f"After `{how}`, the bad environment does not pass either: {one_line(remedy.summary, 200)}"
