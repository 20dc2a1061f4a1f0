"""From the parts that got worse to every package that is to blame, checked by putting those back."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from packaging.utils import canonicalize_name

from reprogrid.bisect import commits, history
from reprogrid.environments.pins import PYTHON, Pins
from reprogrid.execution.builds import Builds, PackageChange, changes
from reprogrid.execution.commits import OnCommits
from reprogrid.execution.host import Host
from reprogrid.execution.runs import compare_runs
from reprogrid.explain.cause_search import ROUNDS, Causes, CauseSearch, PartsCause
from reprogrid.explain.mixes import describe_mix
from reprogrid.search.parts import PartOracle
from reprogrid.support.errors import Blocked, Broken, ReprogridError
from reprogrid.support.text import count, one_line
from reprogrid.verdict.behaviour import Behaviour, PartResult


def find_causes(
    builds: Builds,
    baseline: Sequence[Behaviour],
    candidate: Sequence[Behaviour],
    worse: Sequence[PartResult],
    host: Host,
    *,
    keep: Path,
    tolerance: float | None = None,
    rounds: int = ROUNDS,
) -> Causes:
    """`baseline` and `candidate` are the runs in which those parts were seen to get worse."""
    names, runs = [each.part for each in worse], [*baseline, *candidate]
    seen = [each.loaded for each in runs if each.loaded is not None]
    loaded = frozenset([PYTHON]).union(*seen) if seen else None
    if not (names and builds.changes):
        return Causes(unexplained=dict.fromkeys(names, "no package changed"))
    if builds.on_commits:
        on = replace(builds.on_commits, cell=builds.cells[1])
        return _among_commits(
            on, commits.part_oracle(on, (baseline, candidate), worse, host, keep, tolerance), host
        )
    if not builds.pins:
        return _without_search(builds.changes[0], baseline[0], candidate[0], names, loaded)
    good, bad = builds.pins

    def announce(mix: Pins) -> None:
        host.observer.tell(f"trying the baseline with {describe_mix(good, mix)}")

    tests = PartOracle(
        builds.cells[0], builds.cell_with, (baseline, candidate), worse, host, keep, tolerance, announce
    )
    search = CauseSearch(builds, tests, host, loaded)
    try:
        with host.observer.doing(f"looking for the causes of {count(len(names), 'regression')}"):
            mended = search.run(good, bad)
        if mended is None or not search.hides_more:
            return search.result()
        rest = Builds((builds.cells[0], builds.cell_with(mended)), changes(good, mended), (good, mended))
        ran = compare_runs(rest.cells, host, keep=keep, tolerance=tolerance)
    except (Blocked, Broken) as error:  # the regressions stand without their causes
        return search.result(f"the search failed: {one_line(error.cause, 300)}")
    if not (ran.worse or ran.baseline_failure or any(each.outcome == "undecided" for each in ran.parts)):
        search.recommend(bad, mended)
        return search.result()
    behind = Causes(notes=("With the culprits put back it is not seen to be as good, so no pins are given.",))
    if ran.worse and rounds > 1:
        runs_of = ran.baseline, ran.candidate
        behind = find_causes(
            rest, *runs_of, ran.worse, host, keep=keep, tolerance=tolerance, rounds=rounds - 1
        )
    found = search.result()
    hidden = [replace(it, behind=tuple(each.package for each in found.causes)) for it in behind.causes]
    return replace(
        found,
        causes=(*found.causes, *hidden),
        put_back=search.differences(bad, mended) | dict(behind.put_back) if behind.put_back else {},
        notes=(*found.notes, *behind.notes),
        tested=found.tested + behind.tested,
    )


def _among_commits(on: OnCommits, oracle: PartOracle[str], host: Host) -> Causes:
    causes, why = [], "no commit was seen to bring it"
    try:
        history.require_order(on.commits.repository, on.good, on.bad)
        for found, parts in islice(commits.first_bad_commits(on, oracle, host, thorough=False), ROUNDS):
            told = f"It is '{on.commits.commit(found.first_bad).subject}'"
            told += "." if found.is_exact else ", or an earlier commit that could not be judged."
            causes.append(
                PartsCause(on.commits.package(on.bad), found.passing[0], found.first_bad, parts, commit=told)
            )
    except ReprogridError as error:
        why = error.cause
    explained = {part for each in causes for part in each.parts}
    return Causes(tuple(causes), {part: why for part in oracle.parts if part not in explained})


def _without_search(
    change: PackageChange,
    before: Behaviour,
    after: Behaviour,
    parts: list[str],
    loaded: Collection[str] | None,
) -> Causes:
    """Environments that come from no index cannot be mixed, so the SDK must be all that differs."""
    old, new = ({canonicalize_name(name): it for name, it in run.versions.items()} for run in (before, after))
    moved = [name for name in sorted({*old, *new} - {change.package}) if old.get(name) != new.get(name)]
    if loaded is not None and change.package in old and change.package not in loaded:
        return Causes(unexplained=dict.fromkeys(parts, f"the command was not seen to load {change.package}"))
    if others := ", ".join(name for name in moved if loaded is None or name in loaded):
        return Causes(unexplained=dict.fromkeys(parts, f"the builds also differ in {one_line(others, 200)}"))
    return Causes((PartsCause(*change, tuple(parts)),))
