"""Run planned cells into the ledger, and say what the whole run amounts to."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from reprogrid.execution import recording
from reprogrid.execution.cell import CellResult
from reprogrid.execution.current import installation_of
from reprogrid.execution.fingerprint import fingerprint
from reprogrid.execution.host import Host
from reprogrid.execution.opened_files import is_outdated
from reprogrid.ledger.read import latest, read_ledger
from reprogrid.ledger.record import Record
from reprogrid.ledger.write import RunWriter
from reprogrid.scenario.cell import Cell
from reprogrid.schedule.plan import Plan
from reprogrid.schedule.pool import Deliver, run_here
from reprogrid.support.errors import BadInput, Blocked, Broken

Execute = Callable[[Sequence[Cell], Host, Deliver], None]


@dataclass(frozen=True)
class Run:
    """What one run found."""

    records: tuple[Record, ...]  # in the order of the matrix
    problems: tuple[BadInput, ...] = ()  # bad files; their cells did not run
    folder: Path | None = None  # in the ledger, if anything was recorded
    strict: bool = False

    @property
    def exit_status(self) -> int:
        if self.problems:
            return 2
        if any(record.surprise for record in self.records):
            return 1
        unwelcome = ("error", "blocked") if self.strict else ("error",)
        complete = all(record.verdict not in unwelcome for record in self.records)
        return 0 if complete and any(record.measured for record in self.records) else 3


def run_plan(
    plan: Plan,
    host: Host,
    results: Path,
    *,
    strict: bool = False,
    resume: bool = False,
    execute: Execute = run_here,
) -> Run:
    observer, writer = host.observer, RunWriter(results)
    lock = threading.Lock()
    problems: dict[str, BadInput] = {}
    records = _current(plan.cells, host, results) if resume else {}

    def note(problem: BadInput) -> None:
        with lock:
            if str(problem) not in problems:
                problems[str(problem)] = problem
                observer.problem(problem)

    def deliver(cell: Cell, result: CellResult | BadInput) -> None:
        if isinstance(result, BadInput):
            note(result)
        else:
            records[id(cell)] = writer.append(result.record, result.logs)
            observer.finished(records[id(cell)])

    for problem in plan.problems:
        note(problem)
    observer.planned(len(plan.cells))
    for record in records.values():
        observer.finished(record)
    execute([cell for cell in plan.cells if id(cell) not in records], host, deliver)
    ordered = tuple(records[id(cell)] for cell in plan.cells if id(cell) in records)
    return Run(ordered, tuple(problems.values()), writer.folder if writer.folder.exists() else None, strict)


def is_current(record: Record, cell: Cell, host: Host) -> bool:
    """Whether a record measured this very build against the scenario as it is now."""
    trusted = record.measured and (record.has_todays_judge or record.verdict != "pass")
    same = record.hash == fingerprint(cell, host) and record.build == cell.release.digest
    same = same and not is_outdated(record, cell)
    return trusted and same and installation_of(cell, host).may_be_that_of(record)


def _current(cells: Sequence[Cell], host: Host, results: Path) -> dict[int, Record]:
    ledger = read_ledger(results)
    for place in ledger.damaged:
        host.observer.warn(f"{place} is damaged, so its cell runs again.")
    histories = defaultdict(list)
    for each in ledger.records:
        histories[each.identity].append(each)
    found = {}
    for cell in cells:
        identity = recording.blank_record(cell).identity
        record = latest(each for each in histories[identity] if is_current(each, cell, host)).get(identity)
        is_shared = record and (record.is_forked or record.is_screened)
        if not record or record.attempts < cell.row.repeat or (host.fresh and is_shared):
            continue
        if _same_setup(record, cell, host):
            found[id(cell)] = recording.described(record, cell)
    return found


def _same_setup(record: Record, cell: Cell, host: Host) -> bool:
    """A tag can move to another image, and an interpreter be reinstalled, under the same name."""
    if cell.release.digest and not host.in_container(cell):
        return record.runner == "local"
    try:
        return record.environment == recording.installed(cell, host.setup(cell), host)
    except (Blocked, Broken):
        return False
