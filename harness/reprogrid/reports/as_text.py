"""The report for a terminal: the summary that `run` prints, and what only a whole ledger can add."""

from collections.abc import Iterator, Sequence

from reprogrid.reports import workarounds
from reprogrid.reports.causes import Cause
from reprogrid.reports.grid import label
from reprogrid.reports.history import DECISION_COLUMNS, History, creeps, decision_row, waiver_row
from reprogrid.reports.markup import text_table, used_columns, wrapped
from reprogrid.reports.report import LedgerReport, warnings
from reprogrid.reports.terminal import summary
from reprogrid.support.text import inert, one_line, plain

_MOST = 20  # sign-offs, waivers or models


def render(report: LedgerReport, width: int = 110, colour: bool = False) -> Iterator[bytes]:
    sections = list(_history(report.history, width))
    if stale := [entry.record for entry in report.entries if entry.stale]:
        # Marked line by line, so that no excerpt of it can be taken for current.
        sections.append(
            "\n".join(f"stale | {line}".rstrip() for line in summary(stale, width - 8).split("\n"))
        )
    current = [entry for entry in report.entries if not entry.stale]
    # A lone record's note is its reservation, which the summary has already.
    if noted := [entry for entry in current if entry.notes and len(entry.history) > 1]:
        lines = [
            one_line(f"- {label(entry.record)} on {entry.record.sdk} {entry.record.release}: {note}", 500)
            for entry in noted
            for note in entry.notes
        ]
        sections.append(inert("\n  ".join(["Notes from other runs", *lines])))
    if report.causes:
        lines = [line for cause in report.causes for line in _cause(cause)]
        sections.append(inert("\n  ".join(["Causes and workarounds", *lines])))
    if report.entries:
        sections.append(summary([entry.record for entry in current], width, colour))
    sections += [inert(f"warning: {one_line(text, 2000)}") for text in warnings(report)]
    yield ("\n\n".join(sections) + "\n").encode()


def _history(history: History, width: int) -> Iterator[str]:
    def listed(heading: str, lines: Sequence[str]) -> str:
        more = [f"{len(lines) - _MOST} more are in the HTML and JSON forms."] * (len(lines) > _MOST)
        shown = (wrapped(one_line(plain(each), 900), width, "  ", 6) for each in [*lines[:_MOST], *more])
        return inert("\n".join([heading, *shown]))

    if decisions := history.decisions:
        rows = used_columns(DECISION_COLUMNS, list(map(decision_row, decisions[-_MOST:])))
        table = text_table([[one_line(plain(each), 40) for each in row] for row in rows])
        earlier = len(decisions) - _MOST
        more = [f"{earlier} earlier ones are in the HTML and JSON forms."] * (earlier > 0)
        yield inert("\n  ".join(["Sign-offs", *more, *table.splitlines()]))
    if history.waivers:
        form = "- {}, until {}: {}. Broke in {}. By {}: {}"
        lines = [form.format(*(it or "?" for it in waiver_row(each))) for each in history.waivers]
        yield listed("Waivers", lines)
    if grown := creeps(history):
        yield listed("Slow creep", [f"- {each}" for each in grown])


def _cause(cause: Cause) -> Iterator[str]:
    records, found = [entry.record for entry, _ in cause.explained], cause.explained[0][1]
    cells = ", ".join(f"{label(each)} on {each.sdk} {each.release}" for each in records)
    yield one_line(f"- {cells}", 500)
    lines = [f"Probably one bug. {cause.why_one_bug}"] * bool(cause.why_one_bug)
    lines += [
        workarounds.cause(found),
        *(f"Workaround: {workarounds.name(each)}" for each in found.workarounds[:1]),
    ]
    yield from (f"    {one_line(line, 500)}" for line in lines)
