"""Records arranged as grids: one per SDK, a line per scenario row, a column per release."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from reprogrid.ledger.record import Record
from reprogrid.reports.build_order import BuildOrder, build_order
from reprogrid.scenario.axes import SOFTWARE
from reprogrid.support.remedies import release_option


@dataclass(frozen=True)
class Line:
    """Cells that differ only in release, oldest first."""

    label: str
    records: tuple[Record, ...]


@dataclass(frozen=True)
class Grid:
    sdk: str
    order: BuildOrder
    lines: tuple[Line, ...]


def grids(records: Iterable[Record], history: Sequence[Record] = ()) -> list[Grid]:
    """Takes one record per cell. `history` has all the earlier ones too, oldest first."""
    lines, of_sdk, shown = defaultdict(list), defaultdict(list), set()
    for record in (records := list(records)):
        lines[record.line].append(record)
        shown.add((record.sdk, record.release))
    for record in history or sorted(records, key=lambda each: each.time):
        if (record.sdk, record.release) in shown:
            of_sdk[record.sdk].append(record)
    orders = {sdk: build_order(its) for sdk, its in of_sdk.items()}
    places = {(sdk, each): n for sdk, order in orders.items() for n, each in enumerate(order.releases)}
    by_sdk = defaultdict(list)
    for cells in lines.values():
        cells.sort(key=lambda record: places[record.sdk, record.release])
        by_sdk[cells[0].sdk].append(Line(label(cells[0]), tuple(cells)))
    return [
        Grid(
            sdk,
            orders[sdk],
            tuple(sorted(its, key=lambda line: (line.records[0].scenario, line.records[0].row, line.label))),
        )
        for sdk, its in sorted(by_sdk.items())
    ]


def label(record: Record) -> str:
    return f"{record.scenario} ({variant(record)})"


def variant(record: Record) -> str:
    """The role, and whatever else tells this line from the scenario's others. Waivers and JSON keep it."""
    parts = [
        "regression test" if record.guard and record.role == "report" else record.role,
        record.row_name or (f"row {record.row}" if record.row > 1 else None),
        record.device_model or (record.device if record.device != "cpu" else None),
        *(axis.label.format(value) for axis in SOFTWARE if (value := record.coordinates[axis])),
        *(f"{name}={value}" for name, value in record.params.items()),
    ]
    return ", ".join(filter(None, parts))


def rerun_command(record: Record, scenario: str | None = None, release: str | None = None) -> str:
    """`scenario` and `release` are the paths that the user gave in place of the names, if any."""
    wheel = record.environment.wheel if record.environment else None
    words = ["reprogrid", "run", shlex.quote(scenario or record.scenario), "--row", str(record.row)]
    words += [release_option(release or wheel or record.release)]
    if record.runner == "docker" and not record.image:
        words += ["--runner", "docker"]
    if record.attempts > 1:
        words += ["--repeat", str(record.attempts)]
    return " ".join(words)
