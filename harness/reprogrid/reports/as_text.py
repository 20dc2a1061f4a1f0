"""The report for a terminal: the summary that `run` prints, and what only a whole ledger can add."""

from collections.abc import Iterator

from reprogrid.reports import workarounds
from reprogrid.reports.causes import Cause
from reprogrid.reports.grid import label
from reprogrid.reports.report import LedgerReport, warnings
from reprogrid.reports.terminal import summary
from reprogrid.support.text import inert, one_line


def render(report: LedgerReport, width: int = 110, colour: bool = False) -> Iterator[bytes]:
    sections = []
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
    sections.append(summary([entry.record for entry in current], width, colour))
    sections += [inert(f"warning: {one_line(text, 2000)}") for text in warnings(report)]
    yield ("\n\n".join(sections) + "\n").encode()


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
