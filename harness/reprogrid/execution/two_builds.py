"""Run one workload on two builds, and compare what it gave, and then its time and memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from reprogrid.execution.host import Host
from reprogrid.execution.smoke import smoke_test
from reprogrid.execution.timing import MEMORY, TIMED, Limit, Pair, interleaved
from reprogrid.formats.workload import Workload
from reprogrid.ledger.comparison import Measure
from reprogrid.scenario.cell import Cell
from reprogrid.verdict.verdicts import OutputComparison
from reprogrid.workloads.registry import kind_of


@dataclass(frozen=True)
class Compared:
    last: Pair  # one of them may have failed
    untimed: Pair | None = None  # the attempts whose outputs were compared
    outputs: tuple[OutputComparison, ...] = ()
    ran: Workload | None = field(default=None, kw_only=True)  # with the further inputs that those took
    left_out: tuple[str, ...] = field(default=(), kw_only=True)
    measures: tuple[Measure, ...] = ()
    calls: int = 0  # that it takes for an output to drift, if its first ones were right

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
    limit: Limit | None = None,
    phases: Sequence[str] = (*TIMED, *MEMORY),
    parallel: bool = True,
    stop_at_drift: bool = False,
) -> Compared:
    """`builds` are the baseline and the candidate. With a `limit`, those that pass are then timed."""
    from reprogrid.execution.further import on_all_inputs  # a warm matrix does without numpy
    from reprogrid.execution.later_calls import LaterCalls

    for each in builds:
        smoke_test(each, host.setup(each), host)
    compared, untimed, ran, left_out = (
        on_all_inputs(builds, workload, host) if outputs else ((), None, None, ())
    )
    if untimed:
        found = Compared(untimed, untimed, compared, ran=ran, left_out=left_out)
        if not limit or found.failure is not None or (stop_at_drift and found.drifted):
            return found
    assert limit
    if workload.synthetic:  # a user's own inputs are all timed
        workload = replace(workload, inputs=workload.inputs[:1])
    later = LaterCalls(builds, workload)
    check = later.note if compared and kind_of(workload).is_probed and not workload.random else None
    measures, last = interleaved(builds, workload, host, limit, phases, parallel=parallel, check=check)
    wrong, calls = later.drifted(host)
    compared = tuple(each if each.result == "drifted" else wrong.get(each.name, each) for each in compared)
    return Compared(last, untimed, compared, measures, calls, ran=ran, left_out=left_out)
