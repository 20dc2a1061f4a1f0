"""The search for a failure's window, as pure functions of what has been seen so far.

Only the two passes at the edges decide the result, so the search moves on cheap evidence and then
repeats those two until a flaky failure could hardly have hidden in them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

ATTEMPTS_TO_SHOW = 20  # a failure with a rate of 30% hides from these once in 1,250 times
ATTEMPTS_FOR_RATE = 3
MAX_ATTEMPTS = 200
MAX_SKIPS_IN_A_ROW = 8  # the oldest releases often cannot load a model at all
_SEARCH_RISK, _EDGE_RISK = 0.25, 0.002


@dataclass(frozen=True)
class Tally:
    """One release's attempts."""

    failed: int = 0  # as reported
    passed: int = 0
    other: int = 0  # different, blocked or error

    @property
    def tested(self) -> bool:
        return bool(self.failed or self.passed or self.other)

    @property
    def good(self) -> bool:
        return bool(self.passed) and not self.failed and not self.other

    @property
    def skipped(self) -> bool:
        return bool(self.other) and not self.failed

    def __add__(self, more: "Tally") -> "Tally":
        return Tally(self.failed + more.failed, self.passed + more.passed, self.other + more.other)


@dataclass(frozen=True)
class Edges:
    """Indices into the releases."""

    last_good: int | None
    first_bad: int
    last_bad: int
    first_fixed: int | None
    confidence: float  # that the passes at the edges are no lucky streak


Step = tuple[int, int]  # a release, and how many attempts to make at it
Measure = Callable[[Sequence[Step]], Sequence[Tally]]  # may run the steps side by side


def find_failing(tallies: list[Tally], measure: Measure, hints: Sequence[int] = ()) -> int | None:
    """Spread out over the releases, `hints` first, then again with more attempts in case it is flaky."""
    order = list(dict.fromkeys([*hints, *_spread(len(tallies))]))
    for attempts in (1, 3, 8):
        for index in order:
            if not tallies[index].other:
                _apply([(index, attempts)], tallies, measure)
                if tallies[index].failed:
                    return index
    return None


def shows(bad: int, tallies: list[Tally], measure: Measure) -> bool:
    """Whether the release fails as reported, with enough attempts made to guess how often."""
    while not tallies[bad].failed and not tallies[bad].other and tallies[bad].passed < ATTEMPTS_TO_SHOW:
        _apply(
            [(bad, min(max(1, tallies[bad].passed), ATTEMPTS_TO_SHOW - tallies[bad].passed))],
            tallies,
            measure,
        )
    made = tallies[bad].failed + tallies[bad].passed
    if tallies[bad].failed and made < ATTEMPTS_FOR_RATE:
        _apply([(bad, 1)] * (ATTEMPTS_FOR_RATE - made), tallies, measure)
    return bool(tallies[bad].failed)


def search(bad: int, tallies: list[Tally], measure: Measure, *, scan: bool = False) -> Edges:
    """`bad` must have failed. With `scan`, every release is run as thoroughly as an edge."""
    sides = [range(bad - 1, -1, -1), range(bad + 1, len(tallies))]
    while True:
        steps = [step for side in sides if (step := _next_step(side, tallies))]
        if not steps:
            edges = [good for side in sides if (good := _first_good(side, tallies)) is not None]
            needed = attempts_needed(tallies, _EDGE_RISK)
            doubtful = [(n, tallies[n]) for n in (range(len(tallies)) if scan else edges)]
            steps = [
                (n, needed - t.passed) for n, t in doubtful if not (t.failed or t.other) and t.passed < needed
            ]
        if not steps:
            return _edges(bad, sides, tallies)
        _apply(steps, tallies, measure)


def chance_of_hiding(tallies: Sequence[Tally], attempts: int) -> float:
    """That a bad release passes so many attempts, given how often the bad ones failed (uniform prior)."""
    failed = sum(each.failed for each in tallies)
    passed = sum(each.passed for each in tallies if each.failed)
    chance = 1.0
    for made in range(attempts):
        chance *= (passed + 1 + made) / (passed + failed + 2 + made)
    return chance


def attempts_needed(tallies: Sequence[Tally], risk: float) -> int:
    return next((n for n in range(1, MAX_ATTEMPTS) if chance_of_hiding(tallies, n) <= risk), MAX_ATTEMPTS)


def _next_step(side: range, tallies: Sequence[Tally]) -> Step | None:
    """`side` leads away from the bad release. Gallop along it to a release that does not fail, then halve."""
    good = _first_good(side, tallies)
    inside = side if good is None else side[: side.index(good)]
    reach = max((place + 1 for place, n in enumerate(inside) if tallies[n].failed), default=0)
    beyond = inside[reach:]
    untested = [n for n in beyond if not tallies[n].tested]
    if not untested:
        return None
    attempts = attempts_needed(tallies, _SEARCH_RISK)
    skips = [place for place, n in enumerate(beyond) if tallies[n].skipped]
    if skips and skips[0] == 0:
        # Past a skipped release nothing can be inferred, so go one by one.
        gave_up = good is None and beyond.index(untested[0]) >= MAX_SKIPS_IN_A_ROW
        return None if gave_up else (untested[0], attempts)
    if skips or good is not None:
        gap = beyond[: skips[0]] if skips else beyond
        return gap[(len(gap) - 1) // 2], attempts
    return beyond[min(3 * reach, len(beyond) - 1)], attempts


def _first_good(side: range, tallies: Sequence[Tally]) -> int | None:
    return next((n for n in side if tallies[n].good), None)


def _edges(bad: int, sides: Sequence[range], tallies: Sequence[Tally]) -> Edges:
    goods = [_first_good(side, tallies) for side in sides]
    inside = [
        side if good is None else side[: side.index(good)] for side, good in zip(sides, goods, strict=True)
    ]
    failing = [bad, *(n for side in inside for n in side if tallies[n].failed)]
    confidence = 1.0
    for good in goods:
        confidence *= 1 if good is None else 1 - chance_of_hiding(tallies, tallies[good].passed)
    return Edges(goods[0], min(failing), max(failing), goods[1], confidence)


def _apply(steps: Sequence[Step], tallies: list[Tally], measure: Measure) -> None:
    for (index, _), more in zip(steps, measure(steps), strict=True):
        tallies[index] += more


def _spread(count: int) -> Iterator[int]:
    """Newest first, then ever finer between those already given."""
    stride = 1 << count.bit_length()
    while stride:
        yield from range(count - 1, -1, -stride)
        stride //= 2
