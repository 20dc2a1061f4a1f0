"""What a sign-off would hold against a release, as a failure that can be bisected and reduced."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments.catalogue import is_path
from reprogrid.execution.attempt import AttemptResult
from reprogrid.execution.host import Host
from reprogrid.execution.side_by_side import side_by_side
from reprogrid.execution.smoke import smoke_test
from reprogrid.execution.timing import TIMED, take_turns
from reprogrid.formats.workload import Workload
from reprogrid.ledger.comparison import Measure
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure
from reprogrid.scenario.sdk import Release
from reprogrid.support.errors import Broken
from reprogrid.support.folders import code_in, content_files
from reprogrid.triage.answers import held_to_answers, with_answers
from reprogrid.triage.request import Request
from reprogrid.triage.shortcuts import times_slower
from reprogrid.verdict.speed import MEMORIES

_MOST_RATIO = 10
_FAR = 5  # times the limit


@dataclass(frozen=True)
class Compared:
    cell: Cell
    has_failure: bool = False  # its row describes a change that was seen; otherwise it is still to provoke
    tried: tuple[str, ...] = ()
    compares: bool = True  # whether healthy runs can be held to a reference


def compare_with(cell: Cell, good: Release, request: Request, host: Host, folder: Path) -> Compared:
    """Answers first, then time, then memory. A cell that needs files of its own gets them in `folder`."""
    guard = replace(cell, row=replace(cell.row, failure=None))
    builds, workload = (replace(guard, release=good), guard), host.workload(cell)
    for each in builds:
        smoke_test(each, host.setup(each), host)
    tried = []
    # A script's runs are dear, and one that saves no arrays has no answers to compare.
    answers = side_by_side(builds, workload, host) if _has_answers(workload) else None
    if answers:
        before, after = answers.last
        if not (before.observation.ran_through and after.observation.ran_through):
            if before.judgement.verdict != "pass":
                host.observer.warn(f"{good.version} does not pass either: {before.judgement.summary}")
            return Compared(cell, compares=after.observation.ran_through or bool(workload.expected))
    if request.outcome in (None, "drifted"):
        if answers and any(each.result == "drifted" for each in answers.outputs):
            return Compared(held_to_answers(cell, good, answers, host, folder), has_failure=True)
        if answers or request.outcome:
            tried.append(
                f"its answers against those of {good.version}" + ", but it saves none" * (not answers)
            )
    if request.outcome != "drifted":

        def limit(measure: Measure) -> float:
            if measure.phase in MEMORIES:
                return request.max_memory_growth
            return math.inf if request.outcome == "more-memory" else request.max_slowdown

        phases = TIMED if request.outcome == "slower" else (*TIMED, "memory")
        timing = take_turns(builds, workload, host, limit, phases)
        found = [(each, each.assessed(limit(each))) for each in timing.measures]
        if worse := [(each, its.ratio) for each, its in found if its.change == "worse"]:
            measure, ratio = min(worse, key=lambda its: (its[0].phase in MEMORIES, its[0].threads, -its[1]))
            return Compared(_measured(cell, measure, ratio, _name(good, request)), has_failure=True)
        if failed := [each.judgement.summary for each in timing.last if each.judgement.verdict != "pass"]:
            host.observer.warn(
                f"a run failed while it was timed, which loads a model repeatedly: {failed[0]}"
            )
        elif any(its.change == "unclear" for _, its in found):
            raise Broken(f"the machine was too noisy to compare with {good.version}", "Use an idler one.")
        else:
            what = {None: "time and memory", "slower": "time", "more-memory": "memory"}[request.outcome]
            tried.append(f"its {what} against {good.version}")
    if workload.expected or workload.script or not (answers and before.outputs):
        return Compared(cell, tried=tuple(tried))
    is_exact = all(each.result in ("identical", "within-tolerance") for each in answers.outputs)
    if is_exact and not (workload.random or workload.quantised or workload.precision == "half"):
        return Compared(with_answers(cell, workload, before.outputs, folder), tried=tuple(tried))
    return Compared(cell, tried=tuple(tried), compares=False)


def far_slower(cell: Cell, made: AttemptResult, good: Release, request: Request, host: Host) -> Cell | None:
    """The cell with that failure, if the run that was `made` leaves no need to time a script by turns."""
    if request.outcome not in (None, "slower") or _has_answers(host.workload(cell)):
        return None
    ratio = times_slower(made, replace(cell, release=good), host)
    if ratio < _FAR * request.max_slowdown:
        return None
    return _measured(cell, Measure(phase="run", threads=1), ratio, _name(good, request))


def _name(good: Release, request: Request) -> str:
    return os.path.abspath(request.good) if request.good and is_path(request.good) else good.version


def _has_answers(workload: Workload) -> bool:
    if not workload.script or os.path.isabs(workload.script):
        return True
    return b"REPROGRID_OUTPUTS" in code_in(workload.folder / each for each in content_files(workload.folder))


def _measured(cell: Cell, measure: Measure, ratio: float, than: str) -> Cell:
    """Halfway between the two releases on a log scale, where noise is least likely to cross it."""
    limit = max(1.01, round(min(math.sqrt(ratio), _MOST_RATIO), 2))
    if measure.phase in MEMORIES:
        failure = Failure(kind="memory", than=than, ratio=limit)
    else:
        failure = Failure(kind="slow", than=than, ratio=limit, phase=measure.phase)
    threads = measure.threads if measure.threads > 1 and not cell.row.script else cell.row.threads
    return replace(
        cell, row=replace(cell.row, failure=(failure,), threads=threads, repeat=1), has_baseline=True
    )
