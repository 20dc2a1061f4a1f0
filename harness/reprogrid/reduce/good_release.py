"""A release that a minimal repro must pass on. It is only a candidate until the repro has."""

from pathlib import Path

from msgspec.structs import replace

from reprogrid.execution.host import Host
from reprogrid.execution.recording import blank_record
from reprogrid.ledger.read import latest, read_ledger
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.expectations import expectation
from reprogrid.scenario.sdk import Release
from reprogrid.schedule.matrix import is_current
from reprogrid.schedule.search import only, releases_around
from reprogrid.support.errors import ReprogridError


def known_good(cell: Cell, host: Host, results: Path) -> Release | None:
    """The nearest release that the ledger saw pass, or else the nearest that is expected to."""
    try:
        releases = releases_around(cell, host)
    except ReprogridError:
        return None
    here = [release.version for release in releases].index(cell.release.version)
    nearest = [
        release
        for _, release in sorted(enumerate(releases), key=lambda each: (abs(each[0] - here), -each[0]))
    ][1:]
    records = latest(read_ledger(results).records)
    verdicts = {}
    for release in nearest:
        other = replace(cell, release=release)
        if (record := records.get(blank_record(other).identity)) and is_current(record, other, host):
            verdicts[release.version] = record.verdict
    measured = [release for release in nearest if verdicts.get(release.version) == "pass"]
    expected = [
        r for r in nearest if r.version not in verdicts and expectation(cell.row, r.version) == "passes"
    ]
    return next(iter(measured + expected), None)


def named_good(cell: Cell, wanted: str, host: Host) -> Release:
    found = host.catalogue.select(cell.sdk, wanted, cell.row.need.kind)
    return only([replace(cell, release=release) for release in found], wanted).release
