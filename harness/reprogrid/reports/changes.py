"""Regression windows, with whatever else changed where the failure starts."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from reprogrid.ledger.record import Installed, Record
from reprogrid.reports.grid import windows


class Span(Struct, frozen=True, gc=False):
    """Named as in `bisect --json`. Only a pass is a `last_good` or a `first_fixed`."""

    last_good: str | None
    first_bad: str
    last_bad: str
    first_fixed: str | None
    skipped: tuple[str, ...]  # recorded inside the window or at its edges, but not measured
    changed: dict[str, tuple[str | None, str | None]]  # from last_good to first_bad; None is absent


def spans(evidence: Sequence[Record], line: Sequence[Record]) -> Iterator[Span]:
    """`evidence` is the part of the line that counts."""
    if not any(record.verdict == "reproduced" for record in evidence):
        return
    places = {record.release: place for place, record in enumerate(line)}
    measured = {record.release for record in evidence if record.measured}
    for window in windows(evidence):
        good, fixed = (
            each if each and each.verdict == "pass" else None for each in (window.before, window.after)
        )
        inside = line[places[(good or window.first_bad).release] : places[(fixed or window.last_bad).release]]
        yield Span(
            good.release if good else None,
            window.first_bad.release,
            window.last_bad.release,
            fixed.release if fixed else None,
            tuple(record.release for record in inside if record.release not in measured),
            _changed(good, window.first_bad) if good else {},
        )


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
