"""Run one workload on two builds, and compare what it gave, and then its time and memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import structs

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
    ran: Workload | None = None  # with the further inputs that those took
    left_out: tuple[str, ...] = ()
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
    from reprogrid.execution.later_calls import LaterCalls  # a warm matrix does without numpy

    for each in builds:
        smoke_test(each, host)
    found = _on_all_inputs(builds, workload, host) if outputs else None
    if found and (not limit or found.failure is not None or (stop_at_drift and found.drifted)):
        return found
    assert limit
    if workload.synthetic:  # a user's own inputs are all timed
        workload = structs.replace(workload, inputs=workload.inputs[:1])
    later = LaterCalls(builds, workload)
    is_checked = found and found.outputs and kind_of(workload).is_probed and not workload.random
    check = later.note if is_checked else None
    measures, last = interleaved(builds, workload, host, limit, phases, parallel=parallel, check=check)
    found, (wrong, calls) = found or Compared(last), later.drifted(host)
    compared = (each if each.result == "drifted" else wrong.get(each.name, each) for each in found.outputs)
    return replace(found, last=last, outputs=tuple(compared), measures=measures, calls=calls)


def _on_all_inputs(builds: tuple[Cell, Cell], workload: Workload, host: Host) -> Compared:
    """reprogrid chose the further inputs, so one that the baseline fails on says nothing of either build."""
    from reprogrid.execution.further import refusal, refused, uncompared, with_further
    from reprogrid.execution.side_by_side import side_by_side

    row = builds[1].row
    if not (kind_of(workload).is_probed and row.is_regression_test and row.iterations != 0):
        outputs, pair = side_by_side(builds, workload, host)
        # One empty array among a script's may well be its answer.
        if row.is_regression_test and not any(a.size for step in pair[0].outputs for a in step.values()):
            outputs = uncompared(structs.replace(workload, branches={}), pair[0].outputs, outputs)
        return Compared(pair, pair, outputs, workload)
    kept, left_out = list(range(len(workload.further))), list(workload.unfollowed)
    while True:
        whole = with_further(workload, kept)
        runs = row.iterations and (max(row.iterations, len(whole.inputs)) if kept else row.iterations)
        old, new = (structs.replace(each, row=structs.replace(each.row, iterations=runs)) for each in builds)
        outputs, pair = side_by_side((old, new), whole, host)
        if (place := refused(pair[0], len(workload.inputs), len(kept))) is None:
            outputs = uncompared(workload, pair[0].outputs, outputs, kept) if outputs else ()
            return Compared(pair, pair, outputs, whole, tuple(dict.fromkeys(left_out)))
        left_out.append(refusal(workload, kept.pop(place)))
