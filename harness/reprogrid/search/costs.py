"""A whole command's time and peak memory, as two more of its parts.

Other work on the machine, and a new environment's first run, only ever add to either. So a build's figure is
the least of its runs.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from reprogrid.verdict.behaviour import Behaviour, PartResult
from reprogrid.verdict.parts import State, cannot_run

RUNS = 3  # that must all cost too much
RATIO = 1.5


@dataclass(frozen=True)
class _Cost:
    of: Callable[[Behaviour], float]
    unit: str
    floor: float  # a smaller growth does not count


PARTS = {
    "command (time)": _Cost(lambda run: run.observation.own_seconds, "s", 0.5),
    "command (peak memory)": _Cost(lambda run: run.observation.peak_mib, "MiB", 32),
}


def worse(
    baseline: Sequence[Behaviour],
    candidate: Sequence[Behaviour],
    limit: Callable[[str, float], float] | None = None,
) -> list[PartResult]:
    """`limit` gives the most that is allowed, from a part and the baseline's figure."""
    found = []
    for name, cost in PARTS.items():
        before, after = _least(cost, baseline), _least(cost, candidate)
        if before and after > (limit(name, before) if limit else max(RATIO * before, before + cost.floor)):
            old, new = (f"{each:,.1f} {cost.unit}" for each in (before, after))
            said = f"{after / before:.1f} times as much"
            found.append(PartResult(name, "ending", "worse", old, new, said, size=after / before))
    return found


def state(
    part: str, baseline: Sequence[Behaviour], candidate: Sequence[Behaviour], runs: Iterable[Behaviour | None]
) -> State:
    """Which of the two a further build is nearer to. `runs` is read only as far as is needed."""
    cost = PARTS[part]
    limit = math.sqrt(_least(cost, baseline) * _least(cost, candidate))
    for run in runs:
        if run is None or cannot_run(run):
            return "skip"
        if cost.of(run) < limit:
            return "good"
    return "bad"


def _least(cost: _Cost, runs: Sequence[Behaviour]) -> float:
    return min((cost.of(each) for each in runs if not each.only_tests and not cannot_run(each)), default=0)
