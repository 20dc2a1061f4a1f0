"""What a sign-off would hold against a release, as a failure that can be bisected and reduced."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments.catalogue import is_path
from reprogrid.execution.host import Host
from reprogrid.execution.timing import MEMORY, STEADY, TIMED
from reprogrid.execution.two_builds import compare
from reprogrid.ledger.comparison import Measure, Thresholds
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure
from reprogrid.scenario.sdk import Release
from reprogrid.support.errors import Broken
from reprogrid.triage.answers import changed_answer, held_to_answers, with_answers, with_inputs
from reprogrid.triage.request import TriageRequest
from reprogrid.triage.sending import as_seen
from reprogrid.verdict.speed import MEMORIES
from reprogrid.workloads.registry import kind_of

_MOST_RATIO = 10


@dataclass(frozen=True)
class Change:
    cell: Cell
    has_failure: bool = False  # its row describes a change that was seen; otherwise it is still to provoke
    tried: tuple[str, ...] = ()
    compares: bool = True  # whether passing runs can be held to a reference


def compare_with(cell: Cell, good: Release, request: TriageRequest, host: Host, folder: Path) -> Change:
    """Answers first, then time, then memory. A cell that needs files of its own gets them in `folder`."""
    plain, workload, wanted = (
        replace(cell, row=replace(cell.row, failure=None)),
        host.workload(cell),
        request.outcome,
    )

    def limit(measure: Measure) -> float:
        is_wanted = wanted in (None, "more-memory" if measure.phase in MEMORIES else "slower")
        return (
            Thresholds.given(request.max_slowdown, request.max_memory_growth).of(measure)
            if is_wanted
            else math.inf
        )

    # A script's runs are dear, and one that saves no arrays has no answers to compare.
    has_answers = kind_of(workload).may_save_outputs(workload)
    if cell.row.watch:  # it was stopped, so it has neither answers nor a time
        return Change(cell)
    tried = [f"its outputs against those of {good.version}"] * (wanted in (None, "drifted"))
    # Rules for saved arrays say what counts of them, and its variables hold the same numbers with no rule.
    by_parts = tried and kind_of(workload).is_code and not (has_answers and cell.row.outputs)
    if by_parts and (changed := changed_answer(cell, good, _name(good, request), request.part, host)):
        return Change(changed, has_failure=True)
    if wanted == "drifted" and not has_answers:
        return Change(cell, tried=tuple(tried))
    found = compare(
        (replace(plain, release=good), plain),
        workload,
        host,
        outputs=has_answers,
        # A model's timed calls show whether it stays right.
        limit=None if wanted == "drifted" and not kind_of(workload).is_probed else limit,
        phases=TIMED if wanted == "slower" else (*TIMED, *MEMORY),
        stop_at_drift=wanted in (None, "drifted"),
    )
    before, after = found.untimed or found.last
    if found.untimed and not (before.observation.ran_through and after.observation.ran_through):
        if not before.passed:
            host.observer.warn(f"{good.version} does not pass either: {before.judgement.summary}")
        elif found.ran and found.ran.inputs != workload.inputs:  # it may fail on a further one alone
            cell = with_inputs(cell, found.ran, folder)
        return Change(cell, compares=after.observation.ran_through or bool(workload.expected))
    if wanted in (None, "drifted") and found.drifted:
        if found.calls:
            cell = replace(cell, row=replace(cell.row, iterations=found.calls))
        return Change(
            held_to_answers(as_seen(cell, request.model, host), good, found, host, folder), has_failure=True
        )
    assessed = [(each, each.assessed(limit(each))) for each in found.measures]
    if worse := [(each, its.ratio) for each, its in assessed if its.change == "worse"]:
        measure, ratio = min(
            worse,
            key=lambda its: (its[0].phase in MEMORIES, its[0].phase not in STEADY, its[0].threads, -its[1]),
        )
        return Change(_measured(cell, measure, ratio, _name(good, request)), has_failure=True)
    if found.failure is not None:
        host.observer.warn(
            f"a run failed while it was timed, which loads a model repeatedly: {found.failure}"
        )
    elif any(its.change == "unclear" for _, its in assessed):
        raise Broken(f"the machine was too noisy to compare with {good.version}", "Use an idler one.")
    elif wanted != "drifted":
        what = {None: "time and memory", "slower": "time", "more-memory": "memory"}[wanted]
        tried.append(f"its {what} against {good.version}")
    if workload.expected or kind_of(workload).checks_itself or not before.outputs:
        return Change(cell, tried=tuple(tried))
    is_exact = all(each.result in ("identical", "within-tolerance") for each in found.outputs)
    if is_exact and not (workload.random or workload.quantised or workload.precision == "half"):
        return Change(with_answers(cell, workload, before.outputs, folder), tried=tuple(tried))
    return Change(cell, tried=tuple(tried), compares=False)


def _name(good: Release, request: TriageRequest) -> str:
    return os.path.abspath(request.good) if request.good and is_path(request.good) else good.version


def _measured(cell: Cell, measure: Measure, ratio: float, than: str) -> Cell:
    """Halfway between the two releases on a log scale, where noise is least likely to cross it."""
    limit = max(1.01, round(min(math.sqrt(ratio), _MOST_RATIO), 2))
    if measure.phase in MEMORIES:
        failure = Failure(kind="memory", than=than, ratio=limit)
    else:
        failure = Failure(kind="slow", than=than, ratio=limit, phase=measure.phase)
    threads = measure.threads if measure.threads > 1 and kind_of(cell.row).is_probed else cell.row.threads
    return replace(
        cell, row=replace(cell.row, failure=(failure,), threads=threads, repeat=1), has_baseline=True
    )
