"""Which explanation speaks for which cell, and which failures are probably one bug."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from reprogrid.ledger.causes import Explanation
from reprogrid.reports.cell_status import FAILED, Entry
from reprogrid.reports.ranges import RecordedRange, bad_ranges


@dataclass(frozen=True)
class Cause:
    explained: tuple[tuple[Entry, Explanation], ...]
    why_one_bug: str = ""  # if they are on several lines


def causes(lines: Iterable[Sequence[Entry]], explanations: Sequence[Explanation]) -> tuple[Cause, ...]:
    """`lines` have their oldest release first. Those with a workaround come first."""
    if not explanations:
        return ()
    by_record = {(each.run, each.time): each for each in explanations}
    groups: dict[Hashable, list[tuple[Entry, Explanation]]] = defaultdict(list)
    spans: dict[Hashable, RecordedRange | None] = {}
    for line in lines:
        for entry in line:
            if found := _explanation(entry, by_record):
                window = _window(entry, line)
                key = _bug_key(entry, found, window) or id(entry)
                groups[key].append((entry, found))
                spans[key] = window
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


def _window(entry: Entry, line: Sequence[Entry]) -> RecordedRange | None:
    records = [each.record for each in line if not each.stale]
    place = {record.release: n for n, record in enumerate(records)}
    here = place[entry.record.release]
    around = (
        w for w in bad_ranges(records) if place[w.first_bad.release] <= here <= place[w.last_bad.release]
    )
    return next(around, None)


def _bug_key(entry: Entry, found: Explanation, window: RecordedRange | None) -> Hashable:
    """None where too little is known. Any two failures that ran on one release alone share a range."""
    if not (found.workarounds and window):
        return None
    if window.first_bad is window.last_bad and not (window.last_good or window.first_fixed):
        return None
    workaround, record = found.workarounds[0], entry.record
    end = window.first_fixed.release if window.first_fixed else None
    return record.sdk, record.signature, window.first_bad.release, end, workaround.setting, workaround.value


def _why_one_bug(group: Sequence[tuple[Entry, Explanation]], window: RecordedRange | None) -> str:
    if not window or len({entry.record.line for entry, _ in group}) < 2:
        return ""
    end = f"are fixed in {window.first_fixed.release}" if window.first_fixed else "have no known fix"
    return f"They share a signature and a workaround, fail from {window.first_bad.release}, and {end}."
