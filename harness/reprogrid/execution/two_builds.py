"""Run one workload on two builds, and compare what it gave, and then its time and memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from reprogrid.execution.host import Host
from reprogrid.execution.smoke import smoke_test
from reprogrid.execution.timing import TIMED, interleaved
from reprogrid.formats.workload import Workload
from reprogrid.ledger.comparison import Measure
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.verdict.verdicts import OutputComparison

Pair = tuple[AttemptResult, AttemptResult]  # the baseline's and the candidate's


@dataclass(frozen=True)
class Compared:
    last: Pair  # one of them may have failed
    untimed: Pair | None = None  # the attempts whose outputs were compared
    outputs: tuple[OutputComparison, ...] = ()
    measures: tuple[Measure, ...] = ()

    @property
    def drifted(self) -> list[OutputComparison]:
        return [each for each in self.outputs if each.result == "drifted"]

    @property
    def failure(self) -> str | None:
        return next((each.judgement.summary for each in self.last if not each.passed), None)


def compare(
    builds: tuple[Cell, Cell],
    workload: Workload,
    host: Host,
    *,
    outputs: bool = True,
    limit: Callable[[Measure], float] | None = None,
    phases: Sequence[str] = (*TIMED, "memory"),
    parallel: bool = True,
    stop_at_drift: bool = False,
) -> Compared:
    """`builds` are the baseline and the candidate. With a `limit`, those that pass are then timed."""
    from reprogrid.execution.side_by_side import side_by_side  # a warm matrix does without numpy

    for each in builds:
        smoke_test(each, host.setup(each), host)
    compared, untimed = side_by_side(builds, workload, host) if outputs else ((), None)
    if untimed:
        found = Compared(untimed, untimed, compared)
        if not limit or found.failure is not None or (stop_at_drift and found.drifted):
            return found
    assert limit
    measures, last = interleaved(builds, workload, host, limit, phases, parallel=parallel)
    return Compared(last, untimed, compared, measures)
