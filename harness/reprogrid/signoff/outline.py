"""What a sign-off says and in which order. Each format only dresses this, and escapes all of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reprogrid.signoff.parts import FEW
from reprogrid.signoff.result import Build, Finding, Outcome, Side, Signoff, Tested
from reprogrid.signoff.tables import Plot, Table, plot, screened_table, tables
from reprogrid.support.text import count, one_line
from reprogrid.verdict.verdicts import OutputComparison

COMMAND_KEYS = ("rerun", "triage", "repro", "log")  # their values are for copying, and are never wrapped
_HEADINGS: dict[Outcome, str] = {
    "unusable": "Candidate does not work",
    "regression": "Regressions",
    "changed": "Changed failures",
    "drifted": "Changed outputs",
    "slower": "Slower",
    "more-memory": "More memory",
    "fixed": "Fixes",
    "still-failing": "Still failing",
    "flaky": "Flaky",
}
_LIMITS = (
    "{0.inference_slowdown:g}× the time of an inference, {0.slowdown:g}× any other time, "
    "{0.memory_growth:g}× the memory"
)
_OUTCOMES: dict[Outcome, str] = {
    "changed": "with a changed failure",
    "drifted": "with changed outputs",
    "more-memory": "with more memory",
}
_SHARD = "This is about shard {} alone. To decide on all, gather the shards' results and leave out --shard."
_EXCERPT_LINES = 6
_MOST_REMARKS = 10
_MOST_CAUSES = 10


@dataclass(frozen=True)
class OutlineEntry:
    name: str
    facts: Sequence[tuple[str, str]] = ()
    excerpt: str = ""
    tables: Sequence[Table] = ()
    plot: Plot | None = None
    # Only the page shows these whole. Elsewhere, the first few are named. It then has no facts itself.
    others: "Sequence[OutlineEntry]" = ()

    @property
    def names(self) -> list[str]:
        return [name for each in self.others for name in each.names] if self.others else [self.name]


@dataclass(frozen=True)
class Section:
    heading: str
    entries: Sequence[OutlineEntry] = ()
    table: Table | None = None
    code: str = ""  # for copying
    is_folded: bool = False  # few want to read it, so a terminal has only its heading

    @property
    def is_empty(self) -> bool:
        return not (self.entries or self.code or (self.table and self.table.rows))


@dataclass(frozen=True)
class Outline:
    decision: str
    subject: str
    reasons: Sequence[str]
    totals: str
    sections: Sequence[Section]


def outline(signoff: Signoff) -> Outline:
    standing = [each for each in signoff.findings if not each.waived]

    def entries(outcome: Outcome) -> list[OutlineEntry]:
        return _by_cause([each for each in standing if each.outcome == outcome])

    # A build that does not start says the same in every scenario.
    unusable = {each.candidate.summary: each for each in reversed(standing) if each.outcome == "unusable"}
    passing = [each for each in standing if each.outcome == "passing"]
    unloadable = [each for each in standing if each.outcome == "not-compared"]
    screened = {
        each.label: each.comparison for each in standing if each.comparison and each.comparison.screened
    }
    hashes = dict.fromkeys((each.scenario, str(each.row), each.hash) for each in signoff.findings)
    sections = [
        Section("Not compared", first([_listed(each.cause, each.labels) for each in signoff.omissions])),
        Section(_HEADINGS["unusable"], [_entry(each) for each in unusable.values()]),
        Section("Bad files", [OutlineEntry(problem) for problem in signoff.problems]),
        *(Section(heading, entries(name)) for name, heading in _HEADINGS.items() if name != "unusable"),
        Section("Waived", list(_waived(signoff))),
        Section("Not measured", [*_lacks(standing), *entries("not-measured")]),
        Section(
            "Reported, not measured",
            [
                OutlineEntry(each.label, [("reported", each.reported)])
                for each in signoff.findings
                if each.reported
            ],
        ),
        Section("Passing on both", first([OutlineEntry(each.label) for each in passing])),
        Section("Side by side", first(list(_side_by_side(signoff)), 2 * FEW)),
        Section("Notes", first([OutlineEntry(note) for note in signoff.notes])),
        Section("What was tested", what_was_tested(signoff)),
        Section(f"Why they do not load ({len(unloadable)})", _refusals(unloadable), is_folded=True),
        Section(f"Screened ({len(screened)})", table=screened_table(screened), is_folded=True),
        Section("Hashes", table=Table(("scenario", "row", "hash"), list(hashes)), is_folded=True),
    ]
    tally = Counter("waived" if each.waived else _outcome(each) for each in signoff.findings)
    parts = [count(n, name) if name == "regression" else f"{n} {name}" for name, n in sorted(tally.items())]
    # A pair that got worse in several ways has a finding for each.
    compared = {(each.label, each.comparison.run) for each in signoff.findings if each.comparison}
    pairs = len(compared) + sum(each.comparison is None for each in signoff.findings)
    waived = [f"Waived: {', '.join(signoff.waivers)}."] if signoff.waivers else []
    return Outline(
        decision=signoff.decision.upper(),
        subject=f"{signoff.sdk} {signoff.candidate.release} against {signoff.baseline.release}",
        reasons=[
            *[_SHARD.format(signoff.shard)] * bool(signoff.shard),
            *signoff.reasons,
            *_reported(signoff.findings),
            *waived,
        ],
        totals=f"{count(pairs, 'check')}{': ' if parts else ''}{', '.join(parts)}.",
        sections=[section for section in sections if not section.is_empty],
    )


def _by_cause(findings: Sequence[Finding]) -> list[OutlineEntry]:
    """The commonest cause first."""
    groups = defaultdict(list)
    for each in findings:
        sides = [(side.verdict, side.signatures) for side in (each.baseline, each.candidate)]
        groups[each.phase, each.kind, *sides].append(_entry(each))
    ordered = sorted(groups.values(), key=len, reverse=True)
    shown = [each for group in ordered[:_MOST_CAUSES] for each in first(group, FEW, "of the same kind")]
    return shown + first([each for group in ordered[_MOST_CAUSES:] for each in group], 0, "of other kinds")


def first(entries: list[OutlineEntry], most: int = _MOST_CAUSES, which: str = "") -> list[OutlineEntry]:
    if len(entries) <= most + 1:
        return entries
    return [
        *entries[:most],
        OutlineEntry(f"{len(entries) - most} more {which}".rstrip(), others=entries[most:]),
    ]


def _listed(cause: str, labels: Sequence[str]) -> OutlineEntry:
    return OutlineEntry(cause, others=[OutlineEntry(each) for each in labels])


def _refusals(findings: Sequence[Finding]) -> list[OutlineEntry]:
    groups = defaultdict(list)
    for each in findings:
        groups["; ".join(each.candidate.signatures)].append(_entry(each))
    ordered = sorted(groups.items(), key=lambda each: len(each[1]), reverse=True)
    return [OutlineEntry(cause, others=entries) for cause, entries in ordered]


def _outcome(finding: Finding) -> str:
    return _OUTCOMES.get(finding.outcome) or finding.outcome.replace("-", " ")


def _entry(finding: Finding) -> OutlineEntry:
    shown = finding.baseline if finding.outcome == "fixed" else finding.candidate
    before, now = (_side(each, finding) for each in (finding.baseline, finding.candidate))
    # Where the builds' own runs passed, the comparison says it all.
    sides = [("both", now)] if before == now else [("baseline", before), ("candidate", now)]
    is_compared = finding.comparison and finding.baseline.verdict == finding.candidate.verdict == "pass"
    facts = [
        ("would be", _outcome(finding) if finding.waived else ""),
        ("about", finding.title + (f" ({finding.source})" if finding.source else "")),
        *([] if is_compared else sides),
        ("part", finding.part),
        ("before", finding.before),
        ("after", finding.after),
        ("why", finding.detail),
        ("log", shown.log),
        ("repro", finding.repro),
        ("triage", finding.triage),
        ("rerun", finding.rerun),
    ]
    excerpt = "" if finding.outcome in ("fixed", "still-failing") else log_end(shown, _EXCERPT_LINES)
    return OutlineEntry(finding.label, [(key, text) for key, text in facts if text], excerpt)


def _side_by_side(signoff: Signoff) -> Iterator[OutlineEntry]:
    builds = f"{signoff.sdk} {signoff.candidate.release} with {signoff.baseline.release}"
    limits = signoff.thresholds
    findings = sorted(signoff.findings, key=lambda each: each.outcome == "passing")
    shown = {
        (each.label, each.comparison.run): each.comparison
        for each in findings
        if each.comparison and not each.comparison.screened
    }
    for (label, run), compared in shown.items():
        facts = [("compared", f"{builds}, in run {run}"), ("inputs", compared.inputs)]
        by_rule = defaultdict(list)
        for output in compared.outputs:
            by_rule[output.rule].append(output.name)
        facts += [
            ("rule", rule if len(by_rule) == 1 else one_line(f"{rule}, for {', '.join(names)}"))
            for rule, names in by_rule.items()
        ]
        if compared.figures:
            facts.append(("limits", _LIMITS.format(limits)))
        facts += [("output", text) for each in compared.outputs if (text := _about(each))][:_MOST_REMARKS]
        if shown_tables := tables(compared):
            yield OutlineEntry(label, facts, tables=shown_tables, plot=plot(compared))


def _about(output: OutputComparison) -> str:
    parts = [output.detail]
    if output.top_k_agreement is not None:
        parts.append(f"the top values agree in {output.top_k_agreement:.1%} of the rows")
    if output.baseline_error is not None and output.candidate_error is not None:
        errors = f"baseline {output.baseline_error:.2g}, candidate {output.candidate_error:.2g}"
        parts.append(f"relative error against the reference ({output.reference}): {errors}")
    text = "; ".join(filter(None, parts))
    return text and (text if text.startswith(output.name) else f"{output.name}: {text}")


def _side(side: Side, finding: Finding) -> str:
    if side.verdict is None:
        return "not run"
    if side.verdict == "blocked":
        return "blocked: " + "; ".join(sorted(_cause(line) for line in side.summary.splitlines()))
    said = f": {one_line(side.summary, 1200)}" if side.summary else ""
    if side.failed:
        is_other = side.verdict == "different" and not finding.is_regression_test
        manner = ", with another failure than the scenario describes" if is_other else ""
        others = f" (signatures: {'; '.join(side.signatures)})" if len(side.signatures) > 1 else ""
        return f"failed in {side.failed} of {count(side.attempts, 'attempt')}{manner}{said}{others}"
    return (f"passed in {count(side.attempts, 'attempt')}" if side.verdict == "pass" else side.verdict) + said


def _cause(reason: str) -> str:
    return reason.partition(". ")[0]


def _lacks(findings: Sequence[Finding]) -> list[OutlineEntry]:
    """Each remedy once, however many pairs wait for it."""
    sides = [
        side for each in findings for side in (each.baseline, each.candidate) if side.verdict == "blocked"
    ]
    reasons = dict.fromkeys(line for side in sides for line in side.summary.splitlines())
    return (
        [OutlineEntry("What would unblock them", [("missing", each) for each in reasons])] if reasons else []
    )


def _reported(findings: Sequence[Finding]) -> Iterator[str]:
    for change in ("broken", "fixed"):
        names = [each.scenario for each in findings if (each.reported or "").startswith(f"reported {change}")]
        if names:
            yield one_line(f"Reported {change}, not measured: {', '.join(dict.fromkeys(names))}.")


def _waived(signoff: Signoff) -> Iterator[OutlineEntry]:
    for name in signoff.waivers:
        excused = [_entry(each) for each in signoff.findings if each.scenario == name and each.waived]
        yield from excused or [
            OutlineEntry(name, [("unused", "nothing in it needs a waiver, or may have one")])
        ]


def what_was_tested(signoff: Signoff) -> list[OutlineEntry]:
    return [
        OutlineEntry(f"{role}: {full_name(signoff, build)}", list(dict.fromkeys(_build_facts(build))))
        for role, build in (("Candidate", signoff.candidate), ("Baseline", signoff.baseline))
    ]


def full_name(signoff: Signoff, build: Build) -> str:
    return " ".join(filter(None, [signoff.sdk, build.release]))


def log_end(side: Side, lines: int) -> str:
    return "\n".join(line[:300] for line in side.excerpt.rstrip().splitlines()[-lines:])


def _build_facts(build: Build) -> Iterator[tuple[str, str]]:
    if build.wheel:
        yield from [("wheel", build.wheel), ("sha256", build.sha256 or "")]
    for tested in build.tested:
        if tested.build and not build.wheel:
            yield "build", tested.build
        yield "ran on", _place(tested)
        if installed := tested.environment:
            if installed.image_id:
                yield "image", installed.image_id
            packages = [f"{name}=={version}" for name, version in sorted(installed.packages.items())]
            python = [f"Python {installed.python}"] if installed.python else []
            if python or packages:
                yield "packages", ", ".join(python + packages)
    if not build.tested:
        yield "ran on", "nothing"


def _place(tested: Tested) -> str:
    parts = [f"host {tested.host}", f"{tested.runner} runner"]
    if device := tested.hardware:
        parts += [f"{device.model} ({device.id})", *([f"driver {device.driver}"] if device.driver else [])]
    return ", ".join(parts)
