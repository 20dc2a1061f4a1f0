"""The smallest set of changes that shows a failure, and each one's first bad version. Nothing is run here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Protocol

from reprogrid.bisect import edges
from reprogrid.bisect.edges import Edges, Step
from reprogrid.environments.pins import Pins
from reprogrid.explain.mixes import Change, Mixes
from reprogrid.search.attempts import MAX_ATTEMPTS, Tally

_MOST_TO_COMBINE = 4  # changes of which every subset is tried

# An environment, worked out only if the search comes to it. None if there is no such environment.
Link = Callable[[], Pins | None]


class MixOracle(Protocol):
    def tally(self, mix: Pins) -> Tally: ...

    def measure(self, steps: Sequence[tuple[Pins, int]]) -> None: ...

    @property
    def is_flaky(self) -> bool: ...


@dataclass(frozen=True)
class CulpritSet:
    """`culprits` are the changes without which `mix` passes. It has others only so that they can run."""

    mix: Pins
    culprits: dict[Change, Pins]  # each with the mix that lacks it
    companions: tuple[str, ...]


def smallest_cause(mixes: Mixes, tests: MixOracle, likely: Sequence[Change] = ()) -> CulpritSet:
    """The bad environment must have failed, and the good one passed. `likely` ones go first, alone."""

    def mix(changes: Sequence[Change]) -> Pins:
        return mixes.mix(mixes.brought(changes))

    kept: list[Change] = []
    rest = mixes.changes()
    if hit := next((each for each in likely if _shows(mix([each]), mixes.bad, tests)), None):
        rest = [each for each in rest if each[0] in mixes.brought([hit])]
    while rest and not _shows(mix(kept), mix([*kept, *rest]), tests):
        first = _first_to_show([mix([*kept, *rest[:n]]) for n in range(len(rest) + 1)], tests)
        kept += rest[first - 1 : first]
        brought = mixes.brought(kept)
        rest = [each for each in rest[: max(0, first - 1)] if each[0] not in brought]
    kept = _without_needless(kept, mix, tests)
    whole = mixes.brought(kept)
    without = {each: mixes.mix(whole - set(each)) for each in kept}
    for each in without.values():
        _shows(each, mix(kept), tests)
    culprits = {change: rest for change, rest in without.items() if tests.tally(rest).good}
    if not culprits:  # none of them runs without the others
        culprits = {tuple(sorted(name for each in kept for name in each)): mixes.good}
    return CulpritSet(mix(kept), culprits, tuple(sorted(whole.difference(*culprits))))


def _without_needless(
    kept: list[Change], mix: Callable[[Sequence[Change]], Pins], tests: MixOracle
) -> list[Change]:
    """A change may be there only to mend what another, which is as innocent, breaks."""
    sizes = range(1, len(kept)) if len(kept) <= _MOST_TO_COMBINE else [len(kept) - 1]
    for fewer in (list(each) for size in sizes for each in combinations(kept, size)):
        if _shows(mix(fewer), mix(kept), tests):
            return _without_needless(fewer, mix, tests)
    return kept


def _shows(mix: Pins, failing: Pins, tests: MixOracle) -> bool:
    if not tests.tally(mix).tested:
        tests.measure([(mix, 1)])
    return _first_to_show([mix, failing], tests) == 0


def _first_to_show(chain: Sequence[Pins], tests: MixOracle) -> int:
    """Here a mix only shows the failure or does not. That it is good is never concluded from this."""

    def tally(index: int) -> Tally:
        seen = tests.tally(chain[index])
        is_settled = seen.skipped or (seen.good and not tests.is_flaky)
        return Tally(passed=MAX_ATTEMPTS) if is_settled else seen

    return _search(
        len(chain), tally, lambda steps: tests.measure([(chain[n], k) for n, k in steps])
    ).first_bad


def first_bad(chain: Sequence[Link], tests: MixOracle, run: Iterable[int] = ()) -> tuple[Edges, list[Tally]]:
    """Along a chain of environments, of which the first, the last and those at `run` have been run."""
    links = [cache(link) for link in chain]
    reached = {0, len(chain) - 1, *run}

    def tally(index: int) -> Tally:
        if index not in reached:
            return Tally()
        return Tally(other=1) if (mix := links[index]()) is None else tests.tally(mix)

    def measure(steps: Sequence[Step]) -> None:
        reached.update(index for index, _ in steps)
        tests.measure([(mix, count) for index, count in steps if (mix := links[index]()) is not None])

    return _search(len(chain), tally, measure), [tally(index) for index in range(len(chain))]


def _search(length: int, tally: Callable[[int], Tally], run: edges.Measure) -> Edges:
    tallies = [tally(index) for index in range(length)]

    def measure(steps: Sequence[Step]) -> None:
        run(steps)
        tallies[:] = map(tally, range(length))

    return edges.search(length - 1, tallies, measure)
