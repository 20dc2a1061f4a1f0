"""`run --reduce`: a regression range and a minimal repro for each failure that contradicts an expectation."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from reprogrid.bisect.releases import bisect
from reprogrid.execution import heap
from reprogrid.execution.cell import CellResult
from reprogrid.execution.recording import blank_record, stamped
from reprogrid.ledger.failures import failure_id, group_by_failure
from reprogrid.ledger.record import AttemptRecord, Record
from reprogrid.ledger.write import RunWriter
from reprogrid.reduce.pipeline import Reduction, link, reduce
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.schedule.matrix import Run
from reprogrid.schedule.plan import Selection, plan
from reprogrid.schedule.search import NotShown, SearchContext, good_edge
from reprogrid.support.errors import ReprogridError
from reprogrid.workloads.registry import kind_of


def reduce_unexpected(context: SearchContext, done: Run, selection: Selection) -> Iterator[Reduction]:
    """Releases that fail alike share one bundle, which is kept in the ledger."""
    cells = plan(context.project, selection, context.host.catalogue, context.host.device_pool.devices).cells
    by_identity = {blank_record(cell).identity: cell for cell in cells}
    alike: dict[object, list[Record]] = {}
    for record in done.records:
        if record.surprise and record.verdict != "pass" and record.identity in by_identity:
            alike.setdefault((record.line, record.signature), []).append(record)
    for number, group in enumerate((each for same in alike.values() for each in _by_site(same)), 1):
        first = group[0]
        target = (
            context.writer.folder
            / "bundles"
            / re.sub(r"[^\w.-]", "_", f"{number}-{first.scenario}-{first.release}")
        )
        try:
            summary = _reduce(context, first, by_identity[first.identity], target)
        except ReprogridError as error:
            context.host.observer.warn(f"{first.scenario} on {first.release} was not reduced: {error}")
            continue
        for record in group:
            link(context, _again(record, done.folder), target)
        yield summary


def _by_site(records: list[Record]) -> list[list[Record]]:
    groups = group_by_failure([[failure_id(_deciding(record))] for record in records])
    return [
        [each for each, its in zip(records, groups, strict=True) if its == n] for n in dict.fromkeys(groups)
    ]


def _deciding(record: Record) -> AttemptRecord:
    return next(each for each in record.observations if each.signature == record.signature)


def _reduce(context: SearchContext, record: Record, cell: Cell, target: Path) -> Reduction:
    with scratch() as folder:
        # These cells may answer another signature than the scenario's, so they stay out of the ledger.
        private = SearchContext(context.project, context.host, RunWriter(folder))
        cell = replace(cell, row=replace(cell.row, env=cell.row.env | heap.needed(record.observations)))
        if record.verdict == "different":
            seen = _deciding(record)
            if not (failure := kind_of(cell.row).failure_of(seen)):
                raise NotShown("it left no message to recognise it by")
            cell = replace(
                cell, row=replace(cell.row, failure=(failure,), title="", source="", fails=None, passes=None)
            )
        bad_range = bisect(private, cell, bad_is_given=True)
        good = good_edge(cell, bad_range.last_good or bad_range.first_fixed, context.host)
        return reduce(private, cell, target, good, bad_range).summary


def _again(record: Record, run: Path | None) -> CellResult:
    """The same measurement as the newest record of its cell, with its logs from the folder `run`."""
    files = [
        run / each.log if run and each.log and run.name == record.run else None
        for each in record.observations
    ]
    logs = tuple(file.read_text(encoding="utf-8") if file else "" for file in files)
    attempts = tuple(replace(each, log=None) for each in record.observations)
    return CellResult(replace(stamped(record), host=record.host, observations=attempts), logs)
