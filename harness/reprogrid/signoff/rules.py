"""Pure functions from a pair's evidence to what it shows, and to what is still to be run."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from reprogrid.execution.smoke import SMOKE_FAILED
from reprogrid.ledger.record import Record
from reprogrid.scenario.cell import Cell
from reprogrid.signoff.evidence import Evidence, Records, Setting, attempts, failures
from reprogrid.signoff.result import NO_GO, Outcome

# A failure that the baseline shows only sometimes excuses the candidate's after so many attempts each.
FLAKY_ATTEMPTS = 10
SIGNIFICANCE = 0.05

_NOT_THE_BUILDS_FAULT = re.compile(
    r"no space left|disk quota|TMPDIR is full|permission denied|read-only file|ended from outside"
    r"|died without a result|no result after",
    re.IGNORECASE,
)
_NETWORK = re.compile(
    r"failed to (?:fetch|download)|request failed|error sending request|timed out|network was disabled"
    r"|could not be queried|HTTP status|tcp connect|dns error",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Ruling:
    outcome: Outcome
    candidate: Records
    baseline: Records
    detail: str = ""
    setting: Setting | None = None


def rule(evidence: Evidence) -> list[Ruling]:
    """One ruling for each setting that has something to say. There is always at least one."""
    rulings = list(_unusable(evidence))
    measured, repeat = evidence.measured(), evidence.pair.candidate.row.repeat
    for setting, (candidate, baseline) in measured.items():
        if candidate and baseline:
            outcome, detail = compare(candidate, baseline)
            if outcome in NO_GO or min(attempts(candidate), attempts(baseline)) >= repeat:
                rulings.append(Ruling(outcome, candidate, baseline, detail, setting))
    for model in evidence.required_models():
        if not any(each.setting and evidence.is_required(each.setting, model) for each in rulings):
            rulings.append(_gap(evidence, model))
    for setting, (candidate, baseline) in measured.items():
        if set(failures(candidate)) - {way for each in rulings for way in failures(each.candidate)}:
            detail = "the candidate failed in a setting where the baseline has not been measured in full"
            rulings.append(Ruling("not-measured", candidate, baseline, detail, setting))
    return rulings


def compare(candidate: Records, baseline: Records) -> tuple[Outcome, str]:
    """Two builds' measurements in one setting."""
    now, before = failures(candidate), failures(baseline)
    tries, tries_before = attempts(candidate), attempts(baseline)
    worse: Outcome = "regression" if before.total() < tries_before else "changed"
    if set(now) - set(before):
        return worse, "the candidate fails in a way that the baseline does not" if before else ""
    if any(_is_more_frequent(now[way], tries, before[way], tries_before) for way in now):
        return worse, "the baseline sometimes fails in this way, but the candidate does so far more often"
    if _is_unsettled(candidate, baseline):
        return "not-measured", f"the baseline is flaky, so each build needs {FLAKY_ATTEMPTS} attempts"
    if not before:
        return "passing", ""
    if now:
        return "still-failing" if now.total() >= tries and worse == "changed" else "flaky", ""
    if worse == "changed" or _is_more_frequent(before.total(), tries_before, 0, tries):
        return "fixed", ""
    return "flaky", "the candidate did not fail, but it had too few attempts to call that a fix"


def missing(evidence: Evidence) -> Iterator[Cell]:
    """The cells whose running could complete the pair."""
    pair, measured = evidence.pair, evidence.measured()
    cells, repeat = (pair.candidate, pair.baseline), pair.candidate.row.repeat
    for model in evidence.required_models():
        here = [sides for setting, sides in measured.items() if evidence.is_required(setting, model)]
        paired = any(min(map(attempts, sides)) >= repeat for sides in here)
        lacking = [not any(attempts(sides[side]) >= repeat for sides in here) for side in (0, 1)]
        unsettled = [sides for sides in here if all(sides) and compare(*sides)[0] == "not-measured"]
        for side, cell in enumerate(cells):
            cell = replace(cell, device_model=model or _one_model(evidence))
            if any(attempts(sides[side]) < FLAKY_ATTEMPTS for sides in unsettled):
                yield replace(cell, row=replace(cell.row, repeat=max(repeat, FLAKY_ATTEMPTS)))
            # A release without a digest, such as an image's tag, may be another build than last time.
            elif lacking[side] or not (paired or any(lacking)) or not cell.release.digest:
                yield cell


def is_unfit(record: Record) -> bool:
    """Whether an error is the build's own doing: it cannot be installed, imported or smoke-tested."""
    if record.verdict != "error" or _NOT_THE_BUILDS_FAULT.search(record.summary):
        return False
    if _does_not_start(record) or re.match(r"\S.*? cannot import [\w.]+: ", record.summary):
        return True
    name = f"{record.sdk} {record.release}"
    starts = (f"cannot install {name}:", f"cannot resolve {name}:", f"the dependencies of {name} cannot")
    return record.summary.startswith(starts) and not _NETWORK.search(record.summary)


def _does_not_start(record: Record) -> bool:
    return record.summary.startswith(f"{record.sdk} {record.release} {SMOKE_FAILED}") or any(
        each.verdict == "error" and each.phase == "import" for each in record.observations
    )


def _unusable(evidence: Evidence) -> Iterator[Ruling]:
    for runner in dict.fromkeys(map(evidence.runner, evidence.candidate)):
        candidate, baseline = (
            [each for each in records if evidence.runner(each) == runner and each.verdict != "blocked"]
            for records in (evidence.candidate, evidence.baseline)
        )
        # An install that has worked since was the index's fault, as is a failure that both builds had.
        for_good = not any(map(is_unfit, baseline))
        unfit = [
            record
            for place, record in enumerate(candidate)
            if is_unfit(record)
            and (
                (for_good and _does_not_start(record)) or not any(each.measured for each in candidate[place:])
            )
        ]
        if not unfit:
            continue
        setting = Setting(runner, unfit[-1].device_model, None, None)
        started = [each for each in baseline if each.attempts or is_unfit(each)]
        if started and not is_unfit(started[-1]):
            yield Ruling("unusable", unfit[-1:], started[-1:], "", setting)
        elif not started or runner == evidence.pair.runner:
            detail = (
                "the baseline does not work there either" if started else "the baseline has not run there"
            )
            yield Ruling("not-measured", unfit[-1:], baseline[-1:], detail, setting)


def _gap(evidence: Evidence, model: str | None) -> Ruling:
    """Why a pair that is needed is not there: each side's newest word, and any failure before it."""
    sides = []
    for records in (evidence.candidate, evidence.baseline):
        here = [each for each in records if evidence.is_required(evidence.setting(each), model)]
        sides.append([each for each in here[:-1] if failures([each])] + here[-1:])
    detail = ""
    if all(side and side[-1].measured for side in sides):
        detail = "the builds have too few attempts on one model of device, driver and image"
    return Ruling(
        "not-measured", sides[0], sides[1], detail, Setting(evidence.pair.runner, model, None, None)
    )


def _one_model(evidence: Evidence) -> str | None:
    """With several models of device to choose from, both builds must get the same."""
    models: Sequence[str] = evidence.pair.models
    failed_on = [evidence.setting(each).model for each in evidence.candidate if failures([each])]
    return min(models, key=lambda model: model not in failed_on) if len(models) > 1 else None


def _is_unsettled(candidate: Records, baseline: Records) -> bool:
    now, before = failures(candidate), failures(baseline)
    tries, tries_before = attempts(candidate), attempts(baseline)
    looks_worse = any(now[way] * tries_before > before[way] * tries for way in now)
    return looks_worse and min(tries, tries_before) < FLAKY_ATTEMPTS


def _is_more_frequent(hits: int, tries: int, other_hits: int, other_tries: int) -> bool:
    """Fisher's exact test, one-sided."""
    total = hits + other_hits
    tail = sum(
        math.comb(tries, n) * math.comb(other_tries, total - n) for n in range(hits, min(tries, total) + 1)
    )
    return tail / max(1, math.comb(tries + other_tries, total)) < SIGNIFICANCE
