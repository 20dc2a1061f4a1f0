"""A sign-off as JUnit XML: one test for the decision, and one for each finding."""

from reprogrid.reports.junit import Tag, case, document
from reprogrid.signoff.result import NO_GO, Finding, Signoff
from reprogrid.support.text import one_line


def as_junit(signoff: Signoff) -> str:
    # Without it, a sign-off that compared nothing would show as green.
    tag: Tag | None = "failure" if signoff.decision == "no-go" else "error" if signoff.exit_status else None
    said = "\n".join([*signoff.reasons, *signoff.problems, *(f"Pin {each}" for each in signoff.pins)])
    notes = "\n".join([*signoff.not_compared, *signoff.notes])
    cases = [case("signoff", "decision", tag, signoff.decision, one_line(said), said, notes)]
    for finding in signoff.findings:
        group = finding.scenario if not signoff.command else finding.kind or "build"
        name, kind = finding.part or finding.label, "waived" if finding.waived else finding.outcome
        said = _evidence(finding, [each.package for each in signoff.causes if finding.part in each.parts])
        cases.append(case(f"signoff.{group}", name, _tag(finding), kind, one_line(said), said))
    return "".join(document([("signoff", cases)], signoff.time.partition("+")[0])).rstrip()


def _tag(finding: Finding) -> Tag | None:
    if finding.waived or finding.outcome in ("still-failing", "flaky", "not-compared"):
        return "skipped"
    return "failure" if finding.outcome in NO_GO else "error" if finding.outcome == "not-measured" else None


def _evidence(finding: Finding, causes: list[str]) -> str:
    lines = [
        (finding.before or finding.after)
        and f"{finding.before or 'nothing'} -> {finding.after or 'nothing'}",
        causes and f"Caused by {' and '.join(causes)}",
        finding.detail,
        finding.candidate.summary,
        finding.candidate.excerpt,
        finding.triage,
    ]
    return "\n".join(each for each in lines if isinstance(each, str) and each) or finding.outcome
