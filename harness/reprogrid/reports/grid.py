"""Records arranged as grids: one per SDK, a line per scenario row, a column per release."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from reprogrid.ledger.record import Record
from reprogrid.support import versions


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


@dataclass(frozen=True)
class Window:
    """A run of releases that reproduce the failure, and the measured cells on either side of it."""

    before: Record | None
    first_bad: Record
    last_bad: Record
    after: Record | None


def grids(records: Iterable[Record]) -> list[Grid]:
    """Takes one record per cell."""
    lines = defaultdict(list)
    for record in records:
        lines[record.line].append(record)
    by_sdk = defaultdict(list)
    for cells in sorted(lines.values(), key=lambda cells: (cells[0].scenario, cells[0].row, label(cells[0]))):
        cells.sort(key=lambda record: versions.sort_key(record.release))
        by_sdk[cells[0].sdk].append(Line(label(cells[0]), tuple(cells)))
    return [
        Grid(
            sdk,
            tuple(sorted({r.release for line in its for r in line.records}, key=versions.sort_key)),
            tuple(its),
        )
        for sdk, its in sorted(by_sdk.items())
    ]


def label(record: Record) -> str:
    """The scenario, its role, and whatever else tells this line from its neighbours."""
    parts = [
        record.role,
        record.row_name or (f"row {record.row}" if record.row > 1 else None),
        record.device_model or (record.device if record.device != "cpu" else None),
        record.image,
        record.python and f"Python {record.python}",
        record.compiled_with and f"compiled with {record.compiled_with}",
        *(f"{name}={value}" for name, value in record.params.items()),
    ]
    return f"{record.scenario} ({', '.join(filter(None, parts))})"


def windows(records: Sequence[Record]) -> list[Window]:
    measured = [record for record in records if record.measured]
    found = []
    for bad, group in groupby(enumerate(measured), key=lambda item: item[1].verdict == "reproduced"):
        if bad:
            places = [place for place, _ in group]
            before, after = measured[: places[0]][-1:], measured[places[-1] + 1 :][:1]
            found.append(
                Window(
                    next(iter(before), None),
                    measured[places[0]],
                    measured[places[-1]],
                    next(iter(after), None),
                )
            )
    return found


def story(records: Sequence[Record]) -> str:
    """What was measured along one line. Only a pass on that side makes an edge "broke" or "fixed"."""
    parts = []
    for window in windows(records):
        broke = window.before is not None and window.before.verdict == "pass"
        start = f"broke in {window.first_bad.release}" if broke else f"fails in {window.first_bad.release}"
        if window.after is not None and window.after.verdict == "pass":
            parts.append(f"{start}, fixed in {window.after.release}")
        else:
            lasts = window.last_bad is not window.first_bad
            parts.append(start + (f", still fails in {window.last_bad.release}" if lasts else ""))
    if other := [record.release for record in records if record.verdict == "different"]:
        parts.append(f"fails differently in {', '.join(other)}")
    if not parts and any(record.measured for record in records):
        parts.append("passes on every release measured")
    return "; ".join(parts)


def rerun_command(record: Record, scenario: str | None = None, release: str | None = None) -> str:
    """`scenario` and `release` are the paths that the user gave in place of the names, if any."""
    wheel = record.environment.wheel if record.environment else None
    words = ["reprogrid", "run", scenario or record.scenario, "--row", str(record.row)]
    words += ["--release", release or wheel or record.release]
    if record.runner == "docker" and not record.image:
        words += ["--runner", "docker"]
    if record.attempts > 1:
        words += ["--repeat", str(record.attempts)]
    return shlex.join(words)
