"""Builds in their order, and what the oracle has said of each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from reprogrid.bisect import edges
from reprogrid.bisect.edges import Step
from reprogrid.ledger import failures
from reprogrid.ledger.record import Record
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.schedule.search import SearchContext
from reprogrid.search.attempts import Tally
from reprogrid.search.build_tests import OneFailure
from reprogrid.search.slowdowns import Slowdown
from reprogrid.support.concurrency import workers
from reprogrid.support.errors import Blocked, Broken


class ReleaseLine(OneFailure[int]):
    """`resolve` gives the build that one of the `releases` stands for, once the search comes to it."""

    def __init__(
        self,
        context: SearchContext,
        cell: Cell,
        releases: Sequence[Release],
        resolve: Callable[[Release], Release] = lambda release: release,
        longest_wait: float = 0,
    ) -> None:
        super().__init__(context, cell, lambda index: resolve(releases[index]), longest_wait=longest_wait)
        self.releases, self.tallies = releases, [Tally()] * len(releases)
        self.on_progress: Callable[[], None] = lambda: None

    def follow(self, bad: int) -> None:
        super().follow(bad)
        self._count()

    def add(self, index: int, record: Record) -> None:
        self._results.add(self._variant(index), record)
        self._count()

    def measure(self, steps: Sequence[Step]) -> None:
        try:
            super().measure(steps)
        finally:  # what was measured before the time ran out still counts
            self._count()

    def likely_edges(self, bad: int) -> list[int]:
        """Of a slowdown, by one timing of each release. Full tests then need to run only there."""
        slowdown = Slowdown.of(self.cell, self.failure_of(bad))
        if not slowdown or self.cell.row.need.kind != "cpu":
            return []
        good = self._oracle.runs.baseline(self.cell, slowdown.failure)
        oracle = replace(self._oracle, slowdown=slowdown, good=good)

        def test(index: int) -> Tally:
            try:
                return oracle.test(self._variant(index), quick=True)
            except (Blocked, Broken):
                return Tally(other=1)

        with workers(oracle.runs.host.jobs) as pool:
            found = edges.narrow(bad, list(self.tallies), test, pool.map)
        return [
            n for n in (found.last_good, found.first_bad, found.last_bad, found.first_fixed) if n is not None
        ]

    def signatures(self, indices: Iterable[int], *verdicts: str) -> dict[str, list[str]]:
        """The failures that those releases showed, each with its releases."""
        found, ambiguous = defaultdict(list), self._results.ambiguous()
        for index in indices:
            attempts = (each for record in self.records(index) for each in record.observations)
            shown = (failures.failure_id(each) for each in attempts if each.verdict in verdicts)
            for name in failures.names(shown, ambiguous):
                found[name].append(self.releases[index].version)
        return dict(found)

    def _count(self) -> None:
        self.tallies[:] = map(self.tally, range(len(self.releases)))
        if self._results.bad and self._results.tally(self._results.bad).failed:
            self.on_progress()
