"""From a command's findings to go, no-go or incomplete. The first reason is the headline."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from reprogrid.ledger.decision import Decision
from reprogrid.reports.markup import some
from reprogrid.signoff.result import NO_GO, ChangedPackage, Finding, PackageCause
from reprogrid.support.text import count
from reprogrid.verdict.behaviour import Behaviour, PartResult

_NOUNS = {
    "test": "test",
    "printed": "printed result",
    "file": "written result",
    "value": "variable",
    "inference": "model output",
    "process": "subcommand",
}
_MOST_CAUSES = 5  # in the headline


def decide_command(
    findings: Sequence[Finding],
    changes: Sequence[ChangedPackage],
    causes: Sequence[PackageCause],
    doubts: Sequence[str],
) -> tuple[Decision, list[str]]:
    """`doubts` say why what ran cannot support a go."""
    standing = [each for each in findings if not each.waived]
    gaps = list(doubts)
    if undecided := [each.part for each in standing if each.part and each.outcome == "not-measured"]:
        gaps.append(f"it could not be told whether these got worse: {some(undecided)}.")
    waived = [each.label for each in findings if each.waived]
    excused = [f"Waived: {some(waived)}."] if waived else []
    if any(each.outcome == "unusable" for each in standing):
        return "no-go", ["the candidate cannot be installed or started, and the baseline can."]
    if worse := [each for each in standing if each.outcome in NO_GO]:
        return "no-go", [f"{_blamed(causes, worse)}.", *gaps, *excused]
    if gaps:
        return "incomplete", gaps + excused
    kinds = Counter[str | None](each.kind for each in standing if each.outcome in ("passing", "fixed"))
    compared = _listed([count(kinds[kind], noun) for kind, noun in _NOUNS.items() if kinds[kind]])
    loaded = sum(bool(each.loaded) for each in changes)
    return "go", [
        f"nothing got worse in {compared or 'the exit status'}.",
        f"The command loaded {loaded} of the {count(len(changes), 'changed package')}.",
        *excused,
    ]


def doubts_of(
    parts: Sequence[PartResult],
    baseline: Behaviour,
    candidate: Behaviour,
    changes: Sequence[ChangedPackage],
    waivers: Sequence[str],
) -> Iterator[str]:
    """A go means that something was compared, and that a changed package had a hand in it."""
    standing = [each for each in parts if each.part not in waivers]
    results = [each for each in parts if each.kind != "ending"]
    passed = {name for name, result in candidate.tests.items() if result.outcome in ("passed", "xpassed")}
    is_worse = any(each.is_worse for each in standing)
    if baseline.tests or candidate.tests:
        if not any(each.was_compared and each.part in passed for each in standing) and not is_worse:
            yield "no test passed on the candidate that also ran on the baseline, so the tests show nothing."
    elif results and not any(each.was_compared for each in results if each.part not in waivers):
        yield "none of the command's results could be compared."
    elif not any(each.was_compared for each in standing):
        yield "nothing was compared."
    if is_worse or any(each.loaded for each in changes):
        return
    names = some([each.package for each in changes])
    if all(each.loaded is None for each in changes):
        yield f"the command was not seen to load any package, so it says nothing about {names}."
    else:
        yield f"the command never loaded a changed package, so it says nothing about {names}."


def culprit(cause: PackageCause) -> str:
    if cause.first_bad is None:
        return f"removing {cause.package}"
    version = re.sub(r"^([0-9a-f]{10})[0-9a-f]{30,}$", r"at \1", cause.first_bad)  # it may be a commit
    return f"{'adding ' * (cause.last_good is None)}{cause.package} {version}"


def harm(findings: Sequence[Finding]) -> str:
    verbs = []
    for verb, outcome in (("breaks", "regression"), ("changes", "drifted")):
        kinds = Counter(each.kind or "ending" for each in findings if each.outcome == outcome)
        things = [count(n, _NOUNS[kind]) if kind in _NOUNS else "the command" for kind, n in kinds.items()]
        verbs += [f"{verb} {_listed(things)}"] * bool(things)
    verbs += ["slows the command down"] * any(each.outcome == "slower" for each in findings)
    verbs += ["takes more memory"] * any(each.outcome == "more-memory" for each in findings)
    return ", and ".join(verbs)


def _blamed(causes: Sequence[PackageCause], worse: Sequence[Finding]) -> str:
    """Such as "pandas 3.0.0 breaks 2 tests; scikit-learn 1.5.0 breaks 1 test"."""
    said = []
    for cause in causes[:_MOST_CAUSES]:
        parts = set(cause.parts)
        said.append(f"{culprit(cause)} {harm([each for each in worse if each.part in parts])}")
    if more := causes[_MOST_CAUSES:]:
        said.append(f"and {count(len(more), 'more cause')}")
    explained = {part for cause in causes for part in cause.parts}
    if rest := [each for each in worse if each.part not in explained]:
        said.append(f"{'another change' if causes else 'the candidate'} {harm(rest)}")
    return "; ".join(said)


def _listed(things: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(things[:-1]), *things[-1:]]))
