"""Pure functions from two builds' runs side by side to what they mean for a pair."""

from collections.abc import Iterator
from dataclasses import replace

from reprogrid.execution.timing import describe, undecided_measures
from reprogrid.ledger.comparison import Comparison, Measure
from reprogrid.signoff.evidence import PairEvidence, output_digests
from reprogrid.signoff.parts import outcome_of
from reprogrid.signoff.result import NO_GO, Outcome, Thresholds
from reprogrid.signoff.rules import Ruling, rule
from reprogrid.verdict.speed import MEMORIES, Assessment
from reprogrid.verdict.verdicts import FAILED
from reprogrid.workloads.registry import kind_of

_SUBJECTS = {
    "memory": "at its peak it",
    "gpu-memory": "on the GPU, at its peak it",
    "run": "the script",
    "first-load": "the first load",
    "first-inference": "the first inference",
    "warm-inference": "with its data in the cache, an inference",
    "leak": "it",
}
_NOT_RUN = "the two builds have not run side by side. Run the sign-off where both can run"


def final_rulings(evidence: PairEvidence, thresholds: Thresholds) -> list[Ruling]:
    return [final for each in rule(evidence) for final in _with_comparisons(each, evidence, thresholds)]


def is_wanted(ruling: Ruling, evidence: PairEvidence) -> bool:
    """A regression test is always timed. Any other pair is compared unless its records leave no question."""
    if ruling.outcome in (*NO_GO, "not-measured"):
        return _may_be_its_tests(ruling, evidence)
    now, before = output_digests(ruling.candidate), output_digests(ruling.baseline)
    if evidence.pair.candidate.row.is_regression_test:
        has_parts = ruling.outcome == "passing" or bool(evidence.pair.candidate.row.command)
        return has_parts or bool(now and before and _is_uncompared(ruling))
    may_differ = now != before or len(now) > 1
    return may_differ and (ruling.outcome == "passing" or bool(now and before and _is_uncompared(ruling)))


def is_lacking(ruling: Ruling, evidence: PairEvidence, thresholds: Thresholds) -> bool:
    """Whether running the builds side by side could settle the pair."""
    if not is_wanted(ruling, evidence):
        return False
    # A release without a digest may be another build than last time.
    if not (evidence.pair.candidate.release.digest and evidence.pair.baseline.release.digest):
        return True
    settled = _with_comparisons(ruling, evidence, thresholds)[0]
    if settled.comparison and any(each.result == "no-numbers" for each in settled.comparison.outputs):
        return False  # the same inputs would leave the same gap
    return settled.outcome == "not-measured" or settled.comparison is None or bool(settled.doubt)


def _with_comparisons(ruling: Ruling, evidence: PairEvidence, thresholds: Thresholds) -> list[Ruling]:
    """No comparison erases what another found, wherever that was."""
    if ruling.outcome in NO_GO:
        return _by_its_tests(ruling, evidence, thresholds)
    against: dict[tuple[Outcome, str | None], Ruling] = {}
    for each in evidence.comparisons:
        against |= {
            (found.outcome, found.part.part if found.part else None): found
            for found in _against(each, ruling, thresholds)
        }
    if against or not is_wanted(ruling, evidence):
        ran = [each for each in evidence.comparisons if against and each.candidate.verdict == "pass"]
        doubts = [_doubt(each, thresholds) for each in ran]
        doubt = doubts[-1] if doubts and all(doubts) else ""
        return [replace(each, doubt=doubt) for each in against.values()] or [ruling]
    model = ruling.setting.model if ruling.setting and evidence.pair.candidate.row.need.each else None
    here = [
        each
        for each in evidence.comparisons
        if (setting := evidence.setting(each.candidate)) == ruling.setting
        or evidence.is_required(setting, model)
    ]
    row = evidence.pair.candidate.row
    if row.is_regression_test and not kind_of(row).is_probed:
        # One that looked at the saved arrays alone cannot vouch for the rest.
        here = [each for each in here if each.parts is not None or _doubt(each, thresholds)]
    for each in reversed(here):
        if not _doubt(each, thresholds):
            return [_clear(ruling, each)]
    if here:
        return [
            replace(ruling, outcome="not-measured", detail=_doubt(here[-1], thresholds), comparison=here[-1])
        ]
    is_needed = row.is_regression_test or _is_uncompared(ruling) or kind_of(row).checks_itself
    return [replace(ruling, outcome="not-measured", detail=_NOT_RUN) if is_needed else ruling]


def _may_be_its_tests(ruling: Ruling, evidence: PairEvidence) -> bool:
    """A suite's exit status is the same whichever test fails, so a waiver for it would cover them all."""
    row, seen = evidence.pair.candidate.row, [it for each in ruling.candidate for it in each.observations]
    exits = all(each.verdict == "different" and each.exit_code for each in seen)
    return bool(ruling.outcome == "regression" and row.is_regression_test and row.command and seen and exits)


def _by_its_tests(ruling: Ruling, evidence: PairEvidence, thresholds: Thresholds) -> list[Ruling]:
    if not (_may_be_its_tests(ruling, evidence) and evidence.comparisons):
        return [ruling]
    found = {it.part: it for each in evidence.comparisons for it in _against(each, ruling, thresholds)}
    if any(part and part.kind == "test" for part in found):
        return list({part and part.part: its for part, its in found.items()}.values())
    return [replace(ruling, comparison=evidence.comparisons[-1])]


def worse(
    comparison: Comparison, outcome: Outcome, thresholds: Thresholds
) -> list[tuple[Measure, Assessment]]:
    """The figures behind `slower` or `more-memory`, each with its ratio."""
    found = [(each, each.assessed(thresholds.of(each))) for each in comparison.measures]
    return [
        (each, assessment)
        for each, assessment in found
        if assessment.change == "worse" and outcome == ("more-memory" if each.phase in MEMORIES else "slower")
    ]


def _against(comparison: Comparison, ruling: Ruling, thresholds: Thresholds) -> Iterator[Ruling]:
    ruling = replace(ruling, comparison=comparison)
    now, before = comparison.candidate, comparison.baseline
    if (
        now.verdict in FAILED
        and before.verdict == "pass"
        and all(r.verdict == "pass" for r in ruling.baseline)
    ):
        detail = "the candidate failed while the two builds ran side by side"
        yield replace(ruling, outcome="regression", candidate=[*ruling.candidate, now], detail=detail)
    if drifted := [each.detail for each in comparison.outputs if each.result == "drifted"]:
        yield replace(ruling, outcome="drifted", detail="; ".join(drifted[:3] + ["..."] * (len(drifted) > 3)))
    for part in comparison.parts or ():
        if part.is_worse and (how := outcome_of(part)):
            yield replace(ruling, outcome=how, detail=f"{part.part}: {part.detail or part.after}", part=part)
    outcomes: tuple[Outcome, ...] = ("slower", "more-memory")
    for outcome in outcomes:
        if found := worse(comparison, outcome, thresholds):
            texts = [
                f"{_SUBJECTS.get(each.phase, each.phase)} takes {describe(each, n)}" for each, n in found
            ]
            yield replace(ruling, outcome=outcome, detail="; ".join(texts))


def _doubt(comparison: Comparison, thresholds: Thresholds) -> str:
    """Why a comparison that holds nothing against the candidate does not support it either."""
    for role, record in (("baseline", comparison.baseline), ("candidate", comparison.candidate)):
        if record.verdict != "pass":
            who = f"the {role} failed: " if record.measured else ""
            return f"the builds could not be run side by side: {who}{record.summary}"
    if empty := [each for each in comparison.outputs if each.result == "no-numbers"]:
        more = f", nor were {len(empty) - 1} more" * (len(empty) > 1)
        return f"{empty[0].name} was not compared ({empty[0].detail}){more}. Give other inputs"
    if undecided := [each for each in comparison.parts or () if each.outcome == "undecided"]:
        return f"{undecided[0].part}: {undecided[0].detail}"
    phases = {each.phase for each in comparison.measures}
    if comparison.candidate.device == "cuda" and "memory" in phases and "gpu-memory" not in phases:
        return "NVML does not tell this GPU's memory. Have the attempt report its 'device memory'"
    if "inference" in phases and "first-inference" not in phases:
        return "an earlier reprogrid timed it, and missed first calls, later calls and leaks"
    if unclear := [each.phase for each in undecided_measures(comparison.measures, thresholds.of)]:
        which = " or ".join(dict.fromkeys(unclear))
        return f"its figures vary too much to tell whether {which} got worse. Sign off again"
    return ""


def _clear(ruling: Ruling, comparison: Comparison) -> Ruling:
    nearer = [each.detail for each in comparison.outputs if each.result == "nearer"]
    if nearer and ruling.outcome == "passing":
        ruling = replace(ruling, outcome="fixed", detail="; ".join(nearer[:3]))
    return replace(ruling, comparison=comparison)


def _is_uncompared(ruling: Ruling) -> bool:
    return any(each.uncompared for each in ruling.candidate)
