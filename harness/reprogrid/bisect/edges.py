"""The search for a failure's range, as pure functions of what has been seen so far.

Only the two passes at the edges decide the result, so the search moves on cheap evidence and then
repeats those two until a flaky failure could hardly have hidden in them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from reprogrid.search.attempts import (
    ATTEMPTS_FOR_RATE,
    ATTEMPTS_TO_SHOW,
    MAX_ATTEMPTS,
    RISK,
    Tally,
    attempts_needed,
    risk_of_luck,
    where_it_fails,
)
from reprogrid.search.build_tests import Build, BuildTests

MAX_SKIPS_IN_A_ROW = 8  # the oldest releases often cannot load a model at all
# Once an edge has this many times the attempts of the bad releases, one more attempt tells more there.
_LOPSIDED = 3


@dataclass(frozen=True)
class Edges:
    """Indices into the releases."""

    last_good: int | None
    first_bad: int
    last_bad: int
    first_fixed: int | None
    confidence: float  # that the passes at the edges are no lucky streak


Step = tuple[int, int]  # a release, and how many attempts to make at it
# Runs the steps, perhaps side by side, and updates the tallies. A step may change how others are counted.
Measure = Callable[[Sequence[Step]], None]


def along(
    chain: Sequence[Build],
    tally: Callable[[Build], Tally],
    run: Callable[[Sequence[tuple[Build, int]]], None],
) -> tuple[list[Tally], Measure]:
    """Any builds as the releases of a search."""
    tallies = list(map(tally, chain))

    def measure(steps: Sequence[Step]) -> None:
        run([(chain[index], attempts) for index, attempts in steps])
        tallies[:] = map(tally, chain)

    return tallies, measure


def find_failing(tallies: Sequence[Tally], measure: Measure, hints: Sequence[int] = ()) -> int | None:
    """Spread out over the releases, `hints` first, then again with more attempts in case it is flaky."""
    order = list(dict.fromkeys([*hints, *_spread(len(tallies))]))
    for attempts in (1, 3, 8):
        for index in order:
            if not tallies[index].other:
                measure([(index, attempts)])
                if tallies[index].failed:
                    return index
    return None


def shows(bad: int, tallies: Sequence[Tally], measure: Measure) -> bool:
    """Whether the release fails as reported, with enough attempts made to guess how often."""
    while not tallies[bad].failed and not tallies[bad].other and tallies[bad].passed < ATTEMPTS_TO_SHOW:
        measure([(bad, min(max(1, tallies[bad].passed), ATTEMPTS_TO_SHOW - tallies[bad].passed))])
    if tallies[bad].failed and tallies[bad].made < ATTEMPTS_FOR_RATE:
        measure([(bad, 1)] * (ATTEMPTS_FOR_RATE - tallies[bad].made))
    return bool(tallies[bad].failed)


def shows_on(build: Build, tests: BuildTests[Build]) -> bool:
    return shows(0, *along([build], tests.tally, tests.measure))


def confirm(good: Build, failing: Sequence[Build], tests: BuildTests[Build]) -> float:
    """Repeats it as the edge before the first of the `failing`. The others tell how often it fails."""
    return search(1, *along([good, *failing], tests.tally, tests.measure)).confidence


def search(bad: int, tallies: Sequence[Tally], measure: Measure, *, scan: bool = False) -> Edges:
    """`bad` must have failed. With `scan`, every release is run as thoroughly as an edge."""
    while True:
        steps = [step for side in _sides(bad, tallies) if (step := _next_step(side, tallies))]
        if not steps:
            found = so_far(bad, tallies)
            doubtful = range(len(tallies)) if scan else (found.last_good, found.first_fixed)
            wanted = (_to_be_sure(n, found, tallies) for n in doubtful if n is not None)
            steps = list(dict(filter(None, wanted)).items())
        if not steps:
            return found
        measure(steps)


def narrow(
    bad: int, tallies: list[Tally], test: Callable[[int], Tally], each: Callable[..., Iterable[Tally]] = map
) -> Edges:
    """One test a release, for a caller that confirms the edge itself. `each` may be a pool's `map`."""
    while indices := [step[0] for side in _sides(bad, tallies) if (step := _next_step(side, tallies))]:
        for index, tally in zip(indices, each(test, indices), strict=True):
            tallies[index] = tally
    return so_far(bad, tallies)


def so_far(bad: int, tallies: Sequence[Tally]) -> Edges:
    """The range as far as it is known, which holds for a search that was cut short too."""
    sides = _sides(bad, tallies)
    goods = [_first_good(side, tallies) for side in sides]
    inside = [
        side if good is None else side[: side.index(good)] for side, good in zip(sides, goods, strict=True)
    ]
    failing = [bad, *(n for side in inside for n in side if tallies[n].failed)]
    ends = min(failing), max(failing)
    # Either edge can be the lucky one, so their risks add up.
    risk = sum(
        risk_of_luck(_held_against(end, tallies), tallies[good].passed)
        for end, good in zip(ends, goods, strict=True)
        if good is not None
    )
    return Edges(goods[0], *ends, goods[1], max(0, 1 - risk))


def is_surely_good(index: int, found: Edges, tallies: Sequence[Tally]) -> bool:
    """A pass or two say little of a release while the failure is flaky."""
    bad = _held_against(found.first_bad if index < found.first_bad else found.last_bad, tallies)
    return tallies[index].good and (
        not where_it_fails(tallies).passed or tallies[index].passed >= attempts_needed(bad)
    )


def attempts_per_step(tallies: Iterable[Tally]) -> int:
    """Enough to show the failure 3 times in 4, or more."""
    bad = where_it_fails(tallies)
    return min(round(1.4 * bad.made / bad.failed), ATTEMPTS_TO_SHOW)


def _held_against(end: int, tallies: Sequence[Tally]) -> Tally:
    """A flaky failure's rate varies by release, so an edge is then held against its neighbour alone."""
    pooled = where_it_fails(tallies)
    return tallies[end] if pooled.passed else pooled


def _to_be_sure(index: int, found: Edges, tallies: Sequence[Tally]) -> Step | None:
    """More attempts at a release that has not failed, or at the bad one that it is held against."""
    tally = tallies[index]
    if tally.failed or tally.other:
        return None
    end = found.first_bad if index < found.first_bad else found.last_bad
    bad = _held_against(end, tallies)
    needed = attempts_needed(bad)
    is_spent = tallies[end].other or bad.made >= MAX_ATTEMPTS
    wanted = needed if is_spent else min(needed, _LOPSIDED * bad.made)
    if tally.passed < wanted:
        return index, wanted - tally.passed
    if is_spent or risk_of_luck(bad, tally.passed) <= RISK:
        return None
    return end, max(1, bad.made // 3)


def _sides(bad: int, tallies: Sequence[Tally]) -> tuple[range, range]:
    return range(bad - 1, -1, -1), range(bad + 1, len(tallies))


def _next_step(side: range, tallies: Sequence[Tally]) -> Step | None:
    """`side` leads away from the bad release. Gallop along it to a release that does not fail, then halve."""
    good = _first_good(side, tallies)
    inside = side if good is None else side[: side.index(good)]
    reach = max((place + 1 for place, n in enumerate(inside) if tallies[n].failed), default=0)
    beyond = inside[reach:]
    untested = [n for n in beyond if not tallies[n].tested]
    if not untested:
        return None
    attempts = attempts_per_step(tallies)
    if good is not None:
        return untested[(len(untested) - 1) // 2], attempts
    skips = [place for place, n in enumerate(beyond) if tallies[n].skipped]
    if skips and skips[0] == 0:
        # Past a skipped release nothing can be inferred, so go one by one.
        gave_up = beyond.index(untested[0]) >= MAX_SKIPS_IN_A_ROW
        return None if gave_up else (untested[0], attempts)
    if skips:
        return beyond[(skips[0] - 1) // 2], attempts
    return beyond[min(3 * reach, len(beyond) - 1)], attempts


def _first_good(side: range, tallies: Sequence[Tally]) -> int | None:
    return next((n for n in side if tallies[n].good), None)


def _spread(count: int) -> Iterator[int]:
    """Newest first, then ever finer between those already given."""
    stride = 1 << count.bit_length()
    while stride:
        yield from range(count - 1, -1, -stride)
        stride //= 2
