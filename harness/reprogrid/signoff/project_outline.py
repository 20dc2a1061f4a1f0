"""What the sign-off of a project's command says: the decision, the causes and the pins come first."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from reprogrid.signoff.outline import Outline, OutlineEntry, Section, build_facts
from reprogrid.signoff.project_decision import culprit, harm
from reprogrid.signoff.result import NO_GO, ChangedPackage, Finding, PackageCause, Signoff
from reprogrid.signoff.tables import Table
from reprogrid.support import versions
from reprogrid.support.text import count, one_line

_TOTALS = {"passing": "the same", "not-measured": "undecided", "still-failing": "failing on both"}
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
        Section("What was tested", list(_tested(signoff)), is_folded=True),
    ]
    tally = Counter(
        "waived"
        if each.waived
        else "worse"
        if each.outcome in NO_GO
        else _TOTALS.get(each.outcome, each.outcome)
        for each in signoff.findings
        if each.part
    )
    builds = " ".join(filter(None, [signoff.sdk, signoff.candidate.release]))
    totals = f"{one_line(shlex.join(signoff.command), 200)} on {builds} against {signoff.baseline.release}"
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
    lines = [line[:300] for line in side.excerpt.rstrip().splitlines()[-_LOG_LINES:]]
    entry = OutlineEntry(finding.label, [(key, text) for key, text in facts if text], "\n".join(lines))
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
    header = ("part", "baseline", "candidate", "cause", "detail")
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
    used = [number for number in range(len(header)) if any(row[number] for row in rows)]
    return Table([header[number] for number in used], [[row[number] for number in used] for row in rows])


def _logs(worse: Sequence[Finding]) -> Iterator[OutlineEntry]:
    """The end of the candidate's log, where the command as a whole failed."""
    for each in worse:
        if each.candidate.excerpt:
            lines = [line[:300] for line in each.candidate.excerpt.rstrip().splitlines()[-_LOG_LINES:]]
            yield OutlineEntry("The candidate's log", [("log", each.candidate.log or "")], "\n".join(lines))
            return
    if worse and (log := worse[0].candidate.log):
        yield OutlineEntry(f"The candidate's whole output is in {log}")


def _tested(signoff: Signoff) -> Iterator[OutlineEntry]:
    for role, build in (("Candidate", signoff.candidate), ("Baseline", signoff.baseline)):
        name = " ".join(filter(None, [signoff.sdk, build.release]))
        yield OutlineEntry(f"{role}: {name}", list(dict.fromkeys(build_facts(build))))
