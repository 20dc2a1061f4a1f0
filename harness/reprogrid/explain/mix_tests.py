"""The oracle, asked about mixes of two environments' packages."""

import re
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from reprogrid.environments.customer import release_of
from reprogrid.environments.pins import Pin, Pins
from reprogrid.explain.mixes import describe_mix
from reprogrid.ledger.record import AttemptRecord, Record
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure
from reprogrid.schedule.search import SearchContext
from reprogrid.search.attempts import Tally, where_it_fails
from reprogrid.search.oracle import Oracle, weight
from reprogrid.search.results import Results
from reprogrid.search.runs import Runs
from reprogrid.search.timeouts import with_timeout
from reprogrid.search.variant import Variant
from reprogrid.verdict.judge import PRECEDENCE

# Elsewhere these say that an environment is unfit to judge anything. Here the good one shows that it is fit.
_AT_IMPORT = (Failure(kind="exception", phase="import"), Failure(kind="crash", phase="import"))


class MixTests:
    def __init__(self, context: SearchContext, cell: Cell, bad: Pins) -> None:
        self.good: Pins | None = None  # once it is known
        self._results = Results(weight(cell), any_failure=cell.row.is_regression_test, errors_fail=True)
        self._variants: dict[frozenset[Pin], Variant] = {}
        failures = (*(cell.row.failures or [Failure(kind="exception")]), *_AT_IMPORT)
        row = structs.replace(
            cell.row, failure=failures, requires=None, fails=None, passes=None, role="report"
        )
        # The SDK's smoke test may fail for the very reason that is being looked for.
        sdk = structs.replace(cell.sdk, recipe=structs.replace(cell.sdk.recipe, smoke=None))
        cell = structs.replace(cell, row=row, sdk=sdk, python=None)
        self._oracle = Oracle(
            cell=cell, runs=Runs(context.host), results=self._results, ledger=context.record
        )
        self.follow(bad)

    @property
    def cell(self) -> Cell:
        return self._oracle.cell

    def follow(self, bad: Pins) -> None:
        """From now on, only the failure of that mix counts."""
        self._bad, self._results.bad = bad, self._variant(bad)

    def set_timeout(self, seconds: float) -> None:
        self._oracle = replace(self._oracle, cell=with_timeout(self.cell, seconds))

    def records(self, mix: Pins) -> list[Record]:
        variant = self._variant(mix)
        return [self._results.as_counted(variant, each) for each in self._results.records(variant)]

    def tally(self, mix: Pins) -> Tally:
        return self._results.tally(self._variant(mix))

    @property
    def tested(self) -> int:
        return len(self._results.tallies)

    @property
    def on_failing(self) -> Tally:
        return where_it_fails(self._results.tallies)

    @property
    def is_flaky(self) -> bool:
        return bool(self.on_failing.passed)

    @property
    def failure(self) -> AttemptRecord:
        """The bad environment's first."""
        return next(
            a for each in self.records(self._bad) for a in each.observations if a.verdict == "reproduced"
        )

    @property
    def summary(self) -> str:
        """An exception without a message is told with the last one before it in the log."""
        summary, log = self.latest(self._bad).summary, self.failure.excerpt
        earlier = re.findall(r"(?m)^[\w.]+(?:Error|Exception): .+", log) if summary.endswith(":") else []
        return f"{summary[:-1]}, after {earlier[-1]}" if earlier else summary

    def measure(self, steps: Sequence[tuple[Pins, int]]) -> None:
        for mix, _ in steps:
            if self.good and not self.tally(mix).tested:
                self._oracle.runs.host.observer.tell(
                    f"trying the good environment with {describe_mix(self.good, mix)}"
                )
        self._oracle.test_all([(self._variant(mix), attempts) for mix, attempts in steps])

    def latest(self, mix: Pins) -> Record:
        """The last record that did not pass, if there is one."""
        return min(reversed(self.records(mix)), key=lambda each: PRECEDENCE.index(each.verdict))

    def why_skipped(self, mix: Pins) -> str:
        record = self.latest(mix)
        return f"it fails in another way: {record.summary}" if record.measured else record.summary

    def _variant(self, mix: Pins) -> Variant:
        if (key := frozenset(mix.values())) not in self._variants:
            self._variants[key] = Variant(release_of(mix, self.cell.sdk, self.cell.row.need.kind))
        return self._variants[key]
