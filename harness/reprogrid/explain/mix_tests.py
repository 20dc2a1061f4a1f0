"""The oracle, asked about mixes of two environments' packages."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

from msgspec import structs

from reprogrid.environments.customer import release_of
from reprogrid.environments.pins import Pins
from reprogrid.explain.mixes import describe_mix
from reprogrid.ledger.record import AttemptRecord
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure
from reprogrid.schedule.search import SearchContext
from reprogrid.search.build_tests import OneFailure
from reprogrid.search.timeouts import with_timeout

# Elsewhere these say that an environment is unfit to judge anything. Here the good one shows that it is fit.
_AT_IMPORT = (Failure(kind="exception", phase="import"), Failure(kind="crash", phase="import"))


class MixTests(OneFailure[Pins]):
    def __init__(self, context: SearchContext, cell: Cell, bad: Pins) -> None:
        self.good: Pins | None = None  # once it is known
        failures = (*(cell.row.failures or [Failure(kind="exception")]), *_AT_IMPORT)
        row = structs.replace(
            cell.row, failure=failures, requires=None, fails=None, passes=None, role="report"
        )
        # The SDK's smoke test may fail for the very reason that is being looked for.
        sdk = structs.replace(cell.sdk, recipe=structs.replace(cell.sdk.recipe, smoke=None))
        super().__init__(
            context,
            structs.replace(cell, row=row, sdk=sdk, python=None),
            lambda mix: release_of(mix, sdk, row.need.kind),
            any_failure=cell.row.is_regression_test,
            errors_fail=True,
        )
        self.follow(bad)

    def follow(self, bad: Pins) -> None:
        super().follow(bad)
        self._bad = bad

    def set_timeout(self, seconds: float) -> None:
        self._oracle = replace(self._oracle, cell=with_timeout(self.cell, seconds))

    @property
    def tested(self) -> int:
        return len(self._results.tallies)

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
        super().measure(steps)

    def _key(self, build: Pins) -> Hashable:
        return frozenset(build.values())
