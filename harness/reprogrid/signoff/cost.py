"""Whether a command takes far more time or memory on the candidate. Only a suspicion costs more runs."""

from collections.abc import Callable

from reprogrid.search import costs
from reprogrid.signoff.result import Outcome, Thresholds
from reprogrid.verdict.behaviour import Behaviour, PartResult

TIME, MEMORY = costs.PARTS
OUTCOMES: dict[str, Outcome] = {TIME: "slower", MEMORY: "more-memory"}
# Seconds and MiB, on top of the ratio: a newer package is often just slower to import, and larger.
_ALLOWANCES = {TIME: 2, MEMORY: 100}


def costlier(
    baseline: list[Behaviour],
    candidate: list[Behaviour],
    run_again: Callable[[int], Behaviour],
    thresholds: Thresholds,
) -> list[PartResult]:
    """Adds the runs that it makes to the lists. `run_again` takes 0 for the baseline, 1 for the candidate."""
    ratios = {TIME: thresholds.slowdown, MEMORY: thresholds.memory_growth}

    def over() -> list[PartResult]:
        return costs.worse(
            baseline, candidate, lambda part, before: ratios[part] * before + _ALLOWANCES[part]
        )

    for _ in range(costs.RUNS):
        # One at a time, and the candidate first: one good run of it ends the matter.
        for side, runs in ((1, candidate), (0, baseline)):
            if not over():
                return []
            runs.append(run_again(side))
    return over()
