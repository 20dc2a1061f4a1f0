"""What the HTML page reads: a small index of all cells at once, and their details only when opened.

page/data.js is the other half of this layout.
"""

import base64
import os
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import msgspec

from reprogrid.reports import workarounds
from reprogrid.reports.cell_status import Entry
from reprogrid.reports.changes import as_lines, reservation
from reprogrid.reports.grid import rerun_command, variant
from reprogrid.reports.history import (
    DECISION_COLUMNS,
    WAIVER_COLUMNS,
    History,
    decision_facts,
    decision_row,
    waiver_row,
)
from reprogrid.reports.report import LedgerReport, Strip, bundle_of, newest_release, unmeasured_expectation
from reprogrid.support.text import plain

_CELLS_PER_CHUNK = 256

Number = Callable[[str | None], int]  # a text's place in the index's table


class _Texts(dict[str | None, int]):
    def __missing__(self, text: str | None) -> int:
        self[text] = len(self)
        return self[text]


def index(report: LedgerReport) -> dict[str, object]:
    texts = _Texts()
    sheets = []
    for sheet in report.sheets:
        columns = {release: column for column, release in enumerate(sheet.releases)}
        lines = [_line(strip, columns, texts.__getitem__) for strip in sheet.strips]
        sheets.append(
            {
                "sdk": sheet.sdk,
                "releases": sheet.releases,
                "labels": sheet.order.labels,
                "newest": newest_release(sheet),
                "lines": lines,
            }
        )
    history = _history(report.history, texts.__getitem__)
    causes = _causes(report)
    return {"sheets": sheets, "texts": list(texts), "chunk": _CELLS_PER_CHUNK, "causes": causes, **history}


def _history(history: History, text: Number) -> dict[str, object]:
    """A trend's points are flat, since a thousand models may have hundreds each."""
    return {
        "decisionColumns": DECISION_COLUMNS,
        "decisions": [(decision_row(each), decision_facts(each)) for each in history.decisions],
        "waiverColumns": WAIVER_COLUMNS,
        "waivers": [(waiver_row(each), each.state, each.failure) for each in history.waivers],
        "candidates": [
            (it.sdk, text(it.candidate.name), it.decision, it.time[:10]) for it in history.decisions
        ],
        "trends": [
            (
                *(each.sdk, each.name, each.cost, each.since, each.steps, each.has_grown),
                [n for it in each.points for n in (text(it.build), it.ratio, it.doubt, text(it.beside))],
            )
            for each in history.trends
        ],
    }


def _causes(report: LedgerReport) -> list[dict[str, object]]:
    """A cell is named by its place among all cells."""
    numbers = {id(entry): n for n, entry in enumerate(report.entries)} if report.causes else {}
    return [
        {
            "oneBug": cause.why_one_bug,
            "explained": [
                {
                    "cell": numbers[id(entry)],
                    "cause": workarounds.cause(found),
                    "cures": [
                        (workarounds.name(each), each.how, workarounds.remarks(each), not each.doubt)
                        for each in (*found.workarounds, *found.unconfirmed)
                    ],
                    "tried": list(workarounds.tried(found)),
                }
                for entry, found in cause.explained
            ],
        }
        for cause in report.causes
    ]


def chunks(report: LedgerReport, beside: Path) -> Iterator[str]:
    """Deflated JSON in base64. Links are relative to the folder `beside`, so that they survive a move."""
    relative = cache(lambda path: plain(os.path.relpath(path, beside)))
    folder = cache(lambda run: relative(report.folders[run]))

    def details(entry: Entry) -> dict[str, object]:
        record, bundle = entry.record, bundle_of(entry, report)
        return {
            "record": record,
            "notes": entry.notes,
            "rerun": rerun_command(record),
            "folder": folder(record.run),
            "bundle": bundle and relative(bundle),
            "history": [
                (each.time, each.verdict, each.signature, each.host, each.run, each.hash, each.build)
                for each in (entry.history if len(entry.history) > 1 else ())
            ],
        }

    for start in range(0, len(report.entries), _CELLS_PER_CHUNK):
        data = msgspec.json.encode(
            [details(each) for each in report.entries[start : start + _CELLS_PER_CHUNK]]
        )
        yield base64.b64encode(zlib.compress(data, 1)).decode()


def _line(strip: Strip, columns: dict[str, int], text: Number) -> tuple[object, ...]:
    first = strip.entries[0].record
    names = [first.scenario, variant(first), first.title, first.source, first.device, first.device_model]
    spans = [
        (
            *(s.last_good, s.first_bad, s.first_fixed, s.skipped),
            *map(text, ["\n".join(as_lines(s)), reservation(s.exact_start), reservation(s.exact_end)]),
        )
        for s in strip.regressions
    ]
    cells = [_cell(entry, columns[entry.record.release], text) for entry in strip.entries]
    return (*map(text, [*names, first.image, strip.story]), int(strip.stale), spans, cells)


def _cell(entry: Entry, column: int, text: Number) -> tuple[float, ...]:
    record = entry.record
    # An attempt that broke says nothing about the SDK's time or memory.
    attempts = [each for each in record.observations if each.verdict == record.verdict and record.measured]
    times = sorted([each.seconds for each in attempts])
    return (
        column,
        text(record.verdict),
        text(entry.surprise),
        text(record.signature or record.summary),
        text(unmeasured_expectation(record)),
        text(f"{record.matched} of {record.attempts} attempts" if record.flaky else None),
        bool(entry.stale) | entry.flaky << 1 | bool(entry.notes) << 2,
        times[len(times) // 2] if times else 0,
        max([each.peak_mib for each in attempts], default=0),
    )
