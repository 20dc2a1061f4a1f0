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
from reprogrid.search.oracle import Oracle, weight
from reprogrid.search.results import Results
from reprogrid.search.runs import Runs
from reprogrid.search.slowdowns import Slowdown
from reprogrid.search.variant import Variant
from reprogrid.support.concurrency import workers
from reprogrid.support.errors import Blocked, Broken


class ReleaseLine:
    """`resolve` gives the build that one of the `releases` stands for, once the search comes to it."""

    def __init__(
        self,
        context: SearchContext,
        cell: Cell,
        releases: Sequence[Release],
        resolve: Callable[[Release], Release] = lambda release: release,
        longest_wait: float = 0,
    ) -> None:
        self.cell, self.releases, self._resolve = cell, releases, resolve
        self.tallies = [Tally()] * len(releases)
        self.on_progress: Callable[[], None] = lambda: None
        self._results, self._variants = Results(weight(cell)), dict[int, Variant]()
        self._oracle = Oracle(
            cell=cell,
            runs=Runs(context.host),
            results=self._results,
            ledger=context.record,
            longest_wait=longest_wait,
        )

    def records(self, index: int) -> list[Record]:
        return self._results.records(self._variants[index]) if index in self._variants else []

    def follow(self, bad: int) -> None:
        """From now on, only the failure of that release counts."""
        self._results.bad = self._variant(bad)
        self._count()

    def add(self, index: int, record: Record) -> None:
        self._results.add(self._variant(index), record)
        self._count()

    def measure(self, steps: Sequence[Step]) -> None:
        try:
            self._oracle.test_all([(self._variant(index), attempts) for index, attempts in steps])
        finally:  # what was measured before the time ran out still counts
            self._count()

    def likely_edges(self, bad: int) -> list[int]:
        """Of a slowdown, by one timing of each release. Full tests then need to run only there."""
        slowdown = Slowdown.of(self.cell, self._results.failures(self._variant(bad))[0])
        if not slowdown or self.cell.row.need.kind != "cpu":
            return []
        good = self._oracle.runs.baseline(self.cell, slowdown.failure)
        oracle, tallies = replace(self._oracle, slowdown=slowdown, good=good), list(self.tallies)

        def test(index: int) -> Tally:
            try:
                return oracle.test(self._variant(index), quick=True)
            except (Blocked, Broken):
                return Tally(other=1)

        def measure(steps: Sequence[Step]) -> None:
            indices = [index for index, _ in steps]
            for index, tally in zip(indices, pool.map(test, indices), strict=True):
                tallies[index] += tally

        with workers(oracle.runs.host.jobs) as pool:
            found = edges.narrow(bad, tallies, measure)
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

    def _variant(self, index: int) -> Variant:
        if index not in self._variants:
            self._variants[index] = Variant(self._resolve(self.releases[index]))
        return self._variants[index]

    def _count(self) -> None:
        for index, variant in self._variants.items():
            self.tallies[index] = self._results.tally(variant)
        if self._results.bad and self._results.tally(self._results.bad).failed:
            self.on_progress()
