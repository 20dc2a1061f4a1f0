"""What the sign-off of a project's command says: the decision, the causes and the pins come first."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from reprogrid.reports.markup import used_columns
from reprogrid.signoff.outline import Outline, OutlineEntry, Section, full_name, log_end, what_was_tested
from reprogrid.signoff.project_decision import culprit, harm
from reprogrid.signoff.result import NO_GO, ChangedPackage, Finding, PackageCause, Signoff
from reprogrid.signoff.tables import Table
from reprogrid.support import versions
from reprogrid.support.text import count, one_line

_TOTALS = {"passing": "the same", "not-measured": "undecided", "still-failing": "failing on both"}
_TOTALS |= dict.fromkeys(NO_GO, "worse")
_LOG_LINES = 25


def project_outline(signoff: Signoff) -> Outline:
    standing = [each for each in signoff.findings if not each.waived]
    parts = [each for each in standing if each.part]

    def of(*outcomes: str) -> list[Finding]:
        return [each for each in parts if each.outcome in outcomes]

    same = Table(("part", "both"), [(each.label, one_line(each.after, 100)) for each in of("passing")])
    waived = [each for each in signoff.findings if each.waived]
    unused = [name for name in signoff.waivers if all(each.part != name for each in waived)]
    sections = [
        *(_unrunnable(each) for each in standing if not each.part),
        Section("Causes", table=_causes(signoff)),
        _pins(signoff),
        Section("Changed packages", table=_changes(signoff)),
        Section("What got worse", list(_logs(of(*NO_GO))), _parts(of(*NO_GO), signoff.causes)),
        Section("Undecided", table=_parts(of("not-measured"))),
        Section("Waived", [OutlineEntry(f"{name} needs no waiver.") for name in unused], _parts(waived)),
        Section("Fixed", table=_parts(of("fixed"))),
        Section("Failing on both, or flaky", table=_parts(of("still-failing", "flaky"))),
        Section("Not compared", [OutlineEntry(one_line(each, 1500)) for each in signoff.not_compared]),
        Section("Notes", [OutlineEntry(one_line(each, 1500)) for each in signoff.notes]),
        Section(f"The same on both ({len(same.rows)})", table=same, is_folded=True),
        Section("What was tested", what_was_tested(signoff), is_folded=True),
    ]
    tally = Counter(
        "waived" if it.waived else _TOTALS.get(it.outcome, it.outcome) for it in signoff.findings if it.part
    )
    builds = f"{full_name(signoff, signoff.candidate)} against {signoff.baseline.release}"
    totals = f"{one_line(shlex.join(signoff.command), 200)} on {builds}"
    if tally:
        totals += f". {count(tally.total(), 'part')}: " + ", ".join(
            f"{n} {name}" for name, n in tally.most_common()
        )
    return Outline(
        decision=signoff.decision.upper(),
        subject=one_line(signoff.reasons[0].removesuffix("."), 600),
        reasons=[one_line(each[:1].upper() + each[1:], 1500) for each in signoff.reasons[1:]],
        totals=f"{totals}.",
        sections=[section for section in sections if not section.is_empty],
    )


def _unrunnable(finding: Finding) -> Section:
    role, side = (
        ("baseline", finding.baseline) if finding.baseline.summary else ("candidate", finding.candidate)
    )
    facts = [("why", one_line(side.summary, 1500)), ("log", side.log or "")]
    entry = OutlineEntry(
        finding.label, [(key, text) for key, text in facts if text], log_end(side, _LOG_LINES)
    )
    return Section(f"The {role} does not run", [entry])


def _causes(signoff: Signoff) -> Table:
    rows = []
    for cause in signoff.causes:
        parts = set(cause.parts)
        done = harm([each for each in signoff.findings if each.part in parts and not each.waived])
        effect = ". ".join(filter(None, [done, one_line(cause.detail, 600)]))
        rows.append((cause.package, cause.last_good or "absent", cause.first_bad or "absent", effect))
    return Table(("package", "last good", "first bad", "effect"), rows)


def _pins(signoff: Signoff) -> Section:
    said = OutlineEntry("The candidate was run again with these, and nothing was worse.")
    return Section("Pins that make it go", [said] * bool(signoff.pins), code="\n".join(signoff.pins))


def _changes(signoff: Signoff) -> Table:
    culprits = {each.package for each in signoff.causes}
    changes = sorted(
        signoff.changes, key=lambda each: (each.package not in culprits, not each.loaded, each.package)
    )
    uses = {True: "loaded", False: "never loaded", None: ""}
    rows = [
        (
            each.package,
            each.baseline or "",
            each.candidate or "",
            _direction(each),
            "cause" if each.package in culprits else uses[each.loaded],
        )
        for each in changes
    ]
    marked = frozenset(number for number, each in enumerate(changes) if each.package in culprits)
    return Table(("package", "baseline", "candidate", "change", "in this run"), rows, marked)


def _direction(change: ChangedPackage) -> str:
    old, new = change.baseline, change.candidate
    if old is None or new is None:
        return "added" if old is None else "removed"
    if not (versions.is_version(old) and versions.is_version(new)) or old == new:
        return "another build"
    return "upgrade" if versions.sort_key(new) > versions.sort_key(old) else "downgrade"


def _parts(findings: Sequence[Finding], causes: Sequence[PackageCause] = ()) -> Table:
    culprits: dict[str | None, list[str]] = {}
    for cause in causes:
        for part in cause.parts:
            culprits.setdefault(part, []).append(culprit(cause))
    rows = [
        (
            one_line(each.label, 400),
            one_line(each.before, 200),
            one_line(each.after, 200),
            ", ".join(culprits.get(each.part, ())),
            one_line(each.detail, 300),
        )
        for each in findings
    ]
    header, *used = used_columns(("part", "baseline", "candidate", "cause", "detail"), rows)
    return Table(header, used)


def _logs(worse: Sequence[Finding]) -> Iterator[OutlineEntry]:
    """The end of the candidate's log, where the command as a whole failed."""
    if side := next((each.candidate for each in worse if each.candidate.excerpt), None):
        yield OutlineEntry("The candidate's log", [("log", side.log or "")], log_end(side, _LOG_LINES))
    elif worse and (log := worse[0].candidate.log):
        yield OutlineEntry(f"The candidate's whole output is in {log}")
