"""The report as a job summary. GitHub drops one of over 1 MiB without a word, so each section has a share."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from reprogrid.reports import workarounds
from reprogrid.reports.causes import Cause
from reprogrid.reports.cell_status import Entry
from reprogrid.reports.changes import Span, as_lines, reservation
from reprogrid.reports.grid import label, rerun_command
from reprogrid.reports.history import DECISION_COLUMNS, WAIVER_COLUMNS, creeps, decision_row, waiver_row
from reprogrid.reports.markup import markdown_block, markdown_text
from reprogrid.reports.report import (
    LedgerReport,
    Sheet,
    Strip,
    headline,
    newest_release,
    regressions,
    warnings,
)
from reprogrid.support.text import count, one_line
from reprogrid.verdict.judge import PRECEDENCE
from reprogrid.verdict.verdicts import FAILED

T = TypeVar("T")

# Twelve sections of this size leave room for the heading, and for what else the step writes.
_SECTION_BYTES = 78 * 1024
_MARKS = {"reproduced": "X", "different": "D", "error": "E", "blocked": "_", "pass": "."}
_LEGEND = (
    "One mark per release, oldest first: `.` pass, `X` reproduced, `x` reproduced but flaky, "
    "`D` a different failure, `E` error, `_` blocked, `?` stale."
)
_MOST_MARKS = 80


def render(report: LedgerReport) -> Iterator[bytes]:
    totals = report.totals
    parts = [f"{totals[name]} {name}" for name in (*PRECEDENCE, "stale") if totals[name]]
    yield (
        f"## reprogrid: {headline(report)}\n\n"
        f"{count(totals['cells'], 'cell')}: {', '.join(parts) or 'only sign-offs'}. "
        f"Recorded {_say(report.period)}.\n"
    ).encode()
    for warning in warnings(report):
        yield f"\n> **Warning:** {_say(warning, 1500)}\n".encode()
    current = [entry for entry in report.entries if not entry.stale]
    strips = [strip for sheet in report.sheets for strip in sheet.strips]
    unexpected = sorted((each for each in current if each.surprise), key=lambda e: e.record.verdict == "pass")
    yield from _section("Unexpected results", ["Result", "Cell", "What happened"], unexpected, _unexpected)
    yield from _section(
        "Not measured", ["Verdict", "Why", "Cells"], _groups(current, ("error", "blocked")), _group
    )
    history = report.history
    yield from _section("Waivers", [*WAIVER_COLUMNS], list(map(waiver_row, history.waivers)), _texts)
    decisions = list(map(decision_row, reversed(history.decisions)))
    yield from _section("Sign-offs, newest first", [*DECISION_COLUMNS], decisions, _texts)
    yield from _section("Slow creep", [], creeps(history), lambda each: f"- {_say(each)}\n")
    yield from _section("Newest release recorded", ["SDK", "Cells"], report.sheets, _newest)
    yield from _section("Notes", ["Cell", "Note"], [entry for entry in current if entry.notes], _note)
    yield from _section("Scenarios", ["SDK", "Scenario", "Releases", "Grid", "Result"], strips, _strip)
    yield f"\n{_LEGEND}\n".encode() * bool(strips)
    columns = ["SDK", "Scenario", "Last good", "First bad", "Fixed in", "What changed"]
    yield from _section("Regression ranges", columns, regressions(report.sheets), _span)
    yield from _section(
        "Failures by signature", ["Verdict", "Signature", "Cells"], _groups(current, FAILED), _group
    )
    yield from _section("Causes and workarounds", [], report.causes, _cause)
    yield from _section("Evidence for the unexpected results", [], unexpected, _evidence)


def _section(title: str, columns: list[str], items: Sequence[T], show: Callable[[T], str]) -> Iterator[bytes]:
    if not items:
        return
    head = _row(*columns) + _row(*["---"] * len(columns)) if columns else ""
    yield f"\n### {title}\n\n{head}".encode()
    room = _SECTION_BYTES
    for number, item in enumerate(items):
        text = show(item).encode()
        if (room := room - len(text)) < 0:
            yield f"\n**{len(items) - number} more are not shown.** The HTML report has them all.\n".encode()
            return
        yield text


def _unexpected(entry: Entry) -> str:
    record = entry.record
    what = record.summary or f"passed; reported: {record.reported}"
    share = f" ({record.matched} of {record.attempts} attempts)" if record.flaky else ""
    return _row(f"**{_say(entry.surprise or '')}**", _cell(entry), _say(what) + share)


def _evidence(entry: Entry) -> str:
    record = entry.record
    log = record.deciding.excerpt[-1500:] if record.deciding else ""
    text = f"$ {one_line(rerun_command(record), 1000)}\n{log}"
    return f"{_cell(entry)}\n\n{markdown_block(text)}\n\n"


def _cause(cause: Cause) -> str:
    found = cause.explained[0][1]
    parts = [", ".join(_cell(entry) for entry, _ in cause.explained[:20])]
    parts += [f"**Probably one bug.** {_say(cause.why_one_bug)}"] * bool(cause.why_one_bug)
    parts += [f"**Cause:** {_say(workarounds.cause(found), 600)}"]
    for workaround in found.workarounds[:1]:
        parts += [
            f"**Workaround:** {_say(workarounds.remarks(workaround), 900)}",
            markdown_block(workaround.how[:3000]),
        ]
    return "\n\n".join(parts) + "\n\n"


def _newest(sheet: Sheet) -> str:
    return _row(_say(sheet.sdk), _say(newest_release(sheet)))


def _note(entry: Entry) -> str:
    return _row(_cell(entry), _say(" ".join(entry.notes), 600))


def _strip(strip: Strip) -> str:
    first, last = strip.entries[0].record, strip.entries[-1].record
    marks = "".join(map(_mark, strip.entries[-_MOST_MARKS:]))
    return _row(
        _say(first.sdk),
        _say(strip.label),
        _say(" – ".join(dict.fromkeys([first.release, last.release]))),
        f"{'… ' * (len(strip.entries) > _MOST_MARKS)}`{marks}`",
        # The end of a story says what was only reported, or not measured.
        _say(strip.story if len(strip.story) < 500 else f"{strip.story[:250]} … {strip.story[-240:]}", 500),
    )


def _mark(entry: Entry) -> str:
    mark = _MARKS[entry.record.verdict]
    return "?" if entry.stale else "x" if entry.flaky and mark == "X" else mark


def _span(item: tuple[Strip, Span]) -> str:
    strip, span = item
    bad = span.first_bad + reservation(span.exact_start)
    fixed = span.first_fixed + reservation(span.exact_end) if span.first_fixed else "no fix seen"
    facts = [strip.entries[0].record.sdk, strip.label, span.last_good or "", bad, fixed]
    return _row(*map(_say, [*facts, ", ".join(as_lines(span))]))


def _groups(entries: list[Entry], verdicts: Sequence[str]) -> list[tuple[str, str, list[Entry]]]:
    groups = defaultdict(list)
    for entry in entries:
        if (record := entry.record).verdict in verdicts:
            groups[record.verdict, record.signature or record.summary].append(entry)
    ordered = sorted(groups.items(), key=lambda item: (verdicts.index(item[0][0]), -len(item[1])))
    return [(verdict, cause, cells) for (verdict, cause), cells in ordered]


def _group(item: tuple[str, str, list[Entry]]) -> str:
    verdict, cause, cells = item
    names = ", ".join(dict.fromkeys(entry.record.scenario for entry in cells))
    return _row(verdict, _say(cause, 600), f"{len(cells)} in {_say(names)}")


def _cell(entry: Entry) -> str:
    return f"{_say(label(entry.record))} on {_say(f'{entry.record.sdk} {entry.record.release}')}"


def _texts(cells: list[str]) -> str:
    return _row(*map(_say, cells))


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |\n"


def _say(text: str, limit: int = 300) -> str:
    return markdown_text(one_line(text, limit))
