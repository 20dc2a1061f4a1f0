"""Which explanation speaks for which cell, and which failures are probably one bug."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from reprogrid.ledger.causes import Explanation
from reprogrid.reports.build_order import BuildOrder
from reprogrid.reports.cell_status import Entry
from reprogrid.reports.ranges import RecordedRange, bad_ranges
from reprogrid.verdict.verdicts import FAILED


@dataclass(frozen=True)
class Cause:
    explained: tuple[tuple[Entry, Explanation], ...]
    why_one_bug: str = ""  # if they are on several lines


def causes(
    lines: Iterable[tuple[Sequence[Entry], BuildOrder]], explanations: Sequence[Explanation]
) -> tuple[Cause, ...]:
    """`lines` have their oldest release first. Those with a workaround come first."""
    if not explanations:
        return ()
    by_record = {(each.run, each.time): each for each in explanations}
    groups: dict[Hashable, list[tuple[Entry, Explanation]]] = defaultdict(list)
    spans: dict[Hashable, RecordedRange | None] = {}
    for line, order in lines:
        for entry in line:
            if found := _explanation(entry, by_record):
                bad_range = _bad_range(entry, line, order)
                key = _bug_key(entry, found, bad_range) or id(entry)
                groups[key].append((entry, found))
                spans[key] = bad_range
    made = [Cause(tuple(group), _why_one_bug(group, spans[key])) for key, group in groups.items()]
    return tuple(sorted(made, key=lambda each: not each.explained[0][1].workarounds))


def _explanation(entry: Entry, by_record: dict[tuple[str, str], Explanation]) -> Explanation | None:
    """The newest for this very failure and build. A search that was cut short hides no earlier answer."""
    shown = entry.record
    if entry.stale or shown.verdict not in FAILED:
        return None
    fitting = [
        by_record[each.run, each.time]
        for each in entry.history
        if (each.run, each.time) in by_record
        and (each.hash, each.build, each.signature) == (shown.hash, shown.build, shown.signature)
    ]
    return max(reversed(fitting), key=lambda each: bool(each.workarounds or not each.stopped), default=None)


def _bad_range(entry: Entry, line: Sequence[Entry], order: BuildOrder) -> RecordedRange | None:
    records = [each.record for each in line if not each.stale]
    place = {record.release: n for n, record in enumerate(records)}
    here = place[entry.record.release]
    around = (
        w
        for w in bad_ranges(records, order)
        if place[w.first_bad.release] <= here <= place[w.last_bad.release]
    )
    return next(around, None)


def _bug_key(entry: Entry, found: Explanation, bad_range: RecordedRange | None) -> Hashable:
    """None where too little is known. Any two failures that ran on one release alone share a range."""
    if not (found.workarounds and bad_range):
        return None
    if bad_range.first_bad is bad_range.last_bad and not (bad_range.last_good or bad_range.first_fixed):
        return None
    workaround, record = found.workarounds[0], entry.record
    end = bad_range.first_fixed.release if bad_range.first_fixed else None
    return (
        record.sdk,
        record.signature,
        bad_range.first_bad.release,
        end,
        workaround.setting,
        workaround.value,
    )


def _why_one_bug(group: Sequence[tuple[Entry, Explanation]], bad_range: RecordedRange | None) -> str:
    if not bad_range or len({entry.record.line for entry, _ in group}) < 2:
        return ""
    end = f"are fixed in {bad_range.first_fixed.release}" if bad_range.first_fixed else "have no known fix"
    return f"They share a signature and a workaround, fail from {bad_range.first_bad.release}, and {end}."
