"""The line of a scenario's matrix that a search works on, and the ledger that it writes to."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from reprogrid.execution.cell import CellResult
from reprogrid.execution.host import Host
from reprogrid.execution.needs import missing
from reprogrid.execution.recording import blank_record
from reprogrid.ledger.record import Record
from reprogrid.ledger.write import RunWriter
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.project import Project
from reprogrid.scenario.sdk import Release
from reprogrid.schedule.plan import Selection, plan
from reprogrid.support import versions
from reprogrid.support.errors import BadInput, Blocked, Broken, ReprogridError


class NotShown(ReprogridError):
    """The failure that a search is about does not occur."""

    exit_status = 1


@dataclass(frozen=True)
class SearchContext:
    """What every search needs around it."""

    project: Project
    host: Host
    writer: RunWriter

    def record(self, outcome: CellResult) -> Record:
        record = self.writer.append(outcome.record, outcome.logs)
        self.host.observer.finished(record)
        return record


def lines_of(
    context: SearchContext, scenario: str, sdks: Sequence[str], rows: Sequence[str], release: str | None
) -> list[Cell]:
    """One cell for each line that could show the failure here: at `release`, if that is given."""
    host = context.host
    selection = Selection(scenarios=[scenario], sdks=sdks, rows=rows, releases=[release] if release else [])
    planned = plan(context.project, selection, host.catalogue, host.device_pool.devices)
    if planned.problems:
        raise planned.problems[0]
    lines = defaultdict(list)
    for cell in planned.cells:
        lines[blank_record(cell).line].append(cell)
    cells = [only(line, release) if release else line[-1] for line in lines.values()]
    cells = [cell for cell in cells if cell.row.role != "control"] or cells
    if runnable := [cell for cell in cells if not missing(cell, host)]:
        return runnable
    raise Blocked(" ".join(map(str, missing(cells[0], host))))


def only(cells: Sequence[Cell], asked: str) -> Cell:
    if len(cells) > 1:
        raise BadInput(
            f"'{asked}' stands for several releases",
            f"Choose one: {', '.join(c.release.version for c in cells)}.",
        )
    return cells[0]


def releases_around(cell: Cell, host: Host) -> list[Release]:
    """The row's releases and the cell's own, oldest first."""
    if cell.release.unlisted:
        raise Broken(*cell.release.unlisted[1:])
    listed = host.catalogue.select(cell.sdk, cell.row.releases, cell.row.need.kind)
    known = {release.version: release for release in [*listed, cell.release]}
    return sorted(known.values(), key=lambda release: versions.sort_key(release.version))


def why_not(record: Record) -> ReprogridError:
    """The error for a cell that should have reproduced the failure."""
    where = f"{record.scenario} on {record.sdk} {record.release}"
    if record.verdict == "pass":
        return NotShown(f"{where} passes", "Check the release, and the scenario's inputs and threads.")
    if record.verdict == "different":
        return NotShown(
            f"{where} fails, but not as its scenario describes: {record.summary}",
            "Check the scenario's 'failure'.",
        )
    return Broken(f"{where} could not run: {record.summary}")


def good_edge(cell: Cell, version: str | None, host: Host) -> Release | None:
    return next((each for each in releases_around(cell, host) if each.version == version), None)
