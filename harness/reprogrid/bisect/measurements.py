"""What a bisection has seen of each release, counted against the one failure that it follows."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, as_completed

from msgspec.structs import replace

from reprogrid.bisect.edges import Step, Tally
from reprogrid.ledger import failures
from reprogrid.ledger.record import Attempt, Record
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.schedule.search import SearchContext
from reprogrid.verdict.speed import LEAST_ROUNDS

# One bug may take either of two forms by chance. So many failures without the first show a second bug.
_FAILURES_TO_TELL_APART = 5


class Measurements:
    def __init__(
        self,
        context: SearchContext,
        cell: Cell,
        releases: Sequence[Release],
        pool: Executor,
        cell_for: Callable[[Release], Cell] | None = None,
    ) -> None:
        self.cell, self.releases = cell, releases
        self._cell_for = cell_for or (lambda release: replace(cell, release=release))
        self.records: list[list[Record]] = [[] for _ in releases]
        self.tallies = [Tally()] * len(releases)
        self._context, self._pool = context, pool
        self._groups = list(range(len(releases)))
        self._bad: int | None = None
        # An attempt that is measured against another release has run its own in that many processes.
        self._weight = LEAST_ROUNDS if cell.row.is_relative and not context.shortcut else 1
        self._on_progress: Callable[[], None] = lambda: None

    def hold_to(self, bad: int, on_progress: Callable[[], None]) -> None:
        """From now on, only the failure of that release counts."""
        self._bad, self._on_progress = bad, on_progress

    def add(self, index: int, record: Record) -> None:
        self.records[index].append(record)
        self._count()

    def measure(self, steps: Sequence[Step]) -> None:
        self._run(steps)
        others = [n for n, _ in steps if self.tallies[n].skipped and self._failures(n)]
        if others and self._bad is not None:
            lacking = {n: _FAILURES_TO_TELL_APART - self._failures(n) for n in [*others, self._bad]}
            self._run([(index, attempts) for index, attempts in lacking.items() if attempts > 0])

    def signatures(self, indices: Iterable[int], *verdicts: str) -> dict[str, list[str]]:
        """The failures that those releases showed, each with its releases."""
        groups = defaultdict(set)
        for group, shown in zip(self._groups, self._shown(), strict=True):
            for attempt in shown:
                groups[attempt.signature].add(group)
        ambiguous = [signature for signature, its in groups.items() if len(its) > 1]
        found = defaultdict(list)
        for index in indices:
            attempts = (each for record in self.records[index] for each in record.observations)
            for name in failures.names((each for each in attempts if each.verdict in verdicts), ambiguous):
                found[name].append(self.releases[index].version)
        return dict(found)

    def _run(self, steps: Sequence[Step]) -> None:
        running = {self._pool.submit(self._record, *step): step[0] for step in steps}
        for done in as_completed(running):
            self.add(running[done], done.result())

    def _record(self, index: int, attempts: int) -> Record:
        row, attempts = self.cell.row, math.ceil(attempts / self._weight)
        row = replace(row, repeat=max(attempts, 1 if self.records[index] else row.repeat))
        # Two crashes differ only in their native stacks. gdb is slow, so a release's first few must do.
        can_crash = any(failure.kind == "crash" for failure in row.failures)
        # On a framework's libraries it takes longer than all of a script's runs, so there the first must.
        differ = any(tally.skipped and self._failures(n) for n, tally in enumerate(self.tallies))
        traced = can_crash and self._failures(index) < (_FAILURES_TO_TELL_APART if differ or row.model else 1)
        cell = replace(self._cell_for(self.releases[index]), row=row, fresh_stacks=traced)
        return self._context.check(cell)

    def _failures(self, index: int) -> int:
        return sum(record.matched for record in self.records[index])

    def _shown(self) -> list[list[Attempt]]:
        return [[each for r in records for each in failures.reproducing(r)] for records in self.records]

    def _count(self) -> None:
        """Anew each time, since a release that shows two forms makes one failure of them."""
        shown = self._shown()
        groups = self._groups = failures.group_by_failure(shown)
        for index, records in enumerate(self.records):
            is_another = shown[index] and self._bad is not None and groups[index] != groups[self._bad]
            self.tallies[index] = Tally(other=1) if is_another else _tally(records, self._weight)
        if self._bad is not None and self.tallies[self._bad].failed:
            self._on_progress()


def _tally(records: Sequence[Record], weight: int) -> Tally:
    return Tally(
        weight * sum(record.matched for record in records),
        weight * sum(each.verdict == "pass" for record in records for each in record.observations),
        sum(record.verdict not in ("pass", "reproduced") for record in records),
    )
