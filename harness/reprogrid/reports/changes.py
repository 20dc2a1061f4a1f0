"""Regression ranges, with whatever else changed where the failure starts."""

from collections.abc import Sequence

from msgspec import Struct

from reprogrid.ledger.record import Installed, Record
from reprogrid.reports.ranges import RecordedRange


class Span(Struct, frozen=True, gc=False):
    """Named as in `bisect --json`. Only a pass is a `last_good` or a `first_fixed`."""

    last_good: str | None
    first_bad: str
    last_bad: str
    first_fixed: str | None
    skipped: tuple[str, ...]  # recorded inside the range or at its edges, but not measured
    changed: dict[str, tuple[str | None, str | None]]  # from last_good to first_bad; None is absent
    exact_start: bool | None  # no release lies between last_good and first_bad; None if that is not known
    exact_end: bool | None
    verdict: str
    signature: str | None


def span(
    bad_range: RecordedRange, fixed: Record | None, evidence: Sequence[Record], line: Sequence[Record]
) -> Span:
    """`evidence` is the part of the line that counts."""
    good, first, last = bad_range.last_good, bad_range.first_bad, bad_range.last_bad
    releases = [record.release for record in line]
    inside = releases[releases.index((good or first).release) : releases.index((fixed or last).release)]
    measured = {record.release for record in evidence if record.measured}
    return Span(
        good.release if good else None,
        first.release,
        last.release,
        fixed.release if fixed else None,
        tuple(release for release in inside if release not in measured),
        _changed(good, first) if good else {},
        bad_range.exact_start,
        bad_range.exact_end if fixed else None,
        first.verdict,
        first.signature,
    )


def reservation(exact: bool | None) -> str:
    """To follow the name of the release at which a change was first seen."""
    return {True: "", False: " or earlier", None: ", perhaps earlier"}[exact]


def as_lines(span: Span) -> list[str]:
    return [f"{name} {old or 'none'} → {new or 'none'}" for name, (old, new) in span.changed.items()]


def _changed(good: Record, bad: Record) -> dict[str, tuple[str | None, str | None]]:
    before, after = _setting(good), _setting(bad)
    names = {name for name, _ in before.items() ^ after.items()}
    return {name: (before.get(name), after.get(name)) for name in sorted(names)}


def _setting(record: Record) -> dict[str, str | None]:
    """The packages, and the rest of what could explain a failure in place of the release."""
    environment, hardware = record.environment or Installed(), record.hardware
    return {
        **environment.packages,
        "python": environment.python,
        "(image)": environment.image_id,
        "(runner)": record.runner,
        "(device)": hardware.model if hardware else None,
        "(driver)": hardware.driver if hardware else None,
    }
