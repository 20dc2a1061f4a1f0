"""The report as one JSON object, written a cell at a time."""

import os
import re
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from reprogrid.reports.causes import Cause
from reprogrid.reports.cell_status import Entry
from reprogrid.reports.changes import Span
from reprogrid.reports.report import LedgerReport, Strip, bundle_of, regressions
from reprogrid.scenario.axes import AXES
from reprogrid.support.text import plain

FORMAT = 1
_AXES = ("scenario", "row", "sdk", "device", *(axis.name for axis in AXES), "params")
# Legal in JSON, but a terminal acts on them.
_CONTROLS = re.compile("[\x80-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def render(report: LedgerReport) -> Iterator[bytes]:
    head = {
        "format": FORMAT,
        "totals": report.totals,
        "damaged": report.damaged,
        "unchecked": list(report.unchecked),
    }
    yield encode(head)[:-1]
    strips = [strip for sheet in report.sheets for strip in sheet.strips]
    yield from _array(b"windows", (_bad_range(strip, span) for strip in strips for span in strip.spans))
    yield from _array(b"regressions", (_bad_range(*each) for each in regressions(report.sheets)))
    yield from _array(b"causes", map(_cause, report.causes))
    yield from _array(b"decisions", map(encode, report.history.decisions))
    yield from _array(b"waivers", map(encode, report.history.waivers))
    yield from _array(b"trends", map(encode, report.history.trends))
    yield from _array(b"cells", (_cell(entry, report) for entry in report.entries))
    yield b"}\n"


def encode(value: object) -> bytes:
    """JSON that is inert in a terminal and in a CI log. What is escaped can only be inside a string."""
    data = msgspec.json.encode(value).replace(b"##[", b"#\\u0023[")
    if data.isascii():
        return data
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", data.decode()).encode()


def _array(key: bytes, items: Iterable[bytes]) -> Iterator[bytes]:
    yield b',\n"%s":[' % key
    for number, item in enumerate(items):
        yield (b",\n" if number else b"\n") + item
    yield b"]"


def _joined(one: object, other: object) -> bytes:
    """Two objects as one, without taking either apart."""
    return encode(one)[:-1] + b"," + encode(other)[1:]


def _bad_range(strip: Strip, span: Span) -> bytes:
    first = strip.entries[0]
    line = {name: getattr(first.record, name) for name in _AXES}
    return _joined(line | {"stale": None if first.stale is None else strip.stale}, span)


def _cause(cause: Cause) -> bytes:
    explained = [found for _, found in cause.explained]
    return encode({"probably_one_bug": bool(cause.why_one_bug), "explained": explained})


def _cell(entry: Entry, report: LedgerReport) -> bytes:
    record, bundle = entry.record, bundle_of(entry, report)
    if bundle and not record.bundle:
        record = replace(record, bundle=plain(os.path.relpath(bundle, report.folders[record.run])))
    history = [{"run": each.run, "time": each.time, "verdict": each.verdict} for each in entry.history]
    return _joined(
        record, {"stale": entry.stale, "flaky": entry.flaky, "notes": entry.notes, "history": history}
    )
