"""Whether the candidate fails more often than the baseline, or both fail by chance."""

import math
from typing import Literal

SIGNIFICANCE = 0.05
_EARLY = 0.001  # asked after every run, so it must be stricter
MOST_RUNS = 20


def chance_of(hits: int, tries: int, other_hits: int, other_tries: int) -> float:
    """That so many hits fall to the first side by luck. Fisher's exact test, one-sided."""
    total = hits + other_hits
    tail = sum(
        math.comb(tries, n) * math.comb(other_tries, total - n) for n in range(hits, min(tries, total) + 1)
    )
    return tail / max(1, math.comb(tries + other_tries, total))


def by_counts(
    before: int, now: int, runs: int, *, enough: int, most: int = MOST_RUNS
) -> Literal["worse", "flaky", "undecided"]:
    """`before` and `now` are the failures in so many runs of each build.

    Luck parts the builds cleanly in each of `enough` runs once in 4 ** enough times at most.
    """
    if (not before and now == runs >= enough) or chance_of(now, runs, before, runs) <= _EARLY:
        return "worse"
    if runs >= most:
        is_flaky_on_both = before and now < runs
        return "flaky" if is_flaky_on_both or chance_of(now, runs, before, runs) >= SIGNIFICANCE else "worse"
    if now == runs:  # it has yet to pass on the candidate
        return "flaky" if runs >= 10 and before > runs / 2 else "undecided"
    if before:
        return "flaky" if now - before <= max(1, runs // 5) else "undecided"
    return "flaky" if now == 1 and runs >= min(8, most) else "undecided"
