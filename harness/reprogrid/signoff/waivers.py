"""Hold what a sign-off saw against waivers.yaml. See docs/guides/waivers.md."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from reprogrid.ledger.decision import (
    CheckedWaiver,
    DecisionRecord,
    Level,
    Ratio,
    WaiverState,
    as_checked,
    chained,
    ratios_of,
)
from reprogrid.ledger.waivers import Fault, Waiver
from reprogrid.reports.markup import some
from reprogrid.signoff.faults import (
    COSTS,
    MENDED,
    ROUGH_ERROR,
    Seen,
    cost_limit,
    covers,
    explaining,
    growth,
    is_from_before,
)
from reprogrid.signoff.parts import FEW
from reprogrid.signoff.result import NO_GO, WAIVABLE, Finding, Outcome, Thresholds

Fate = Literal["lasts", "other", "gone", "unknown"]

_NOT_RUN = "this sign-off did not run it"
_TO_ACCEPT = "The baseline has this change too. If it is meant to stay, remove the waiver"


@dataclass(frozen=True, kw_only=True)
class Occasion:
    """The sign-off at hand."""

    subject: str
    baseline: str
    candidate: str
    thresholds: Thresholds
    waived: Collection[str] = ()  # by --waive
    earlier: Sequence[DecisionRecord] = ()


@dataclass(frozen=True)
class Applied:
    seen: Sequence[Seen]  # with the findings as the waivers leave them
    waivers: Sequence[CheckedWaiver] = ()
    reasons: Sequence[str] = ()  # for a no-go
    doubts: Sequence[str] = ()  # which rule out a go

    @property
    def findings(self) -> list[Finding]:
        return [each.finding for each in self.seen]


@dataclass(frozen=True)
class _Course:
    """What has become of a waived fault."""

    fate: Fate
    detail: str = ""
    unseen: Fault | None = None  # it lasts or has grown, and the baseline hides that
    place: int = 0  # of the check that has it


def apply_waivers(waivers: Sequence[Waiver], seen: Iterable[Seen], now: Occasion) -> Applied:
    result = [_between_builds(each, now) for each in seen]
    places: dict[str, list[int]] = defaultdict(list)
    for place, each in enumerate(result):
        places[each.name].append(place)
    by_name: dict[str, list[Waiver]] = defaultdict(list)
    for waiver in waivers:
        by_name[waiver.name].append(waiver)
    checked = []
    for name, its in by_name.items():
        checks = [result[place] for place in places[name]]
        courses = [[_trace(fault, waiver, its, checks, now) for fault in waiver.covers] for waiver in its]
        for number, place in enumerate(places[name]):
            hidden = [it.unseen for each in courses for it in each if it.unseen and it.place == number]
            result[place] = _judged(checks[number], hidden, its, checks, now)
        checked += [(waiver, _checked(waiver, each)) for waiver, each in zip(its, courses, strict=True)]
    states = [state for _, state in checked]
    return Applied(result, states, list(_reasons(states, result)), list(_doubts(checked, result, now)))


def _reasons(waivers: Sequence[CheckedWaiver], seen: Sequence[Seen]) -> Iterator[str]:
    standing = {each.name for each in seen if _stands(each.finding)}
    own = [each for each in waivers if each.name in standing]
    if expired := {f"{each.name} on {each.until}" for each in own if each.state == "expired"}:
        yield f"The waiver has expired: {some(sorted(expired))}."
    if unlike := {each.name for each in own if each.state == "another-failure"}:
        yield f"Its waiver is for another failure: {some(sorted(unlike))}."


def _doubts(
    waivers: Sequence[tuple[Waiver, CheckedWaiver]], seen: Sequence[Seen], now: Occasion
) -> Iterator[str]:
    lapsed = {
        waiver.name
        for waiver, found in waivers
        if found.state == "unchecked" and waiver.has_expired and waiver.signoff == now.subject
    }
    if names := sorted(lapsed.difference(now.waived)):
        yield f"Expired, and not checked: the waiver for {some(names)}. Run that, or remove the waiver."
    besides = {it.name: it.doubt for it in seen if it.doubt and not _stands(it.finding)}
    for name in [name for name in besides if name not in now.waived][:FEW]:
        yield f"Besides what is waived, {name} was not measured: {besides[name]}."
    if waivers and seen and all(it.finding.waived and it.finding.outcome == "not-measured" for it in seen):
        yield "Nothing was measured, so nothing speaks for the candidate."


def _stands(finding: Finding) -> bool:
    return finding.outcome in WAIVABLE and not finding.waived


def _between_builds(seen: Seen, now: Occasion) -> Seen:
    faults = tuple(
        replace(each, baseline=now.baseline, candidate=now.candidate) if _is_relative(each) else each
        for each in seen.faults
    )
    return dataclasses.replace(seen, faults=faults) if faults else seen


def _is_relative(fault: Fault) -> bool:
    return fault.kind in ("drifted", *COSTS)


def _for(waived: Fault, checks: Sequence[Seen]) -> list[tuple[int, Seen]]:
    """The checks that it speaks of. Where its row has been moved or renamed, any may be that."""
    numbered = list(enumerate(checks))
    return [(n, each) for n, each in numbered if each.check == waived.check] or numbered


def _judged(
    seen: Seen, hidden: Sequence[Fault], waivers: Sequence[Waiver], checks: Sequence[Seen], now: Occasion
) -> Seen:
    """`hidden` are waived changes that the baseline has too."""
    finding, rows = seen.finding, {each.check for each in checks}
    relevant = [
        (fault, waiver)
        for waiver in waivers
        for fault in waiver.covers
        if fault.check == seen.check or fault.check not in rows
    ]

    def covering(fault: Fault) -> list[Waiver]:
        return [w for waived, w in relevant if waived == fault or covers(waived, fault, now.thresholds)]

    def is_accepted(fault: Fault) -> bool:
        return any(not each.has_expired for each in covering(fault))

    def is_watched(fault: Fault) -> bool:
        """A failure of both builds is no concern of a waiver for something else."""
        alike = (
            it for it, _ in relevant if (it.kind, it.part, it.check) == ("fails", fault.part, seen.check)
        )
        return bool(covering(fault) or next(alike, None))

    if finding.outcome == "unusable":
        return seen
    standing = explaining(seen) if finding.outcome in WAIVABLE else []
    undone = [each for each in standing if any(_undoes(each, waived) for waived, _ in relevant)]
    if undone and undone == standing:
        finding = replace(finding, outcome="fixed", waived=False, detail="the waived change is undone")
    faults = [each for each in seen.faults if each not in undone]
    counted = [each for each in faults if each in standing or is_watched(each)]
    unaccepted = [each for each in (*counted, *hidden) if not is_accepted(each)]
    if counted and not unaccepted:
        # That both builds fail is no gap, once the failure is known.
        is_known = finding.outcome in ("not-measured", "not-compared") and finding.baseline.failed
        outcome = "still-failing" if is_known and finding.candidate.failed else finding.outcome
        finding = replace(finding, outcome=outcome, waived=True)
    is_news = [it for it in unaccepted if it in hidden or (it.kind == "fails" and is_watched(it))]
    if is_news and not (finding.outcome in NO_GO and any(each in standing for each in unaccepted)):
        fault, lapsed = is_news[0], covering(is_news[0])
        why = f"its waiver expired on {lapsed[-1].until}" if lapsed else "its waiver does not cover this"
        finding = replace(
            finding,
            outcome=_outcome(fault, is_known=bool(lapsed or fault.part)),
            waived=seen.name in now.waived,
            detail=f"{why}: {fault.seen}",
        )
    return dataclasses.replace(seen, finding=finding, faults=(*faults, *hidden))


def _outcome(fault: Fault, *, is_known: bool) -> Outcome:
    if fault.kind == "fails":
        return "regression" if is_known else "changed"
    return fault.kind


def _undoes(fault: Fault, waived: Fault) -> bool:
    is_alike = fault.kind == waived.kind == "drifted" and fault.part == waived.part
    # The digest of a model's outputs leaves out those for further inputs.
    is_no_larger = bool(fault.words) or fault.size <= 2 * waived.size
    return is_alike and is_no_larger and bool(fault.after) and fault.after == waived.before


def _trace(
    waived: Fault, waiver: Waiver, waivers: Sequence[Waiver], checks: Sequence[Seen], now: Occasion
) -> _Course:
    here = _for(waived, checks)
    faults = [fault for _, each in here for fault in each.faults]
    if any(covers(waived, each, now.thresholds) for each in faults):
        return _Course("lasts")
    if any(_undoes(each, waived) for each in faults):
        return _Course("gone")
    others = [each for each in faults if (each.kind, each.part) == (waived.kind, waived.part)]
    all_waived = [fault for each in waivers for fault in each.covers]
    if _is_relative(waived):  # a further change that has its own waiver leaves this one as it is
        others = [each for each in others if not any(covers(w, each, now.thresholds) for w in all_waived)]
    here = [(place, each) for place, each in here if each.check == waived.check]
    if others and here:
        return _Course("other", f"it now shows: {others[0].seen}")
    if waived.kind in COSTS:
        alike = [each for each in all_waived if (each.check, each.part) == (waived.check, waived.part)]
        return _trace_cost(waived, here, now, is_newest=alike[-1] is waived)
    if not here:
        return _Course("unknown", _NOT_RUN)
    if waived.kind == "drifted":
        return _trace_answer(waived, here, now, is_same_run=bool(waiver.sdk) or waiver.signoff == now.subject)
    if waived.kind == "not-measured":
        return _Course("unknown", _NOT_RUN) if here[0][1].finding.outcome == "unusable" else _Course("gone")
    return _trace_failure(waived, [each for _, each in here])


def _trace_failure(waived: Fault, checks: Sequence[Seen]) -> _Course:
    passes = min(each.passes for each in checks)
    if waived.part:  # other tests of its suite may fail
        passes = max(passes, 1) * any(waived.part in each.answers for each in checks)
    if not passes:
        return _Course("unknown", "it was not measured")
    # With 95% confidence, 3 N attempts show what happens once in N.
    needed = -(-3 * waived.attempts // waived.failed) if 0 < waived.failed < waived.attempts else 1
    if passes < needed:
        return _Course("unknown", f"its failure is rare, so it takes --repeat {needed} to call it gone")
    is_wrong_result = any(each.kind == "wrong-result" for each in waived.symptoms)
    if is_wrong_result and any(each.is_unjudged for each in checks):
        return _Course("unknown", "its outputs were compared only with the baseline's")
    return _Course("gone")


def _trace_answer(
    waived: Fault, here: Sequence[tuple[int, Seen]], now: Occasion, *, is_same_run: bool
) -> _Course:
    for place, each in here:
        answer = each.answers.get(waived.part, each.answers.get(""))
        if answer is None or not (is_same_run or answer == waived.after):
            continue
        if answer == MENDED or (answer and answer == waived.before) or is_from_before(now.baseline, waived):
            return _Course("gone")
        return _Course("lasts", _TO_ACCEPT, waived, place)
    return _Course("unknown", f"{waived.part} was not compared")


def _trace_cost(
    waived: Fault, here: Sequence[tuple[int, Seen]], now: Occasion, *, is_newest: bool
) -> _Course:
    """Against the last good build, by the chain of ratios that leads from it to the candidate."""
    timed = [(place, each) for place, each in here if waived.part in each.ratios]
    if not timed:
        return _Course("unknown", "it was not timed" if here else _NOT_RUN)
    place, seen = timed[0]
    if is_from_before(now.baseline, waived):
        return _Course("gone")
    known = {(waived.baseline, waived.candidate): Ratio(waived.size, ROUGH_ERROR)}
    levels = chained(known | ratios_of(now.earlier, seen.label, waived.part))
    is_linked = now.baseline in levels and levels[now.baseline].origin == waived.baseline
    level = levels[now.baseline] if is_linked else Level(waived.size, ROUGH_ERROR, "", "")
    level = level.then(seen.ratios[waived.part], now.baseline)
    total = level.ratio
    said = f"{waived.part} is {'' if is_linked else 'probably '}{total:.3g} times that of {waived.baseline}"
    if total <= cost_limit(waived, now.thresholds) and total * level.doubt < waived.size:
        return _Course("gone" if is_linked else "unknown", said)
    if is_newest and total > waived.size * max(growth(waived, now.thresholds), level.doubt):
        grown = replace(waived, seen=said, candidate=now.candidate, size=round(total, 4))
        return _Course("other", said, grown, place)
    return _Course("lasts", f"{said}. {_TO_ACCEPT}", waived, place)


def _checked(waiver: Waiver, traces: Sequence[_Course]) -> CheckedWaiver:
    states: dict[Fate, WaiverState] = {
        "lasts": "expired" if waiver.has_expired else "active",
        "other": "another-failure",
        "unknown": "unchecked",
        "gone": "removable",
    }
    first = next(each for fate in states for each in traces if each.fate == fate)
    lapsed = "it has expired" * (waiver.has_expired and first.fate != "lasts")
    return as_checked(waiver, states[first.fate], "; ".join(filter(None, [first.detail, lapsed])))
