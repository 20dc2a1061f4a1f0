"""Run a cell in many environments, and count each attempt against the failure of the bad one."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor

from msgspec.structs import replace

from reprogrid.bisect.edges import Tally, on_bad_releases
from reprogrid.environments.customer import release_of
from reprogrid.environments.pins import Pin, Pins
from reprogrid.execution.cell import Outcome, run_cell
from reprogrid.ledger.failures import is_one_failure
from reprogrid.ledger.record import Attempt, Record
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure
from reprogrid.schedule.search import SearchContext
from reprogrid.support.text import one_line
from reprogrid.verdict.judge import PRECEDENCE
from reprogrid.verdict.likeness import same_failure
from reprogrid.verdict.speed import LEAST_ROUNDS

# Elsewhere these say that an environment is unfit to judge anything. Here the good one shows that it is fit.
_AT_IMPORT = (Failure(kind="exception", phase="import"), Failure(kind="crash", phase="import"))
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")


class CellTrials:
    def __init__(self, context: SearchContext, cell: Cell, bad: Pins, pool: Executor) -> None:
        self._context, self._pool, self.bad = context, pool, bad
        self.good: Pins | None = None  # once it is known
        self._is_described = not cell.row.is_guard
        self._weight = LEAST_ROUNDS if cell.row.is_relative else 1
        sought = cell.row.failures or (Failure(kind="exception"),)
        row = replace(cell.row, failure=(*sought, *_AT_IMPORT), requires=None, fails=None, passes=None)
        # The SDK's smoke test may fail for the very reason that is being looked for.
        sdk = replace(cell.sdk, recipe=replace(cell.sdk.recipe, smoke=None))
        self.cell = replace(cell, row=replace(row, role="report"), sdk=sdk, python=None)
        self._records: dict[frozenset[Pin], list[Record]] = defaultdict(list)

    def set_timeout(self, seconds: float) -> None:
        self.cell = replace(self.cell, row=replace(self.cell.row, timeout=seconds))

    def records(self, mix: Pins) -> list[Record]:
        return self._records[frozenset(mix.values())]

    def tally(self, mix: Pins) -> Tally:
        return self._tally(self.records(mix))

    @property
    def tested(self) -> int:
        return sum(map(bool, self._records.values()))

    @property
    def on_failing(self) -> Tally:
        return on_bad_releases([self._tally(each) for each in self._records.values()])

    @property
    def is_flaky(self) -> bool:
        return bool(self.on_failing.passed)

    @property
    def failures(self) -> list[Attempt]:
        """Those of the bad environment, which are what is looked for."""
        return [a for each in self.records(self.bad) for a in each.observations if self._is_failure(a, each)]

    def measure(self, steps: Sequence[tuple[Pins, int]]) -> None:
        for mix, _ in steps:
            if self.good and not self.records(mix):
                self._context.host.observer.tell(f"trying the good environment with {self._changes(mix)}")
        running = [(mix, self._pool.submit(self._run, mix, attempts)) for mix, attempts in steps]
        for mix, done in running:
            outcome = done.result()
            self.records(mix).append(outcome.record)
            self._context.record(Outcome(self._relabelled(outcome.record), outcome.logs))

    @property
    def summary(self) -> str:
        """An exception without a message is told with the last one before it in the log."""
        summary, log = self.latest(self.bad).summary, self.failures[0].excerpt
        earlier = re.findall(r"(?m)^[\w.]+(?:Error|Exception): .+", log) if summary.endswith(":") else []
        return f"{summary[:-1]}, after {earlier[-1]}" if earlier else summary

    def latest(self, mix: Pins) -> Record:
        """The last record that did not pass, if there is one."""
        records = [self._relabelled(each) for each in reversed(self.records(mix))]
        return min(records, key=lambda each: PRECEDENCE.index(each.verdict))

    def why_skipped(self, mix: Pins) -> str:
        record = self.latest(mix)
        return f"it fails in another way: {record.summary}" if record.measured else record.summary

    def _changes(self, mix: Pins) -> str:
        good = self.good or {}
        changed = [f"{name} {pin.version}" for name, pin in sorted(mix.items()) if good.get(name) != pin]
        return one_line(", ".join([*changed, *(f"no {name}" for name in good if name not in mix)]), 200)

    def _run(self, mix: Pins, attempts: int) -> Outcome:
        row = self.cell.row
        repeat = max(math.ceil(attempts / self._weight), 1 if self.records(mix) else row.repeat)
        release = release_of(mix, self.cell.sdk, row.need.kind)
        cell = replace(self.cell, release=release, row=replace(row, repeat=repeat))
        # Two crashes differ only in their native stacks. gdb is slow, so the first must do.
        return run_cell(cell, self._context.host, native_stacks=not self.tally(mix).failed)

    def _tally(self, records: Sequence[Record]) -> Tally:
        attempts = [(each, record) for record in records for each in record.observations]
        known = self.failures
        failed = sum(self._is_sought(each, record, known) for each, record in attempts)
        passed = sum(each.verdict == "pass" for each, _ in attempts)
        unfinished = sum(each.verdict in ("error", "blocked") and not each.observations for each in records)
        return Tally(
            self._weight * failed, self._weight * passed, len(attempts) - failed - passed + unfinished
        )

    def _is_failure(self, attempt: Attempt, record: Record) -> bool:
        """An `error` with symptoms is an import that failed, unless the machine is to blame."""
        if not attempt.symptoms or record.error_cause == "machine" or attempt.signal in _FROM_OUTSIDE:
            return attempt.verdict == "reproduced"
        return attempt.verdict != "different" or not self._is_described

    def _is_sought(self, attempt: Attempt, record: Record, known: Sequence[Attempt]) -> bool:
        def is_like(other: Attempt) -> bool:
            as_described = all(a.verdict == "reproduced" and a.phase != "import" for a in (attempt, other))
            if self._is_described and as_described:
                return is_one_failure(attempt, other)
            return same_failure(attempt.symptoms, other.symptoms)

        return self._is_failure(attempt, record) and any(map(is_like, known))

    def _relabelled(self, record: Record) -> Record:
        """With `reproduced` for the bad environment's failure, and `different` for any other."""
        known, attempts = self.failures, []
        for each in record.observations:
            if self._is_failure(each, record):
                verdict = "reproduced" if self._is_sought(each, record, known) else "different"
                summary = each.summary.partition(": ")[2] if each.verdict == "error" else each.summary
                signature = each.signature or each.symptoms[0].signature
                each = replace(each, verdict=verdict, summary=summary, signature=signature)
            attempts.append(each)
        first = min(attempts, key=lambda each: PRECEDENCE.index(each.verdict), default=None)
        if first is None or first.verdict not in ("reproduced", "different"):
            return record
        return replace(
            record,
            verdict=first.verdict,
            summary=first.summary,
            signature=first.signature,
            error_cause=None,
            matched=sum(each.verdict == "reproduced" for each in attempts),
            observations=tuple(attempts),
        )
