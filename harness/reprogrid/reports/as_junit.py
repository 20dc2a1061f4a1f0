"""The report as JUnit XML. A test passes only if its cell ran, was right, and is not stale."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from html import escape

from reprogrid.reports.cell_status import FAILED, Entry
from reprogrid.reports.changes import Span, reservation
from reprogrid.reports.grid import rerun_command, variant
from reprogrid.reports.report import LedgerReport, Sheet, unmeasured_expectation, warnings
from reprogrid.support.text import inert


def render(report: LedgerReport) -> Iterator[bytes]:
    outcomes = [_element(entry) for entry in report.entries] + ["error"] * bool(report.damaged)
    yield b'<?xml version="1.0" encoding="utf-8"?>\n'
    yield f'<testsuites name="reprogrid" {_counts(outcomes)}>\n'.encode()
    for sheet in report.sheets:
        yield from map(str.encode, _suite(sheet))
    if report.damaged:
        # The lost line may have been the one failure.
        error = f'<error type="damaged" message="{_attribute(next(warnings(report)))}"/>'
        yield (
            f'<testsuite name="ledger" {_counts(["error"])}>\n'
            f'<testcase classname="ledger" name="readable">{error}</testcase>\n</testsuite>\n'
        ).encode()
    yield b"</testsuites>\n"


def _suite(sheet: Sheet) -> Iterator[str]:
    outcomes = [_element(entry) for strip in sheet.strips for entry in strip.entries]
    yield f'<testsuite name="{_attribute(sheet.sdk)}" {_counts(outcomes)}>\n'
    for strip in sheet.strips:
        first = strip.entries[0].record
        group, line = _attribute(f"{first.sdk}.{first.scenario}"), _attribute(variant(first))
        starts = {span.first_bad: span for span in strip.regressions}
        for entry in strip.entries:
            seconds = sum(attempt.seconds for attempt in entry.record.observations)
            names = f'classname="{group}" name="{_attribute(entry.record.release)} ({line})"'
            body = _body(entry, starts.get(entry.record.release))
            yield f'<testcase {names} time="{seconds:.3f}">{body}</testcase>\n'
    yield "</testsuite>\n"


def _element(entry: Entry) -> str | None:
    """Fails where `reprogrid run` exits with 1. Any other failure of the SDK is skipped, like an xfail."""
    if entry.stale:
        return "skipped"
    if entry.surprise:
        return "failure"
    return {"pass": None, "error": "error"}.get(entry.record.verdict, "skipped")


def _body(entry: Entry, regression: Span | None) -> str:
    record, element = entry.record, _element(entry)
    body = ""
    if element:
        kind = _attribute("stale" if entry.stale else entry.surprise or record.verdict)
        details = "" if element == "skipped" else _text(_evidence(entry))
        message = _message(entry) + (_since(regression) if regression and not entry.stale else "")
        body = f'<{element} type="{kind}" message="{_attribute(message)}">{details}</{element}>'
    if entry.notes:
        body += "<system-out>" + _text("\n".join(entry.notes)) + "</system-out>"
    return body


def _message(entry: Entry) -> str:
    record = entry.record
    if entry.stale:
        return f"stale: was '{record.verdict}' before the scenario or its SDK's recipe changed"
    outcome: str = record.verdict
    if record.flaky:
        outcome += f" in {record.matched} of {record.attempts} attempts"
    if record.verdict in FAILED and record.claim == "fails" and not entry.surprise:
        outcome += ", as expected"
    return ": ".join(filter(None, [entry.surprise, outcome, record.summary])) + (
        f" Expectation: {claim}" if (claim := unmeasured_expectation(record)) else ""
    )


def _since(span: Span) -> str:
    start = span.first_bad + reservation(span.exact_start)
    return f" (a regression: passes on {span.last_good}, broke in {start})"


def _evidence(entry: Entry) -> str:
    record = entry.record
    parts = [record.title, record.reported and f"Reported: {record.reported}", rerun_command(record)]
    for attempt in record.observations:
        if attempt.verdict == record.verdict:
            parts += [attempt.excerpt, attempt.python_stack, attempt.native_stack]
            break
    return "\n\n".join(filter(None, parts))


def _counts(outcomes: Sequence[str | None]) -> str:
    seen = Counter(outcomes)
    failures, errors, skipped = seen["failure"], seen["error"], seen["skipped"]
    return f'tests="{len(outcomes)}" failures="{failures}" errors="{errors}" skipped="{skipped}"'


def _text(text: str) -> str:
    return escape(inert(text), quote=False)


@lru_cache(4096)
def _attribute(text: str) -> str:
    return escape(inert(text)).replace("\n", "&#10;")
