"""What a search asks of each build, be that a release, a commit or a mix of packages."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, Protocol, TypeVar

from reprogrid.ledger.record import Record
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.schedule.search import SearchContext
from reprogrid.search.attempts import Tally, where_it_fails
from reprogrid.search.oracle import Oracle, weight
from reprogrid.search.results import Results
from reprogrid.search.runs import Runs
from reprogrid.search.variant import Variant
from reprogrid.verdict.identity import FailureId
from reprogrid.verdict.judge import PRECEDENCE

Build = TypeVar("Build")
_Asked = TypeVar("_Asked", contravariant=True)


class BuildTests(Protocol[_Asked]):
    """Of `OneFailure`, or of `OnePart` of a command. The searches cannot tell which."""

    def tally(self, build: _Asked, /) -> Tally: ...

    def measure(self, steps: Sequence[tuple[_Asked, int]], /) -> None: ...

    def why_skipped(self, build: _Asked, /) -> str: ...

    @property
    def is_flaky(self) -> bool: ...


def at_least_once(build: Build, tests: BuildTests[Build]) -> Tally:
    if not tests.tally(build).tested:
        tests.measure([(build, 1)])
    return tests.tally(build)


class OneFailure(Generic[Build]):
    """The oracle's full tests. `release_of` may be slow, so it is asked only once a build is to be run."""

    def __init__(
        self,
        context: SearchContext,
        cell: Cell,
        release_of: Callable[[Build], Release],
        *,
        any_failure: bool = False,
        errors_fail: bool = False,
        longest_wait: float = 0,
    ) -> None:
        self._release_of, self._variants = release_of, dict[Hashable, Variant]()
        self._results = Results(weight(cell), any_failure=any_failure, errors_fail=errors_fail)
        self._oracle = Oracle(
            cell=cell,
            runs=Runs(context.host),
            results=self._results,
            ledger=context.record,
            longest_wait=longest_wait,
        )

    @property
    def cell(self) -> Cell:
        return self._oracle.cell

    @property
    def on_failing(self) -> Tally:
        return where_it_fails(self._results.tallies)

    @property
    def is_flaky(self) -> bool:
        return bool(self.on_failing.passed)

    def follow(self, bad: Build) -> None:
        """From now on, only the failure of that build counts."""
        self._results.bad = self._variant(bad)

    def measure(self, steps: Sequence[tuple[Build, int]]) -> None:
        self._oracle.test_all([(self._variant(build), attempts) for build, attempts in steps])

    def tally(self, build: Build) -> Tally:
        variant = self._variants.get(self._key(build))
        return self._results.tally(variant) if variant else Tally()

    def records(self, build: Build) -> list[Record]:
        if not (variant := self._variants.get(self._key(build))):
            return []
        return [self._results.as_counted(variant, each) for each in self._results.records(variant)]

    def latest(self, build: Build) -> Record:
        """The last of the records with its worst verdict."""
        return min(reversed(self.records(build)), key=lambda each: PRECEDENCE.index(each.verdict))

    def failure_of(self, build: Build) -> FailureId:
        """The first that it showed."""
        return self._results.failures(self._variant(build))[0]

    def why_skipped(self, build: Build) -> str:
        record = self.latest(build)
        return f"it fails in another way: {record.summary}" if record.measured else record.summary

    def _key(self, build: Build) -> Hashable:
        return build

    def _variant(self, build: Build) -> Variant:
        if (key := self._key(build)) not in self._variants:
            self._variants[key] = Variant(self._release_of(build))
        return self._variants[key]
