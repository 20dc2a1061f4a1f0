"""Where failures start and stop along one line of a grid, as far as its records tell."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from reprogrid.ledger import failures
from reprogrid.ledger.record import Record
from reprogrid.reports.build_order import BuildOrder
from reprogrid.support import versions
from reprogrid.support.text import count

_BY_VERSION = BuildOrder()


@dataclass(frozen=True)
class RecordedRange:
    """A run of releases that show one failure, or that all fail differently from the reported way."""

    last_good: Record | None  # the measured release before it, if that passed
    first_bad: Record
    last_bad: Record
    first_fixed: Record | None  # likewise, after it
    next_good: Record | None  # the first pass after it, perhaps past another failure
    # Whether no release lies between it and the pass on that side. None where the records do not say.
    exact_start: bool | None
    exact_end: bool | None


def bad_ranges(records: Sequence[Record], order: BuildOrder = _BY_VERSION) -> list[RecordedRange]:
    """Takes a line's records, oldest release first."""
    if not any(record.measured and record.verdict != "pass" for record in records):
        return []
    unplaced = order.unplaced(records)
    measured = [record for record in records if record.measured and record.release not in unplaced]
    places = {record.release: place for place, record in enumerate(records)}

    def are_neighbours(earlier: Record | None, later: Record | None) -> bool | None:
        if not (earlier and later):
            return None
        if earlier.release in order.tied or later.release in order.tied:
            return False
        if later.previous_release and later.release not in order.labels:
            return versions.are_neighbours(earlier.release, later.previous_release)
        return False if places[later.release] - places[earlier.release] > 1 else None

    found, keys = [], _failure_keys(measured)
    for key, group in groupby(range(len(measured)), keys.__getitem__):
        if key == "pass":
            continue
        run = list(group)
        first, last = measured[run[0]], measured[run[-1]]
        good = measured[run[0] - 1] if run[0] and keys[run[0] - 1] == "pass" else None
        later = next((each for each in measured[run[-1] :] if each.verdict == "pass"), None)
        fixed = later if later and later is measured[run[-1] + 1] else None
        end = False if later and not fixed else are_neighbours(last, later)
        found.append(RecordedRange(good, first, last, fixed, later, are_neighbours(good, first), end))
    return found


def story(records: Sequence[Record], order: BuildOrder, ranges: Sequence[RecordedRange] | None = None) -> str:
    """What was measured along one line. Only a pass on that side makes an edge "broke" or "fixed".

    A caller that has the line's `ranges` gives them, since finding them is most of the work.
    """
    parts, is_vague, follows_another = [], False, False
    for bad_range in bad_ranges(records, order) if ranges is None else ranges:
        first, last = bad_range.first_bad, bad_range.last_bad
        is_vague |= bool(bad_range.last_good) and bad_range.exact_start is None
        if first.verdict == "different":
            parts += [f"{broke(bad_range)} in a different way"] if bad_range.last_good else []
        else:
            other = f"{'has another failure' if follows_another else 'fails'} in {first.release}"
            start = broke(bad_range) if bad_range.last_good else other
            if bad_range.first_fixed:
                parts.append(f"{start}, fixed {_when(last, bad_range.first_fixed, bad_range.exact_end)}")
                is_vague |= bad_range.exact_end is None
            else:
                parts.append(start + (f", still fails in {last.release}" if last is not first else ""))
        follows_another = first.verdict == "reproduced" and not bad_range.first_fixed
    if others := [record.release for record in records if record.verdict == "different"]:
        parts.append(f"fails differently in {', '.join(others)}")
    if unplaced := order.unplaced(records):
        passing = ", ".join(record.release for record in records if record.release in unplaced)
        parts.append(f"passes in {passing}, and the order of these builds is not known")
    if is_vague:
        parts.append("releases in between may not have been run")
    if not parts and any(record.measured for record in records):
        parts.append("passes on every release measured")
    told = "; ".join(parts)
    return re.sub(r"[^\s,;]+", lambda word: order.label(word[0]), told) if order.labels else told


def broke(bad_range: RecordedRange) -> str:
    assert bad_range.last_good
    return f"broke {_when(bad_range.last_good, bad_range.first_bad, bad_range.exact_start)}"


def alarms(records: Iterable[Record], regressions: Sequence[bool]) -> list[str]:
    """What a headline must say. A failure with no expectation is not unexpected, and still counts.

    `regressions` says of each whether it has since been fixed.
    """
    unexpected = with_no_expectation = 0
    for record in records:
        unexpected += bool(record.surprise)
        with_no_expectation += record.measured and record.verdict != "pass" and not record.claim
    fixed = sum(regressions)
    parts = [
        unexpected and count(unexpected, "unexpected result"),
        regressions and count(len(regressions), "regression") + (f" ({fixed} since fixed)" if fixed else ""),
        with_no_expectation and f"{count(with_no_expectation, 'failure')} with no expectation",
    ]
    calm = [] if unexpected or with_no_expectation else ["No unexpected results"]
    return [*calm, *(str(part) for part in parts if part)]


def _when(earlier: Record, later: Record, exact: bool | None) -> str:
    return f"between {earlier.release} and {later.release}" if exact is False else f"in {later.release}"


def _failure_keys(measured: Sequence[Record]) -> list[int | str]:
    if len(measured) == 1:  # as in every line of a sweep, which has very many
        return [measured[0].verdict]
    groups = failures.group_by_failure([failures.reproducing(record) for record in measured])
    return [
        group if record.verdict == "reproduced" else record.verdict
        for record, group in zip(measured, groups, strict=True)
    ]
