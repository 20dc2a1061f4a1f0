"""Run the passes over a case, within a time budget."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from reprogrid.reduce.passes import passes_for
from reprogrid.reduce.predicate import Predicate
from reprogrid.reduce.problem import OutOfTime, Pass, Problem, until_stuck
from reprogrid.search import timeouts
from reprogrid.support.concurrency import workers
from reprogrid.workloads.case import Case

_SAMPLES = 3  # of the best case, to learn whether the failure is flaky
_STEADY = 3  # failures in a row that show that a smaller race is no rarer


@dataclass
class SearchState:
    """Shared by every stage of one reduction."""

    deadline: float
    on_progress: Callable[[Case], None]
    tested: int = 0
    stopped: str | None = None  # why it ended early
    flaky: bool = False
    made_by: dict[Case, int] = field(default_factory=dict)  # the number of the pass


def shrink(
    history: list[Case], predicate: Predicate, state: SearchState, left_out: Collection[int] = ()
) -> None:
    """Append ever smaller cases to `history`. `left_out` has numbers of passes."""

    def run(predicate: Predicate) -> None:
        numbered = enumerate(passes_for(history[-1], predicate))
        run_passes(
            history, predicate, [_noted(each, n, state) for n, each in numbered if n not in left_out], state
        )

    best, oracle = history[-1], predicate.oracle
    if state.flaky:
        run(predicate.patient())
    elif oracle.slowdown:
        run(predicate)
        if (relaxed := oracle.slowdown.relaxed()) != oracle.slowdown:
            run(predicate.asking(slowdown=relaxed))
    elif best.cell.row.cores > 1 and not best.is_code:
        run(replace(predicate, attempts=_STEADY, failures=_STEADY))
    else:
        run(predicate)
        is_costly = best.is_code or (oracle.seeks_hang and not predicate.quick)
        if not (state.stopped or is_costly or _is_steady(history[-1], predicate)):
            state.flaky = True  # the rejections so far prove nothing
            run(predicate.patient())


def run_passes(
    history: list[Case], predicate: Predicate, passes: Sequence[Pass[Case]], state: SearchState
) -> None:
    if state.stopped:
        return
    jobs = predicate.oracle.runs.host.jobs
    with workers(jobs) as pool:
        problem = Problem(
            history, predicate.test, lambda case: case.key, pool, jobs, state.deadline, state.on_progress
        )
        try:
            until_stuck(problem, passes)
        except OutOfTime:
            state.stopped = "the time budget ran out"
        except KeyboardInterrupt:
            state.stopped = "it was interrupted"
        state.tested += len(problem.tested)


def _noted(shrinking: Pass[Case], number: int, state: SearchState) -> Pass[Case]:
    def run(problem: Problem[Case]) -> None:
        before = len(problem.history)
        try:
            shrinking(problem)
        finally:
            state.made_by |= dict.fromkeys(problem.history[before:], number)

    return run


def _is_steady(case: Case, predicate: Predicate) -> bool:
    alone = predicate.asking(good=None)
    if alone.oracle.seeks_hang:  # a case that only just outlasts the short timeout is not flaky
        alone = replace(alone, quick=False).asking(wait_margin=timeouts.quick(0) / 2 / case.cell.row.timeout)
    with workers(alone.oracle.runs.host.jobs) as pool:
        return all(pool.map(alone.test, [case] * _SAMPLES))
