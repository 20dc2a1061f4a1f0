"""From a good and a bad list of packages to the package that broke it, and its first bad version."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import structs
from packaging.requirements import Requirement

from reprogrid.bisect import edges
from reprogrid.bisect.edges import Step
from reprogrid.environments.customer import release_of
from reprogrid.environments.pins import PYTHON, Pin, Pinner, Pins
from reprogrid.execution.builds import Builds, changes
from reprogrid.execution.host import Host
from reprogrid.explain import culprits, endpoints, package_versions
from reprogrid.explain.blame_answer import Blame, Culprit, Details, Remedy
from reprogrid.explain.blame_parts import blame_parts
from reprogrid.explain.culprits import CulpritSet, Link
from reprogrid.explain.endpoints import Endpoints
from reprogrid.explain.mix_tests import MixTests
from reprogrid.explain.mixes import Change, Mixes, fails_to_import
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row
from reprogrid.scenario.project import Project
from reprogrid.scenario.sdk import Release, Source
from reprogrid.schedule.search import NotShown, SearchContext
from reprogrid.search import timeouts
from reprogrid.search.leaks import WATCH, is_endless, leak_of, with_watch
from reprogrid.search.runs import How, Runs
from reprogrid.support.errors import BadInput, Blocked, Broken, ReprogridError, Uninstallable
from reprogrid.workloads.registry import kind_of
from reprogrid.workloads.staging import code_of, own_folder, project_for

SCRIPT_TIMEOUT = 600


def script_cell(script: Path, project: Project) -> Cell:
    """For a script that belongs to no scenario and no SDK."""
    if not script.is_file():
        raise BadInput(f"{script}: no such file", "Name a script, or a scenario.")
    folder, subject = code_of(script, own_folder(script))
    return Cell(
        scenario=script.stem,
        folder=folder,
        project=project_for(script),
        number=1,
        row=Row(sdk=PYTHON, script=subject.script, timeout=SCRIPT_TIMEOUT),
        sdk=project.sdk(PYTHON),
        release=Release(version="", source=Source()),
    )


def blame(
    context: SearchContext,
    cell: Cell,
    good: str,
    bad: str,
    python: str | None = None,
    timeout: float | None = None,
) -> Blame:
    host = context.host
    pinner = Pinner(host.catalogue)
    with host.observer.doing(f"looking up the packages of {good} and {bad}"):
        ends = endpoints.read((good, bad), python, cell, pinner)
    if cell.sdk.name == PYTHON and cell.row.is_regression_test:
        cell = _with_leak(cell, ends.good[0][0], ends.bad[0][0], host)
    tests = MixTests(context, cell, ends.bad[0][0])
    tests.set_timeout(timeout or cell.row.timeout)
    passing = _passing(ends, tests, good, context)
    if cell.sdk.name == PYTHON and not timeout:  # a hang is waited for many times
        took = tests.latest(passing).observations[0].seconds
        tests.set_timeout(max(timeouts.FIRST_WAIT, timeouts.full(took)))
    is_compared = cell.sdk.name == PYTHON and not (
        cell.row.watch or any(e.leak_mib for e in cell.row.failures)
    )
    if is_compared and (changed := _by_parts(cell, passing, ends.bad[0][0], tests, (good, bad), host)):
        return structs.replace(changed, untested=dict(ends.untested))
    failing = _failing(ends, passing, tests, (good, bad), context)
    tests.good = passing
    first, summary = tests.failure, tests.summary
    declared: dict[Pin, list[Requirement]] = {}
    named: dict[str, tuple[Culprit, Details]] = {}
    companions: dict[str, str | None] = {}
    rest, mended, rounds = failing, None, 0
    while True:  # with each cause put back, the next one shows
        for each in (passing, rest):
            release = release_of(each, cell.sdk, cell.row.need.kind)
            declared |= endpoints.requirements(each, host.store.provide(tests.cell.sdk, release))
        mixes = Mixes(passing, rest, declared)
        cause, found = _next_cause(mixes, tests, pinner, f"{cell.scenario} fails in the same way with {good}")
        is_new = not named.keys() >= {culprit.package for culprit, _ in found}
        named = {each[0].package: each for each in found} | named
        companions |= {name: _version(rest, name) for name in cause.companions}
        mended, rounds = _mended(found[0][0], mixes, tests, pinner), rounds + 1
        if not (is_new and mended and _has_another_cause(mended, tests)):
            break
        rest = mended
    rate = tests.on_failing
    return Blame(
        culprits=tuple(named[name][0] for name in sorted(named)),
        details={name: details for name, (_, details) in named.items()},
        tested=tests.tested,
        scenario=cell.scenario,
        failure=summary,
        signature=first.symptoms[0].signature if first.symptoms else first.signature or "",
        changed=tuple(each.package for each in changes(passing, failing)),
        companions={name: version for name, version in companions.items() if name not in named},
        untested=dict(ends.untested),
        python=failing[PYTHON].version,
        failure_rate=round(rate.failed / rate.made, 3),
        remedy=_remedy(named, failing, mended, tests) if mended else None,
        separately=rounds > 1,
    )


def _with_leak(cell: Cell, good: Pins, bad: Pins, host: Host) -> Cell:
    """With that as its failure, if it has one. A loop that has no end is watched, and not waited for."""

    def run(its: Cell) -> AttemptResult:
        return Runs(host).attempt(its, host.workload(its), How(compared=False))

    watched = with_watch(timeouts.with_timeout(cell, WATCH), WATCH)
    on_good, on_bad = (structs.replace(watched, release=release_of(each, cell.sdk)) for each in (good, bad))
    with suppress(Blocked, Broken):  # that one cannot be installed or started is for the search to tell
        if leaking := leak_of(on_bad, run(on_bad).observation, [on_good.release], run):
            return structs.replace(cell, row=structs.replace(leaking.row, timeout=cell.row.timeout))
    with suppress(Blocked, Broken):
        seen = run(on_good).observation if kind_of(cell.row).never_ends(host.workload(cell), None) else None
        if seen and seen.stopped and is_endless(on_good, seen, (), run, host):
            return with_watch(cell, WATCH)
    return cell


def _has_another_cause(mended: Pins, tests: MixTests) -> bool:
    """If it is of another failure, that one is followed from now on."""
    record = tests.latest(mended)
    is_another = record.verdict == "different" and tests.cell.sdk.name == PYTHON
    if is_another and not any(fails_to_import(each.excerpt) for each in record.observations):
        tests.follow(mended)
        return _shows(mended, tests)
    return bool(tests.tally(mended).failed)


def _by_parts(
    cell: Cell, good: Pins, bad: Pins, tests: MixTests, lists: tuple[str, str], host: Host
) -> Blame | None:
    """For a script that exits well with both, and may give other answers, or take more time or memory."""
    if good == bad:
        return None
    tests.measure([(bad, 1)])
    if not tests.tally(bad).good:
        return None
    one, other = (structs.replace(cell, release=release_of(each, cell.sdk)) for each in (good, bad))
    return blame_parts(Builds((one, other), changes(good, bad), (good, bad)), cell.scenario, lists, host)


def _next_cause(
    mixes: Mixes, tests: MixTests, pinner: Pinner, otherwise: str
) -> tuple[CulpritSet, list[tuple[Culprit, Details]]]:
    found: list[tuple[Culprit, Details] | None] = [None]
    # A mix that passed by luck is found out when it is repeated as an edge. What ran is kept.
    while None in found:
        cause = culprits.smallest_cause(mixes, tests)
        if tests.tally(mixes.good).failed:
            raise NotShown(
                f"{otherwise}, though not every time",
                "So the packages are not the cause. `reprogrid triage` looks at the SDK.",
            )
        found = [
            _culprit(name, change, cause, mixes, tests, pinner)
            for change in cause.culprits
            for name in change
        ]
    return cause, sorted(filter(None, found), key=lambda each: each[0].package)


def _passing(ends: Endpoints, tests: MixTests, path: str, context: SearchContext) -> Pins:
    for pins, note in ends.good:
        tests.measure([(pins, 1)])
        if tests.records(pins)[-1].verdict == "pass":
            if note:
                context.host.observer.warn(note)
            return pins
    record = tests.latest(ends.good[0][0])
    if not record.measured:
        raise Broken(f"{record.scenario} could not run with {path}: {record.summary}")
    if ends.lacking:
        cause = f"{record.scenario} fails with what can be installed of {path}: {record.summary}"
        raise Broken(cause, _to_supply(ends.lacking))
    raise NotShown(
        f"{record.scenario} fails with {path} too: {record.summary}",
        "Check that --good and --bad are the right way round, and that the script has its files.",
    )


def _failing(
    ends: Endpoints, passing: Pins, tests: MixTests, paths: tuple[str, str], context: SearchContext
) -> Pins:
    readings = [(pins, note) for pins, note in ends.bad if pins != passing]
    # Each reading gets one attempt before any gets the many that a flaky failure takes.
    for some, is_thorough in ((readings, False), (readings, True), (ends.reinstalled, False)):
        for pins, note in some:
            tests.follow(pins)
            if not tests.tally(pins).tested:
                tests.measure([(pins, 1)])
            if (is_thorough or tests.tally(pins).failed) and _shows(pins, tests):
                if note:
                    context.host.observer.warn(note)
                return pins
    if not readings and not ends.untested:
        raise NotShown(
            f"{paths[0]} and {paths[1]} come to the same packages",
            "Save both with `pip freeze --all`. If they still agree, look at Python, the system or the data.",
        )
    raise _not_shown(ends, readings[0][0] if readings else passing, tests, paths[1])


def _shows(pins: Pins, tests: MixTests) -> bool:
    tallies = [tests.tally(pins)]

    def measure(steps: Sequence[Step]) -> None:
        tests.measure([(pins, attempts) for _, attempts in steps])
        tallies[0] = tests.tally(pins)

    return edges.shows(0, tallies, measure)


def _not_shown(ends: Endpoints, pins: Pins, tests: MixTests, path: str) -> ReprogridError:
    record = tests.latest(pins)
    if not record.measured:
        return Broken(f"{record.scenario} could not run with {path}: {record.summary}")
    if record.verdict != "pass":
        cause = f"{record.scenario} fails with {path}, but not as its scenario describes: {record.summary}"
        return NotShown(cause, "Check the scenario's 'failure'.")
    if ends.untested:
        return Broken(
            f"{record.scenario} passes with what can be installed of {path}", _to_supply(ends.untested)
        )
    return NotShown(
        f"{record.scenario} passes with {path}",
        "Check --python, the system and the data.",
    )


def _to_supply(lacking: Iterable[str]) -> str:
    return f"It lacks {', '.join(lacking)}. Add an index or a folder of wheels to your pip or uv settings."


def _culprit(
    name: str, change: Change, cause: CulpritSet, mixes: Mixes, tests: MixTests, pinner: Pinner
) -> tuple[Culprit, Details] | None:
    """None if the mix without it has turned out to fail too."""
    good, bad = mixes.good.get(name), mixes.bad.get(name)
    inside = package_versions.between(good, bad, pinner) if good and bad else []
    held = [each for other in cause.culprits if other != change for each in other]
    built: dict[Pin, Pins] = {}
    refused: dict[Pin, str] = {}

    def mix_with(pin: Pin) -> Pins | None:
        try:
            built[pin] = package_versions.with_version(cause.mix, pin, held, mixes, pinner)
        except Uninstallable as error:
            refused[pin] = error.cause
        return built.get(pin)

    chain: list[Link] = [lambda: cause.culprits[change], *(partial(mix_with, pin) for pin in inside)]
    found, tallies = culprits.first_bad([*chain, lambda: cause.mix], tests)
    if tallies[0].failed:
        return None
    if found.last_good is None:
        raise Broken(f"a mix that had passed no longer does: {tests.latest(cause.culprits[change]).summary}")
    versions = [each.version if each else None for each in (good, *inside, bad)]
    skipped = [pin for pin, tally in zip(inside, tallies[1:], strict=False) if tally.skipped]
    mixes_at = [cause.culprits[change], *(built.get(pin, {}) for pin in inside), cause.mix]
    before, after = mixes_at[found.last_good], mixes_at[found.first_bad]
    culprit = Culprit(package=name, last_good=versions[found.last_good], first_bad=versions[found.first_bad])
    return culprit, Details(
        good=versions[0],
        bad=versions[-1],
        exact=found.first_bad == found.last_good + 1,
        guessed=any(each.guessed for each in (good, bad) if each),
        skipped={pin.version: refused.get(pin) or tests.why_skipped(built[pin]) for pin in skipped},
        along_with=tuple(n for n in sorted({*before, *after}) if n != name and before.get(n) != after.get(n)),
        confidence=int(found.confidence * 1000) / 1000,
    )


def _mended(culprit: Culprit, mixes: Mixes, tests: MixTests, pinner: Pinner) -> Pins | None:
    """The bad environment with one culprit put back. That may still fail, if there is a second cause."""
    name = culprit.package
    mix: Pins | None = None
    if culprit.last_good is None:
        mix = {each: pin for each, pin in mixes.bad.items() if each != name}
    else:
        known = [mixes.good[name]]
        known += package_versions.between(known[0], mixes.bad[name], pinner) if name in mixes.bad else []
        pin = next(each for each in known if each.version == culprit.last_good)
        with suppress(Uninstallable):
            mix = package_versions.with_version(mixes.bad, pin, (), mixes, pinner)
    if mix is None:
        return None
    if not tests.tally(mix).tested:
        tests.measure([(mix, 1)])
    if tests.is_flaky:
        culprits.first_bad([lambda: mix, lambda: mixes.bad], tests)
    return mix


def _remedy(named: Collection[str], bad: Pins, mix: Pins, tests: MixTests) -> Remedy:
    tally = tests.tally(mix)
    moved = sorted((n for n in {*mix, *bad} if mix.get(n) != bad.get(n)), key=lambda n: (n not in named, n))
    pins = [mix[each] for each in moved if each in mix and each != PYTHON]
    return Remedy(
        install=tuple(pin.requirement for pin in pins),
        packages={each: _version(mix, each) for each in moved},
        verdict="reproduced" if tally.failed else "pass" if tally.good else tests.latest(mix).verdict,
        summary="" if tally.good else tests.latest(mix).summary,
    )


def _version(pins: Pins, name: str) -> str | None:
    return pins[name].version if name in pins else None
