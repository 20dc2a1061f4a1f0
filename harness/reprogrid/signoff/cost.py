"""Whether a command takes far more time or memory on the candidate. Only a suspicion costs more runs."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace

from reprogrid.execution.timing import times
from reprogrid.search import costs
from reprogrid.signoff.result import Outcome, Thresholds
from reprogrid.verdict.behaviour import Behaviour, PartResult
from reprogrid.verdict.speed import assess

TIME, MEMORY = costs.PARTS
OUTCOMES: dict[str, Outcome] = {TIME: "slower", MEMORY: "more-memory"}
# Seconds and MiB, on top of the ratio: a newer package is often just slower to import, and larger.
_ALLOWANCES = {TIME: 2, MEMORY: 100}


def costlier(
    baseline: list[Behaviour],
    candidate: list[Behaviour],
    run_again: Callable[[int], Behaviour],
    thresholds: Thresholds,
    watched: Collection[str] = (),
) -> list[PartResult]:
    """Adds the runs that it makes to the lists. `run_again` takes 0 for the baseline, 1 for the candidate.

    The `watched` parts are given even if they are no worse.
    """
    ratios = {TIME: thresholds.slowdown, MEMORY: thresholds.memory_growth}

    def over() -> list[PartResult]:
        return costs.worse(
            baseline, candidate, lambda part, before: ratios[part] * before + _ALLOWANCES[part]
        )

    # One at a time, and the candidate first: one good run of it ends the matter.
    turns = [(1, candidate), (0, baseline)] * costs.RUNS
    for number, (side, runs) in enumerate(turns):
        if not over() and (number >= 2 or ratios.keys().isdisjoint(watched)):
            break
        runs.append(run_again(side))
    measured = costs.worse(baseline, candidate, lambda part, _: 0 if part in watched else math.inf)
    found = {each.part: replace(each, outcome="same") for each in measured}
    found |= {each.part: _with_interval(each, baseline, candidate) for each in over()}
    return list(found.values())


def _with_interval(part: PartResult, *sides: list[Behaviour]) -> PartResult:
    before, after = ([costs.PARTS[part.part].of(each) for each in runs[-costs.RUNS :]] for runs in sides)
    found = assess(before, after, 1, "run" if part.part == TIME else "memory")
    return replace(part, detail=f"{times(found.ratio, found.interval)} as much")
