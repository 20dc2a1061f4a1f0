"""A sign-off as JUnit XML: one test for the decision, and one for each finding."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from reprogrid.signoff.result import NO_GO, Finding, Signoff
from reprogrid.support.text import inert, one_line


def as_junit(signoff: Signoff) -> str:
    suite = Element("testsuite", name="signoff", timestamp=signoff.time.partition("+")[0])
    # Without it, a sign-off that compared nothing would show as green.
    decision = SubElement(suite, "testcase", classname="signoff", name="decision")
    if signoff.exit_status:
        said = "\n".join([*signoff.reasons, *signoff.problems, *(f"Pin {each}" for each in signoff.pins)])
        _add(decision, "failure" if signoff.decision == "no-go" else "error", signoff.decision, said)
    SubElement(decision, "system-out").text = inert("\n".join([*signoff.not_compared, *signoff.notes]))
    for finding in signoff.findings:
        group = finding.scenario if not signoff.command else finding.kind or "build"
        name = finding.part or finding.label
        case = SubElement(suite, "testcase", classname=inert(f"signoff.{group}"), name=inert(name))
        if tag := _tag(finding):
            causes = [each.package for each in signoff.causes if finding.part in each.parts]
            _add(case, tag, "waived" if finding.waived else finding.outcome, _evidence(finding, causes))
    seen = Counter(child.tag for case in suite for child in case)
    counts = {
        "tests": len(suite),
        "failures": seen["failure"],
        "errors": seen["error"],
        "skipped": seen["skipped"],
    }
    suites = Element("testsuites", name="reprogrid")
    suites.append(suite)
    for element in (suites, suite):
        element.attrib |= {name: str(number) for name, number in counts.items()}
    indent(suites)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(suites, encoding="unicode")


def _tag(finding: Finding) -> str | None:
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


def _add(case: Element, tag: str, kind: str, text: str) -> None:
    SubElement(case, tag, type=kind, message=inert(one_line(text))).text = inert(text)
