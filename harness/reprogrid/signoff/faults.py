"""What a sign-off saw of one check, and whether one fault is that which a waiver names."""

import dataclasses
import math
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from reprogrid.execution.replay import TIME_SUFFIX
from reprogrid.ledger.comparison import Measure
from reprogrid.ledger.decision import Ratio
from reprogrid.ledger.failures import failure_id
from reprogrid.ledger.waivers import Fault
from reprogrid.signoff.evidence import Records, attempts, output_digests
from reprogrid.signoff.result import WAIVABLE, Finding, Thresholds
from reprogrid.signoff.rules import Ruling
from reprogrid.support import cache, versions
from reprogrid.support.secrets import without_secrets
from reprogrid.support.text import one_line
from reprogrid.verdict.behaviour import PartResult
from reprogrid.verdict.flaky import SIGNIFICANCE, chance_of
from reprogrid.verdict.identity import FailureId, same_failure
from reprogrid.verdict.matching import Part, RecordedSymptom, new_symptoms
from reprogrid.verdict.signature import normalise
from reprogrid.verdict.speed import INFERENCES, MEMORIES
from reprogrid.verdict.verdicts import FAILED

COSTS = ("slower", "more-memory")
MENDED = "mended"  # in place of an answer's digest, where a reference speaks for the candidate
_DRIFT = 2  # times the waived error of a model's output
_NEAR = 0.1  # of a printed or written change, and of a number in an assertion
_UNSEEDED = 0.5  # the same for a scenario's assertion, whose script may draw other numbers each time
ROUGH_ERROR = 0.03  # of a ratio whose rounds are not known
_LEAST_ERROR = 0.005
_ALL_CORES = " on all cores"
_LEAST_GROWTH = 1.25  # of a waived cost, since its ratio is measured anew each time
_FIGURE = re.compile(r"(?<![\w./:-])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?(?![\w/])")
_MOST_FIGURES = 4


@dataclass(frozen=True, kw_only=True)
class Seen:
    finding: Finding
    name: str  # its scenario, or its part of a command
    check: str = ""
    faults: tuple[Fault, ...] = ()
    passes: int = 0  # attempts of the candidate, if none failed
    is_unjudged: bool = False  # nothing but the baseline vouches for its outputs
    answers: Mapping[str, str] = field(default_factory=dict)  # the candidate's, of what was compared
    ratios: Mapping[str, Ratio] = field(default_factory=dict)  # of the costs that could be told
    doubt: str = ""  # what no waiver settles

    @property
    def label(self) -> str:
        return f"{self.name} ({self.check})" if self.check else self.name


def seen_in_ruling(finding: Finding, ruling: Ruling, check: str, thresholds: Thresholds) -> Seen:
    faults, answers, ratios = list(_failures(ruling.candidate, finding.hash)), {}, {}
    passes = 0 if faults or finding.outcome in ("unusable", "not-measured") else attempts(ruling.candidate)
    before, after = (_only(output_digests(side)) for side in (ruling.baseline, ruling.candidate))
    comparison = ruling.comparison
    for output in comparison.outputs if comparison else ():
        if output.result not in ("ignored", "no-numbers"):
            answers[output.name] = MENDED if output.result == "nearer" else after
        if output.result == "drifted" and finding.outcome == "drifted" and not ruling.part:
            # A new shape or NaN has no size.
            words = "" if output.relative_error else cache.digest(normalise(output.detail))
            fault = Fault(kind="drifted", seen=output.detail, part=output.name, words=words)
            fault = replace(fault, size=_finite(output.relative_error or 0))
            # Equal digests mean that it drifts only with further inputs, or in later calls.
            faults.append(fault if before == after else replace(fault, before=before, after=after))
    for measure in comparison.measures if comparison else ():
        found = measure.assessed(thresholds.of(measure))
        is_rough = measure.screened and len(measure.baseline) < 2  # it showed only that the limit is far
        if measure.baseline and found.change in ("worse", "no worse") and not is_rough:
            ratios[cost := cost_name(measure)] = Ratio(round(found.ratio, 4), _error(measure))
            if found.change == "worse" and finding.outcome == COSTS[measure.phase in MEMORIES]:
                said = f"{cost} is {found.ratio:.3g} times the baseline's"
                faults.append(Fault(kind=finding.outcome, seen=said, part=cost, size=ratios[cost].value))  # type: ignore[arg-type]
    for part in (comparison and comparison.parts) or ():
        answers |= _answer(part)
        faults += _of_part(part, finding) if part.failure and not (part.is_worse or ruling.part) else []
    if ruling.part:
        faults += _of_part(ruling.part, finding)
    if finding.outcome == "not-measured" and not faults:
        faults.append(_unmeasured(finding))
    if not comparison and after and before == after:  # its records left no question
        answers[""] = after
    return Seen(
        finding=finding,
        name=finding.scenario,
        check=check,
        faults=tuple(replace(each, check=check) for each in faults),
        passes=passes,
        is_unjudged=any(each.uncompared for each in ruling.candidate),
        answers=answers,
        ratios=ratios,
        doubt=ruling.doubt,
    )


def seen_in_part(finding: Finding, part: PartResult) -> Seen:
    part = dataclasses.replace(part, part=without_secrets(part.part))  # a test's id has its parameters
    faults = [_unmeasured(finding)] if finding.outcome == "not-measured" else _of_part(part, finding)
    is_cost = part.kind == "ending" or part.part.endswith(TIME_SUFFIX)
    return Seen(
        finding=finding,
        name=part.part,
        faults=tuple(faults),
        passes=part.counts[1] or 1 if part.was_compared and not faults else 0,
        answers=_answer(part),
        ratios={part.part: Ratio(round(part.size, 4), ROUGH_ERROR)} if part.size and is_cost else {},
    )


def explaining(seen: Seen) -> list[Fault]:
    """Of a finding that holds a release up: without the failures that both builds have besides."""
    finding = seen.finding
    if finding.outcome not in WAIVABLE:
        return list(seen.faults)
    is_failure = finding.outcome not in ("drifted", *COSTS)
    own = [it for it in seen.faults if it.kind != "fails" or (is_failure and it.part == (finding.part or ""))]
    return own or list(seen.faults)


def scrubbed(seen: Seen, scrub: Callable[[str], str]) -> Seen:
    """Its faults go to the ledger, and to a file that is committed."""

    def clean(fault: Fault) -> Fault:
        symptoms = (
            replace(
                each,
                signature=scrub(each.signature),
                parts=tuple(replace(part, name=scrub(part.name)) for part in each.parts),
            )
            for each in fault.symptoms
        )
        return replace(fault, seen=one_line(scrub(fault.seen), 240), symptoms=tuple(symptoms))

    return dataclasses.replace(seen, faults=tuple(map(clean, seen.faults))) if seen.faults else seen


def _error(measure: Measure) -> float:
    rounds = zip(measure.baseline, measure.candidate, strict=True)
    logs = [math.log(new / old) for old, new in rounds if old > 0 and new > 0]
    error = statistics.stdev(logs) / math.sqrt(len(logs)) if len(logs) > 2 else ROUGH_ERROR
    return round(max(error, _LEAST_ERROR), 4)


def cost_name(measure: Measure) -> str:
    """The number of cores differs between machines, and is left out."""
    return measure.phase + _ALL_CORES * (measure.threads > 1 and measure.phase not in (*MEMORIES, "run"))


def cost_limit(cost: Fault, thresholds: Thresholds) -> float:
    if cost.kind != "slower":
        return thresholds.memory_growth
    is_inference = cost.part.removesuffix(_ALL_CORES) in INFERENCES or cost.part.endswith(TIME_SUFFIX)
    return thresholds.inference_slowdown if is_inference else thresholds.slowdown


def growth(cost: Fault, thresholds: Thresholds) -> float:
    """By how much a waived cost may grow before it is another failure."""
    return max(_LEAST_GROWTH, cost_limit(cost, thresholds))


def covers(waived: Fault, fault: Fault, thresholds: Thresholds) -> bool:
    parts = [fault.part]
    if fault.kind == "slower":  # a slower inference is also slower on all cores, and the first time
        parts.append(fault.part.removesuffix(_ALL_CORES).removeprefix("first-").removeprefix("warm-"))
    if waived.kind != fault.kind or waived.part not in parts:
        return False
    if fault.kind in ("fails", "not-measured"):
        return _same_symptoms(waived, fault) and not _is_more_frequent(fault, waived)
    is_same_answer = bool(waived.after) and waived.after == fault.after
    if is_same_answer and waived.words == fault.words != "":
        return True
    # Against a baseline that has the waived change, a change of the same size is a second one.
    is_first = is_from_before(fault.baseline, waived) or (waived.before and waived.before == fault.before)
    if not (is_first or is_same_answer or fault.candidate == waived.candidate) or waived.words != fault.words:
        return False
    if fault.kind in COSTS:
        return fault.size <= waived.size * growth(fault, thresholds)
    if fault.words:
        return math.isclose(fault.size, waived.size, rel_tol=_NEAR)
    return 0 < fault.size <= _DRIFT * waived.size


def is_from_before(build: str, waived: Fault) -> bool:
    """Whether it is the baseline against which the change was seen, or an earlier release."""
    one, other = (each.partition("+")[0] for each in (build, waived.baseline))
    are_versions = versions.is_version(one) and versions.is_version(other)
    is_upgrade = versions.sort_key(other) <= versions.sort_key(waived.candidate.partition("+")[0])
    return build == waived.baseline or (
        are_versions and is_upgrade and versions.sort_key(one) < versions.sort_key(other)
    )


def _same_symptoms(waived: Fault, fault: Fault) -> bool:
    if not (waived.symptoms and fault.symptoms):
        return False
    known, now = (FailureId(each.symptoms[0].signature, each.symptoms) for each in (waived, fault))
    if waived.workload != fault.workload and known.kind == "exception":  # the script was edited
        known = known.without_python_site()
    figures = ([p.size for p in each.symptoms[0].parts if p.kind == "figure"] for each in (waived, fault))
    rest = [replace(s, parts=tuple(p for p in s.parts if p.kind != "figure")) for s in now.symptoms]
    near = _NEAR if fault.part else _UNSEEDED
    return (
        same_failure(known, now, "builds")
        and not new_symptoms(rest, [known.symptoms])
        and all(math.isclose(old, new, rel_tol=near) for old, new in zip(*figures, strict=False))
    )


def _is_more_frequent(fault: Fault, waived: Fault) -> bool:
    is_flaky = 0 < waived.failed < waived.attempts
    return is_flaky and chance_of(fault.failed, fault.attempts, waived.failed, waived.attempts) < SIGNIFICANCE


def _failures(records: Records, workload: str) -> Iterator[Fault]:
    """One for each way in which attempts failed, at its worst."""
    ways: dict[object, tuple[str, list[tuple[RecordedSymptom, ...]]]] = {}
    for attempt in (each for record in records for each in record.observations if each.verdict in FAILED):
        symptoms = failure_id(attempt).symptoms
        key = tuple((each.signature, each.site) for each in symptoms)
        ways.setdefault(key, (attempt.summary, []))[1].append(symptoms)
    failed, tries = sum(len(alike) for _, alike in ways.values()), attempts(records)
    for summary, alike in ways.values():
        first, *rest = (_at_worst(each) for each in zip(*alike, strict=True))
        yield Fault(
            kind="fails",
            seen=summary,
            symptoms=(replace(first, parts=first.parts or _figures(summary)), *rest),
            workload=workload if alike[0][0].site.script_line else "",
            failed=failed,
            attempts=tries,
        )


def _at_worst(alike: tuple[RecordedSymptom, ...]) -> RecordedSymptom:
    parts: dict[object, Part] = {}
    for part in (part for each in alike for part in each.parts):
        known = parts.get(key := (part.kind, part.name, part.step), part)
        parts[key] = replace(part, size=max(part.size, known.size), share=max(part.share, known.share))
    return replace(alike[0], parts=tuple(parts.values()))


def _of_part(part: PartResult, finding: Finding) -> list[Fault]:
    if finding.outcome in COSTS and part.is_worse:
        said = f"{part.after}, against {part.before}"
        return [Fault(kind=finding.outcome, seen=said, part=part.part, size=round(part.size, 4))]  # type: ignore[arg-type]
    if part.failure:
        symptom = RecordedSymptom(
            kind=part.kind, signature=normalise(part.failure), parts=_figures(part.failure)
        )
        fault = Fault(
            kind="fails",
            seen=f"{part.part} {part.failure}" if finding.label != part.part else part.failure,
            part=part.part,
            symptoms=(symptom,),
        )
        return [replace(fault, failed=part.counts[0], attempts=part.counts[1])]
    if not part.is_worse:
        return []
    before, after, words = part.digests
    if not (after or part.size):  # all that is known of it is what the report shows
        after = words = cache.digest(part.before, part.after, part.detail)
    said = f"{part.part}: {part.before or 'nothing'} became {part.after or 'nothing'}"
    fault = Fault(kind="drifted", seen=said, part=part.part, size=_finite(part.size))
    return [replace(fault, before=before, after=after, words=words)]


def _answer(part: PartResult) -> dict[str, str]:
    return {part.part: MENDED if part.outcome == "fixed" else part.digests[1]} if part.was_compared else {}


def _figures(message: str) -> tuple[Part, ...]:
    """A message's numbers are mostly chance, but those of an assertion are what went wrong."""
    found = _FIGURE.findall(message.lower().partition("assert")[2].split(" + where")[0])
    return tuple(Part(kind="figure", size=_finite(float(each))) for each in found[:_MOST_FIGURES])


def _unmeasured(finding: Finding) -> Fault:
    """A missing GPU is not a build that ends in an error."""
    symptom = RecordedSymptom(kind="not-measured", signature=finding.candidate.verdict or "not run")
    said = finding.detail or finding.candidate.summary or finding.baseline.summary
    return Fault(kind="not-measured", seen=f"not measured: {said}", symptoms=(symptom,))


def _only(digests: Iterable[str]) -> str:
    found = list(digests)
    return found[0] if len(found) == 1 else ""


def _finite(size: float) -> float:
    return float(f"{max(-1e300, min(size, 1e300)):.6g}")
