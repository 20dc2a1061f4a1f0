"""Records arranged as grids: one per SDK, a line per scenario row, a column per release."""

import shlex
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from reprogrid.ledger.record import Record
from reprogrid.scenario.axes import SOFTWARE
from reprogrid.support import versions
from reprogrid.support.remedies import release_option


@dataclass(frozen=True)
class Line:
    """Cells that differ only in release, oldest first."""

    label: str
    records: tuple[Record, ...]


@dataclass(frozen=True)
class Grid:
    sdk: str
    releases: tuple[str, ...]
    lines: tuple[Line, ...]


def grids(records: Iterable[Record]) -> list[Grid]:
    """Takes one record per cell."""
    lines = defaultdict(list)
    for record in records:
        lines[record.line].append(record)
    order = cache(versions.sort_key)
    by_sdk = defaultdict(list)
    for cells in lines.values():
        cells.sort(key=lambda record: order(record.release))
        by_sdk[cells[0].sdk].append(Line(label(cells[0]), tuple(cells)))
    return [
        Grid(
            sdk,
            tuple(sorted({r.release for line in its for r in line.records}, key=order)),
            tuple(sorted(its, key=lambda line: (line.records[0].scenario, line.records[0].row, line.label))),
        )
        for sdk, its in sorted(by_sdk.items())
    ]


def label(record: Record) -> str:
    return f"{record.scenario} ({variant(record)})"


def variant(record: Record) -> str:
    """The role, and whatever else tells this line from the scenario's others."""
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
