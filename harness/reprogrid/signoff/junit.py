"""A sign-off as JUnit XML: one test for the decision, and one for each finding."""

from msgspec.structs import replace

from reprogrid.reports.junit import Case, Tag, document
from reprogrid.signoff.result import NO_GO, Finding, Signoff
from reprogrid.support.text import one_line


def as_junit(signoff: Signoff) -> str:
    # Without it, a sign-off that compared nothing would show as green.
    cases = [
        Case(group="signoff", name="decision", output="\n".join([*signoff.not_compared, *signoff.notes]))
    ]
    if signoff.exit_status:
        said = "\n".join([*signoff.reasons, *signoff.problems, *(f"Pin {each}" for each in signoff.pins)])
        cases[0] = _ended(
            cases[0], "failure" if signoff.decision == "no-go" else "error", signoff.decision, said
        )
    for finding in signoff.findings:
        group = finding.scenario if not signoff.command else finding.kind or "build"
        case = Case(group=f"signoff.{group}", name=finding.part or finding.label)
        if tag := _tag(finding):
            causes = [each.package for each in signoff.causes if finding.part in each.parts]
            case = _ended(
                case, tag, "waived" if finding.waived else finding.outcome, _evidence(finding, causes)
            )
        cases.append(case)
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


def _ended(case: Case, tag: Tag, kind: str, text: str) -> Case:
    return replace(case, tag=tag, kind=kind, message=one_line(text), evidence=text)
