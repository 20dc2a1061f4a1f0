"""Run the passes over a case, within a time budget."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from reprogrid.formats.case import Case
from reprogrid.reduce.oracle import Oracle
from reprogrid.reduce.passes import fewer_iterations, model_passes
from reprogrid.reduce.problem import OutOfTime, Pass, Problem, greedy, until_stuck
from reprogrid.support.concurrency import workers

_Oracle = TypeVar("_Oracle", bound=Oracle)

FLAKY_ATTEMPTS = 12
_SAMPLES = 3  # of the best case, to learn whether the failure is flaky
_STEADY = 3  # failures in a row that show that a smaller race is no rarer


@dataclass
class Effort:
    """Shared by every stage of one reduction."""

    deadline: float
    on_progress: Callable[[Case], None]
    tested: int = 0
    stopped: str | None = None  # why it ended early
    flaky: bool = False
    made_by: dict[Case, int] = field(default_factory=dict)  # the number of the pass


def shrink(history: list[Case], oracle: Oracle, effort: Effort, left_out: Collection[int] = ()) -> None:
    """Append ever smaller cases to `history`. `left_out` has numbers of passes."""
    best = history[-1]
    numbered = enumerate([*model_passes(best, oracle), greedy(fewer_iterations)])
    passes = [_noted(each, number, effort) for number, each in numbered if number not in left_out]
    if not effort.flaky:
        racy = best.cell.row.cores > 1
        run_passes(
            history, replace(oracle, attempts=_STEADY, failures=_STEADY) if racy else oracle, passes, effort
        )
        is_costly = (oracle.timeout or 0) > best.cell.row.timeout  # each sample would wait that long
        if effort.stopped or racy or is_costly or _is_steady(history[-1], oracle):
            return
        effort.flaky = True  # the rejections so far prove nothing
    run_passes(history, patient(oracle), passes, effort)


def patient(oracle: _Oracle) -> _Oracle:
    """Two failures, not one, or the search drifts towards cases that hardly ever fail."""
    return replace(oracle, attempts=FLAKY_ATTEMPTS, failures=2)


def run_passes(history: list[Case], oracle: Oracle, passes: Sequence[Pass[Case]], effort: Effort) -> None:
    if effort.stopped:
        return
    jobs = oracle.host.jobs
    with workers(jobs) as pool:
        problem = Problem(
            history, oracle.test, lambda case: case.key, pool, jobs, effort.deadline, effort.on_progress
        )
        try:
            until_stuck(problem, passes)
        except OutOfTime:
            effort.stopped = "the time budget ran out"
        except KeyboardInterrupt:
            effort.stopped = "it was interrupted"
        effort.tested += len(problem.tested)


def _noted(shrinking: Pass[Case], number: int, effort: Effort) -> Pass[Case]:
    def run(problem: Problem[Case]) -> None:
        before = len(problem.history)
        try:
            shrinking(problem)
        finally:
            effort.made_by |= dict.fromkeys(problem.history[before:], number)

    return run


def _is_steady(case: Case, oracle: Oracle) -> bool:
    # A case that only just outlasts a hang's time limit is not flaky.
    oracle = replace(oracle, good=None, timeout=oracle.timeout and oracle.timeout / 2)
    with workers(oracle.host.jobs) as pool:
        return all(pool.map(oracle.test, [case] * _SAMPLES))
