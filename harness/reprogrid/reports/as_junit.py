"""The report as JUnit XML. A test passes only if its cell ran, was right, and is not stale."""

from collections.abc import Iterator

from reprogrid.reports.cell_status import Entry
from reprogrid.reports.changes import Span, reservation
from reprogrid.reports.grid import rerun_command, variant
from reprogrid.reports.junit import Case, Tag, case, document
from reprogrid.reports.report import LedgerReport, Strip, unmeasured_expectation, warnings
from reprogrid.verdict.verdicts import FAILED


def render(report: LedgerReport) -> Iterator[bytes]:
    suites = [(it.sdk, [each for strip in it.strips for each in _cases(strip)]) for it in report.sheets]
    if report.damaged:
        # The lost line may have been the one failure.
        suites.append(("ledger", [case("ledger", "readable", "error", "damaged", next(warnings(report)))]))
    return map(str.encode, document(suites))


def _cases(strip: Strip) -> Iterator[Case]:
    line, starts = variant(strip.entries[0].record), {span.first_bad: span for span in strip.regressions}
    for entry in strip.entries:
        record, tag = entry.record, _tag(entry)
        regression = None if entry.stale else starts.get(record.release)
        yield case(
            group=f"{record.sdk}.{record.scenario}",
            name=f"{record.release} ({line})",
            seconds=sum(attempt.seconds for attempt in record.observations),
            tag=tag,
            kind="stale" if entry.stale else entry.surprise or record.verdict,
            message=_message(entry) + (_since(regression) if regression else ""),
            evidence=_evidence(entry) if tag in ("failure", "error") else "",
            output="\n".join(entry.notes),
        )


def _tag(entry: Entry) -> Tag | None:
    """Fails where `reprogrid run` exits with 1. Any other failure of the SDK is skipped, like an xfail."""
    if entry.surprise:
        return "failure"
    if entry.stale or entry.record.verdict not in ("pass", "error"):
        return "skipped"
    return "error" if entry.record.verdict == "error" else None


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
    if attempt := record.deciding:
        parts += [attempt.excerpt, attempt.python_stack, attempt.native_stack]
    return "\n\n".join(filter(None, parts))
