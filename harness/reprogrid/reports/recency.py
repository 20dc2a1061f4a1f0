"""Which records are the latest, without comparing the times of different clocks."""

from collections.abc import Sequence

from reprogrid.ledger.record import Record

# Where the order is not known, bad news speaks.
_GRAVITY = ("different", "reproduced", "error", "blocked", "pass")


def unsuperseded(records: Sequence[Record]) -> list[Record]:
    """Those that no other `is_after`, in one pass: a nightly run adds a clock every night."""
    last = {(each.host, each.clock): each for each in sorted(records, key=lambda each: each.time)}
    followed = {run for each in records for run in each.follows}
    return [each for each in last.values() if each.run not in followed] or list(last.values())


def gravest(records: Sequence[Record]) -> Record:
    return min(
        records,
        key=lambda each: (
            _GRAVITY.index(each.verdict),
            each.signature or "",
            each.build,
            each.hash,
            each.host,
        ),
    )


def newest(records: Sequence[Record]) -> Record:
    return gravest(unsuperseded(records))
