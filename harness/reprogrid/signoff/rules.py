"""Pure functions from a pair's evidence to what it shows, and to what is still to be run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from reprogrid.execution.recording import clock
from reprogrid.ledger.comparison import Comparison
from reprogrid.ledger.record import Record
from reprogrid.scenario.cell import Cell
from reprogrid.signoff.evidence import (
    PairEvidence,
    Records,
    Setting,
    attempts,
    failures,
    output_digests,
    sound_attempts,
)
from reprogrid.signoff.result import NO_GO, Outcome
from reprogrid.verdict.behaviour import PartResult
from reprogrid.verdict.flaky import SIGNIFICANCE, chance_of
from reprogrid.verdict.matching import new_symptoms
from reprogrid.verdict.verdicts import FAILED
from reprogrid.workloads.registry import kind_of

# A failure that the baseline shows only sometimes excuses the candidate's after so many attempts each.
FLAKY_ATTEMPTS = 10
_LOADING = ("compile", "load")

_UNCOMPARED = "the candidate's outputs were compared with nothing ({}). Give 'expected' in the scenario"
_UNDESCRIBED = (
    "both builds fail, in a way that no scenario describes, so nothing was tested. "
    "Repair the model, script or scenario, or describe the failure in a scenario"
)
_UNSETTLED = "each build needs {} attempts to tell chance from a change: {}"


@dataclass(frozen=True)
class Ruling:
    outcome: Outcome
    candidate: Records
    baseline: Records
    detail: str = ""
    setting: Setting | None = None
    comparison: Comparison | None = None
    part: PartResult | None = None
    doubt: str = ""  # what would rule out a go if this were waived


def rule(evidence: PairEvidence) -> list[Ruling]:
    """One ruling for each setting that has something to say. There is always at least one."""
    rulings = list(_unusable(evidence))
    measured, repeat = evidence.measured(), evidence.pair.candidate.row.repeat
    for setting, (candidate, baseline) in measured.items():
        if candidate and baseline:
            outcome, detail = _outcome(evidence, candidate, baseline)
            if outcome in NO_GO or min(_support(candidate, baseline)) >= repeat:
                rulings.append(Ruling(outcome, candidate, baseline, detail, setting))
    for model in evidence.required_models():
        if not any(each.setting and evidence.is_required(each.setting, model) for each in rulings):
            rulings.append(_gap(evidence, model))
    for setting, (candidate, baseline) in measured.items():
        unsaid = set(failures(candidate)) - {way for each in rulings for way in failures(each.candidate)}
        if unsaid and min(attempts(candidate), attempts(baseline)) < repeat:
            detail = "the candidate failed in a setting where the baseline has not been measured in full"
            rulings.append(Ruling("not-measured", candidate, baseline, detail, setting))
        elif unsaid and (doubt := _unsettled(candidate, baseline)):
            rulings.append(Ruling("not-measured", candidate, baseline, doubt, setting))
    return rulings


def _outcome(evidence: PairEvidence, candidate: Records, baseline: Records) -> tuple[Outcome, str]:
    row = evidence.pair.candidate.row
    seen = [[each for record in side for each in record.observations] for side in (candidate, baseline)]
    always_exits = all(seen) and all(
        it.verdict == "different" and it.exit_code for side in seen for it in side
    )
    # Some tests of a suite may always fail. Their results are compared one by one, and decide.
    if always_exits and row.is_regression_test and row.command:
        return "still-failing", ""
    return _unloadable(evidence, candidate, baseline) or compare(candidate, baseline)


def _unloadable(evidence: PairEvidence, candidate: Records, baseline: Records) -> tuple[Outcome, str] | None:
    """Where the baseline cannot load a model, no error of the candidate is worse. A new crash or hang is."""
    row = evidence.pair.candidate.row
    seen = [[each for record in side for each in record.observations] for side in (candidate, baseline)]
    if not (row.is_regression_test and kind_of(row).is_probed and all(seen)):
        return None
    now, before = ({symptom.kind for each in side for symptom in each.symptoms} for side in seen)
    if any(each.verdict != "different" for side in seen for each in side) or now - before - {"exception"}:
        return None
    loads, loaded = (any(each.phase not in _LOADING for each in side) for side in seen)
    if loaded or (loads and now != {"exception"}):
        return None
    return ("not-measured", _UNDESCRIBED) if loads else ("not-compared", "neither build can load it")


def compare(candidate: Records, baseline: Records) -> tuple[Outcome, str]:
    """Two builds' measurements in one setting."""
    now, before = failures(candidate), failures(baseline)
    tries, tries_before = attempts(candidate), attempts(baseline)
    worse: Outcome = "regression" if before.total() < tries_before else "changed"
    if set(now) - set(before):
        return worse, "the candidate fails in a way that the baseline does not" if before else ""
    if any(_is_more_frequent(now[way], tries, before[way], tries_before) for way in now):
        return worse, "the baseline sometimes fails in this way, but the candidate does so far more often"
    if doubt := _unsettled(candidate, baseline):
        return "not-measured", doubt
    if further := _further(candidate, baseline):
        return "changed", f"the candidate also shows {further}"
    if sum(times for (verdict, _), times in now.items() if verdict == "different") >= tries:
        return "not-measured", _UNDESCRIBED
    if not before:
        return "passing", ""
    if now:
        return "still-failing" if now.total() >= tries and worse == "changed" else "flaky", ""
    if worse == "changed" or _is_more_frequent(before.total(), tries_before, 0, tries):
        return "fixed", ""
    return "flaky", "the candidate did not fail, but it had too few attempts to call that a fix"


def missing(evidence: PairEvidence) -> Iterator[Cell]:
    """The cells whose running could complete the pair."""
    pair, measured = evidence.pair, evidence.measured()
    cells, repeat = (pair.candidate, pair.baseline), pair.candidate.row.repeat
    for model in evidence.required_models():
        here = [sides for setting, sides in measured.items() if evidence.is_required(setting, model)]
        # A regression test that only the candidate can run needs a computed reference after all.
        is_alone = any(
            now and now[-1].uncompared and before and not output_digests(before) for now, before in here
        )
        paired = any(min(_support(*sides)) >= repeat for sides in here)
        lacking = [not any(_support(*sides)[side] >= repeat for sides in here) for side in (0, 1)]
        unsettled = [
            sides
            for sides in here
            if all(sides)
            and not _unloadable(evidence, *sides)
            and compare(*sides)[0] not in NO_GO
            and _unsettled(*sides)
        ]
        # Records that different screenings left may add up to a no-go, which fresh processes must confirm.
        is_unconfirmed = any(
            any(each.is_screened for side in sides for each in side)
            and _outcome(evidence, *sides)[0] in NO_GO
            for sides in here
            if all(sides)
        )
        for side, records in enumerate((evidence.candidate, evidence.baseline)):
            cell = replace(
                cells[side],
                device_model=model or _one_model(evidence),
                fresh_stacks=True,
                follows=runs_elsewhere(records),
                has_baseline=bool(side) or not is_alone,
            )
            if any(len(sound_attempts(sides[side])) < FLAKY_ATTEMPTS for sides in unsettled):
                yield replace(cell, row=replace(cell.row, repeat=max(repeat, FLAKY_ATTEMPTS)))
            # A release without a digest, such as an image's tag, may be another build than last time.
            elif lacking[side] or is_unconfirmed or not (paired or any(lacking)) or not cell.release.digest:
                yield cell


def runs_elsewhere(records: Records) -> tuple[str, ...]:
    return tuple(sorted({each.run for each in records if each.clock != clock()}))


def is_unfit(record: Record) -> bool:
    """Whether an error is the build's own doing: it cannot be installed, imported or smoke-tested."""
    return record.verdict == "error" and record.error_cause in ("install", "start")


def _support(candidate: Records, baseline: Records) -> tuple[int, int]:
    """How many attempts of each build can support a go."""
    has_baseline = bool(output_digests(baseline))  # comparison.py then sees to the outputs
    compared = [
        each for each in candidate if not each.uncompared or (has_baseline and output_digests([each]))
    ]
    return len(sound_attempts(compared)), len(sound_attempts(baseline))


def _unusable(evidence: PairEvidence) -> Iterator[Ruling]:
    for runner in dict.fromkeys(map(evidence.runner, evidence.candidate)):
        candidate, baseline = (
            [each for each in records if evidence.runner(each) == runner and each.verdict != "blocked"]
            for records in (evidence.candidate, evidence.baseline)
        )
        # An install that has worked since was the index's fault, as is a failure that both builds had.
        for_good = not any(map(is_unfit, baseline))
        unfit = [
            record
            for record in filter(is_unfit, candidate)
            if (for_good and record.error_cause == "start")
            or all(record.is_after(each) for each in candidate if each.measured)
        ]
        if not unfit:
            continue
        setting = Setting(runner, unfit[-1].device_model, None, None)
        refusals = list(filter(is_unfit, baseline))
        started = [each for each in baseline if each.attempts and not is_unfit(each)]
        if working := [each for each in started if all(map(each.is_after, refusals))]:
            yield Ruling("unusable", unfit[-1:], working[-1:], "", setting)
        elif not refusals or runner == evidence.pair.runner:
            detail = (
                "the baseline does not work there either" if refusals else "the baseline has not run there"
            )
            yield Ruling("not-measured", unfit[-1:], baseline[-1:], detail, setting)


def _gap(evidence: PairEvidence, model: str | None) -> Ruling:
    """Why a pair that is needed is not there: each side's newest word, and any failure before it."""
    sides = []
    for records in (evidence.candidate, evidence.baseline):
        here = [each for each in records if evidence.is_required(evidence.setting(each), model)]
        sides.append([each for each in here[:-1] if failures([each])] + here[-1:])
    detail = ""
    if all(side and side[-1].measured for side in sides):
        detail = "the builds have too few attempts on one model of device, driver and image"
        if sides[0][-1].uncompared:
            detail = _UNCOMPARED.format(sides[0][-1].uncompared)
        elif any(not side[-1].has_todays_judge for side in sides):
            detail = "an earlier reprogrid wrote these records, and it missed some failures"
        elif any(each.verdict == "error" for each in evidence.candidate):
            detail = "the candidate also ended in an error, and no pass is known to have come after that"
    return Ruling(
        "not-measured", sides[0], sides[1], detail, Setting(evidence.pair.runner, model, None, None)
    )


def _one_model(evidence: PairEvidence) -> str | None:
    """With several models of device to choose from, both builds must get the same."""
    models: Sequence[str] = evidence.pair.models
    failed_on = [evidence.setting(each).model for each in evidence.candidate if failures([each])]
    return min(models, key=lambda model: model not in failed_on) if len(models) > 1 else None


def _unsettled(candidate: Records, baseline: Records) -> str | None:
    """Why more attempts are needed, if the candidate looks worse after only a few."""
    now, before = failures(candidate), failures(baseline)
    tries, tries_before = attempts(candidate), attempts(baseline)
    if min(tries, tries_before) < FLAKY_ATTEMPTS and any(
        now[way] * tries_before > before[way] * tries for way in now
    ):
        return f"the baseline is flaky, so each build needs {FLAKY_ATTEMPTS} attempts"
    if min(len(sound_attempts(candidate)), len(sound_attempts(baseline))) < FLAKY_ATTEMPTS:
        for _, descriptions in _new_symptoms(candidate, baseline).items():
            return _UNSETTLED.format(FLAKY_ATTEMPTS, f"the candidate shows {descriptions[0]}")
    return None


def _new_symptoms(candidate: Records, baseline: Records) -> dict[str, list[str]]:
    """For each respect, a description of each of the candidate's attempts unlike all the baseline's."""
    known = {each.symptoms for each in sound_attempts(baseline) if each.symptoms}
    shown = Counter(
        each.symptoms for record in candidate for each in record.observations if each.verdict in FAILED
    )
    found: dict[str, list[str]] = {}
    for symptoms, times in shown.items() if known else ():
        for respect, description in new_symptoms(symptoms, known).items():
            found.setdefault(respect, []).extend([description] * times)
    return found


def _further(candidate: Records, baseline: Records) -> str | None:
    """A bug that corrupts memory fails at another place, or by another amount, every time.

    So news counts only where it is more common than among the baseline's own attempts.
    """
    known = Counter(each.symptoms for each in sound_attempts(baseline) if each.symptoms)
    for respect, descriptions in _new_symptoms(candidate, baseline).items():
        odd = sum(
            times == 1 and respect in new_symptoms(each, known.keys() - {each})
            for each, times in known.items()
        )
        if not odd or _is_more_frequent(len(descriptions), failures(candidate).total(), odd, known.total()):
            return descriptions[0]
    return None


def _is_more_frequent(hits: int, tries: int, other_hits: int, other_tries: int) -> bool:
    return chance_of(hits, tries, other_hits, other_tries) < SIGNIFICANCE
