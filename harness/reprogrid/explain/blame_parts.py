"""`blame` for a command, and for a script that exits well with both lists: all that it did is compared."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec import convert

from reprogrid.environments.pins import PYTHON
from reprogrid.execution.builds import Builds, command_builds
from reprogrid.execution.host import Host
from reprogrid.execution.observe import observe
from reprogrid.execution.runs import compare_runs
from reprogrid.explain.blame_answer import Blame, Culprit, CulpritOfParts, details_of, remedy_of
from reprogrid.explain.causes import find_causes
from reprogrid.runners.scratch import scratch
from reprogrid.schedule.search import NotShown, SearchContext
from reprogrid.search import costs
from reprogrid.search.parts import describe_change
from reprogrid.support.errors import Broken
from reprogrid.support.text import count
from reprogrid.verdict.behaviour import Behaviour, PartResult


def blame_command(
    context: SearchContext,
    command: Sequence[str],
    lists: tuple[str, str],
    build: str | None,
    python: str | None,
    timeout: float | None,
) -> Blame:
    """In the project of the current folder."""
    host, name = context.host, shlex.join(command)
    builds = command_builds(
        command, Path.cwd(), *lists, host, context.project, build=build, python=python, timeout=timeout
    )
    for cell in builds.cells:
        cell.release.require_listed()
    if not builds.changes:
        raise NotShown(f"{lists[0]} and {lists[1]} come to the same packages", "Check the two files.")
    if not (found := blame_parts(builds, name, lists, host)):
        remedy = "Check --python, the system and the data."
        raise NotShown(f"{name} is no worse with {lists[1]} than with {lists[0]}", remedy)
    return found


def blame_parts(builds: Builds, name: str, lists: tuple[str, str], host: Host) -> Blame | None:
    """None if nothing is worse with the second list."""
    assert builds.pins
    with scratch() as keep:
        ran = compare_runs(builds.cells, host, keep=keep)
        if ran.baseline_failure:
            raise NotShown(
                f"{name} fails with {lists[0]} too: {ran.baseline_failure}",
                "Check that --good and --bad are the right way round, and that it has its files.",
            )
        runs = list(ran.baseline), list(ran.candidate)
        worse = [*ran.worse, *_costlier(builds, runs, host, keep, is_sought=not ran.worse)]
        if undecided := not worse and [each for each in ran.parts if each.outcome == "undecided"]:
            raise Broken(f"{undecided[0].part} differs, but {undecided[0].detail}", "Try again.")
        if not worse:
            return None
        found = find_causes(builds, *runs, worse, host, keep=keep)
    if not found.causes:
        part, why = next(iter(found.unexplained.items()))
        raise Broken(f"{part} is worse with {lists[1]}, and no package can be named: {why}")
    for note in found.notes:
        host.observer.warn(note)
    more = f"; and {count(len(worse) - 1, 'more part')}" if worse[1:] else ""
    return Blame(
        culprits=convert(found.causes, tuple[Culprit, ...], from_attributes=True),
        tested=found.tested + 2,
        details={
            each.package: details_of(each.edge, builds.pins, is_repeated=False)
            for each in reversed(found.causes)
            if each.edge
        },
        scenario=name,
        failure=describe_change(worse[0]) + more,
        signature=worse[0].part,
        changed=tuple(each.package for each in builds.changes),
        companions={},
        untested={},
        python=builds.pins[1][PYTHON].version,
        failure_rate=None,
        remedy=remedy_of(found.put_back) if found.put_back else None,
        causes=convert(found.causes, tuple[CulpritOfParts, ...], from_attributes=True),
        separately=any(len(each.together_with) + 1 < len(found.causes) for each in found.causes),
        unexplained=dict(found.unexplained),
    )


def _costlier(
    builds: Builds, runs: tuple[list[Behaviour], list[Behaviour]], host: Host, keep: Path, *, is_sought: bool
) -> list[PartResult]:
    """Adds runs, one at a time, while a cost looks higher. Beside a first run's compiling it may not yet."""
    for number in range(costs.RUNS):
        if not (costs.worse(*runs) or (is_sought and not number)):
            break
        with host.observer.doing("measuring its time and memory on both builds"):
            for cell, its in zip(builds.cells, runs, strict=True):
                its.append(observe(cell, host, seed=its[0].seed, keep=keep, records_inferences=False))
    return costs.worse(*runs)
