"""From a good and a bad list of packages to the package that broke it, and its first bad version."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import convert, structs
from packaging.requirements import Requirement

from reprogrid.bisect import edges
from reprogrid.environments.customer import release_of
from reprogrid.environments.pins import PYTHON, Pin, Pinner, Pins
from reprogrid.execution.builds import Builds, changes
from reprogrid.execution.host import Host
from reprogrid.explain import culprits, endpoints
from reprogrid.explain.blame_answer import Blame, Culprit, Remedy, details_of, remedy_of
from reprogrid.explain.blame_parts import blame_parts
from reprogrid.explain.culprits import CulpritSet
from reprogrid.explain.endpoints import Endpoints
from reprogrid.explain.mix_tests import MixTests
from reprogrid.explain.mixes import Change, Mixes, differing, fails_to_import
from reprogrid.explain.narrowing import VersionEdge, version_edge
from reprogrid.explain.package_versions import PackageVersions
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row
from reprogrid.scenario.project import Project
from reprogrid.scenario.sdk import Release, Source
from reprogrid.schedule.search import NotShown, SearchContext
from reprogrid.search import timeouts
from reprogrid.search.build_tests import at_least_once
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
    named: dict[str, VersionEdge] = {}
    companions: dict[str, str | None] = {}
    rest, mended, rounds = failing, None, 0
    while True:  # with each cause put back, the next one shows
        for each in (passing, rest):
            release = release_of(each, cell.sdk, cell.row.need.kind)
            declared |= endpoints.requirements(each, host.store.provide(tests.cell.sdk, release))
        index = PackageVersions(Mixes(passing, rest, declared), pinner)
        cause, found = _next_cause(index, tests, f"{cell.scenario} fails in the same way with {good}")
        is_new = not named.keys() >= {each.package for each in found}
        named = {each.package: each for each in found} | named
        companions |= {name: rest[name].version if name in rest else None for name in cause.companions}
        mended, rounds = _mended(found[0], index, tests), rounds + 1
        if not (is_new and mended and _has_another_cause(mended, tests)):
            break
        rest = mended
    return Blame(
        culprits=convert([named[name] for name in sorted(named)], tuple[Culprit, ...], from_attributes=True),
        details={name: details_of(it, (passing, failing), is_repeated=True) for name, it in named.items()},
        tested=tests.tested,
        scenario=cell.scenario,
        failure=summary,
        signature=first.symptoms[0].signature if first.symptoms else first.signature or "",
        changed=tuple(each.package for each in changes(passing, failing)),
        companions={name: version for name, version in companions.items() if name not in named},
        untested=dict(ends.untested),
        python=failing[PYTHON].version,
        failure_rate=tests.on_failing.rate,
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
        return edges.shows_on(mended, tests)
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
    index: PackageVersions, tests: MixTests, otherwise: str
) -> tuple[CulpritSet, list[VersionEdge]]:
    found: list[VersionEdge | None] = [None]
    # A mix that passed by luck is found out when it is repeated as an edge. What ran is kept.
    while None in found:
        cause = culprits.smallest_cause(index.mixes, tests)
        if tests.tally(index.mixes.good).failed:
            raise NotShown(
                f"{otherwise}, though not every time",
                "So the packages are not the cause. `reprogrid triage` looks at the SDK.",
            )
        found = [_edge(name, change, cause, index, tests) for change in cause.culprits for name in change]
    return cause, sorted(filter(None, found), key=lambda each: each.package)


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
            if (at_least_once(pins, tests).failed or is_thorough) and edges.shows_on(pins, tests):
                if note:
                    context.host.observer.warn(note)
                return pins
    if not readings and not ends.untested:
        raise NotShown(
            f"{paths[0]} and {paths[1]} come to the same packages",
            "Save both with `pip freeze --all`. If they still agree, look at Python, the system or the data.",
        )
    raise _not_shown(ends, readings[0][0] if readings else passing, tests, paths[1])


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


def _edge(
    name: str, change: Change, cause: CulpritSet, index: PackageVersions, tests: MixTests
) -> VersionEdge | None:
    """None if the mix without it has turned out to fail too."""
    without = cause.culprits[change]
    edge = version_edge(name, without, cause.mix, cause.besides(change), tests, index)
    if tests.tally(without).failed:
        return None
    if edge is None:
        raise Broken(f"a mix that had passed no longer does: {tests.latest(without).summary}")
    return edge


def _mended(edge: VersionEdge, index: PackageVersions, tests: MixTests) -> Pins | None:
    """The bad environment with one culprit put back. That may still fail, if there is a second cause."""
    try:
        mix = index.put_back(index.mixes.bad, edge.package, edge.before)
    except Uninstallable:
        return None
    at_least_once(mix, tests)
    if tests.is_flaky:
        edges.confirm(mix, [index.mixes.bad], tests)
    return mix


def _remedy(named: Collection[str], bad: Pins, mix: Pins, tests: MixTests) -> Remedy:
    put_back = {name: mix.get(name) for name in sorted(differing(mix, bad), key=lambda it: it not in named)}
    if (tally := tests.tally(mix)).good:
        return remedy_of(put_back)
    record = tests.latest(mix)
    return remedy_of(put_back, "reproduced" if tally.failed else record.verdict, record.summary)
