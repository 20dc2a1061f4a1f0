"""What an oracle remembers of its full attempts, counted against the one failure that it follows."""

import threading
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

from msgspec import structs

from reprogrid.ledger.failures import failure_id, group_by_failure
from reprogrid.ledger.record import AttemptRecord, Record
from reprogrid.search.attempts import Tally
from reprogrid.search.variant import Variant
from reprogrid.support import versions
from reprogrid.verdict.identity import FailureId
from reprogrid.verdict.judge import PRECEDENCE

_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")


@dataclass
class _Seen:
    version: str = ""
    records: list[Record] = field(default_factory=list)
    failures: list[FailureId] = field(default_factory=list)
    passed: int = 0
    other: int = 0


class Results:
    """Only the failure of the `bad` variant counts, once there is one.

    A failure must be one that the scenario describes, unless `any_failure` will do. With `errors_fail`, an
    environment in which the workload cannot even start has failed too. Each attempt counts `weight` times.
    """

    def __init__(self, weight: int = 1, *, any_failure: bool = False, errors_fail: bool = False) -> None:
        self.bad: Variant | None = None
        self._weight, self._any_failure, self._errors_fail = weight, any_failure, errors_fail
        self._seen: dict[Hashable, _Seen] = defaultdict(_Seen)
        self._groups: dict[Hashable, int] = {}
        self._lock = threading.RLock()

    def add(self, variant: Variant, record: Record) -> None:
        with self._lock:
            seen = self._seen[variant.key]
            seen.version = record.release
            seen.records.append(record)
            # A fault may have ended the cell before or between its attempts.
            seen.other += all(each.verdict != record.verdict for each in record.observations)
            self.add_attempts(variant, record.observations, by_machine=record.error_cause == "machine")

    def add_attempts(
        self, variant: Variant, attempts: Iterable[AttemptRecord], *, by_machine: bool = False
    ) -> None:
        with self._lock:
            seen = self._seen[variant.key]
            for each in attempts:
                if self._is_failure(each, by_machine):
                    is_listed = each.verdict == "reproduced" and not self._any_failure
                    is_listed &= not (self._errors_fail and each.phase == "import")
                    seen.failures.append(replace(failure_id(each), described=is_listed))
                else:
                    seen.passed += each.verdict == "pass"
                    seen.other += each.verdict != "pass"
            # Anew each time, since a variant that shows two forms makes one failure of them.
            order = sorted(self._seen, key=lambda its: versions.sort_key(self._seen[its].version))
            groups = group_by_failure([self._seen[its].failures for its in order])
            self._groups = dict(zip(order, groups, strict=True))

    def records(self, variant: Variant) -> list[Record]:
        return self._seen.get(variant.key, _Seen()).records

    def failures(self, variant: Variant) -> list[FailureId]:
        return self._seen.get(variant.key, _Seen()).failures

    def fails_otherwise(self, variant: Variant) -> bool:
        return self._fails_otherwise(variant.key)

    def tally(self, variant: Variant) -> Tally:
        return self._tally(variant.key)

    @property
    def tallies(self) -> list[Tally]:
        return list(map(self._tally, self._groups))

    @property
    def has_rivals(self) -> bool:
        """Whether some variant has shown another failure that the scenario describes."""
        return any(
            self._fails_otherwise(key) and self._seen[key].failures[0].described for key in self._groups
        )

    def ambiguous(self) -> set[str]:
        """The signatures that stand for more than one failure."""
        groups = defaultdict(set)
        for key, group in self._groups.items():
            for each in self._seen[key].failures:
                groups[each.signature].add(group)
        return {signature for signature, its in groups.items() if len(its) > 1}

    def as_counted(self, variant: Variant, record: Record) -> Record:
        """With `reproduced` or `different` for what the judge could not know to be a failure."""
        if not self._errors_fail:
            return record

        def counted(each: AttemptRecord) -> AttemptRecord:
            if not self._is_failure(each, record.error_cause == "machine"):
                return each
            return structs.replace(
                each,
                verdict="different" if self.fails_otherwise(variant) else "reproduced",
                summary=each.summary.partition(": ")[2] if each.verdict == "error" else each.summary,
                signature=failure_id(each).signature,
            )

        attempts = tuple(map(counted, record.observations))
        first = min(attempts, key=lambda each: PRECEDENCE.index(each.verdict), default=None)
        if first is None or first.verdict not in ("reproduced", "different"):
            return record
        return structs.replace(
            record,
            verdict=first.verdict,
            summary=first.summary,
            signature=first.signature,
            error_cause=None,
            matched=sum(each.verdict == "reproduced" for each in attempts),
            observations=attempts,
        )

    def _fails_otherwise(self, key: Hashable) -> bool:
        with self._lock:
            has_failed = key in self._groups and bool(self._seen[key].failures)
            return has_failed and bool(self.bad and self._groups[key] != self._groups.get(self.bad.key))

    def _tally(self, key: Hashable) -> Tally:
        seen = self._seen.get(key, _Seen())
        if self._fails_otherwise(key):
            return Tally(other=len(seen.failures) + seen.other)
        return Tally(self._weight * len(seen.failures), self._weight * seen.passed, seen.other)

    def _is_failure(self, attempt: AttemptRecord, by_machine: bool) -> bool:
        if not attempt.symptoms or by_machine or attempt.signal in _FROM_OUTSIDE:
            return attempt.verdict == "reproduced"
        fails = {"reproduced": True, "different": self._any_failure, "error": self._errors_fail}
        return fails.get(attempt.verdict, False)
