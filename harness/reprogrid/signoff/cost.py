"""Whether a command takes far more time or memory on the candidate. Only a suspicion costs more runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from reprogrid.execution.timing import amount
from reprogrid.signoff.result import Finding, Outcome, Thresholds
from reprogrid.verdict.behaviour import Behaviour

MORE_RUNS = 3


@dataclass(frozen=True)
class CostLimit:
    part: str
    outcome: Outcome
    phase: str
    figure: Callable[[Behaviour], float]
    ratio: float
    allowance: float  # a newer package is often just slower to import, and larger

    def best(self, runs: Sequence[Behaviour]) -> float:
        """Other work only ever adds to a figure."""
        return min(map(self.figure, runs))

    def is_over(self, baseline: Sequence[Behaviour], candidate: Sequence[Behaviour]) -> bool:
        return self.best(candidate) > self.ratio * self.best(baseline) + self.allowance


def costlier(
    runs: tuple[Sequence[Behaviour], Sequence[Behaviour]],
    run_again: Callable[[int], Behaviour],
    thresholds: Thresholds,
    scenario: str,
) -> list[Finding]:
    """`runs` are the baseline's and the candidate's so far. `run_again` takes 0 or 1 for those builds."""
    costs = [
        CostLimit(
            "command:time", "slower", "run", lambda run: run.observation.seconds, thresholds.slowdown, 2
        ),
        CostLimit(
            "command:memory",
            "more-memory",
            "memory",
            lambda run: run.observation.peak_mib,
            thresholds.memory_growth,
            100,
        ),
    ]
    baseline, candidate = ([each for each in side if not each.only_tests] for side in runs)
    for turn in range(MORE_RUNS + 1):
        costs = [each for each in costs if each.is_over(baseline, candidate)]
        if not costs or turn == MORE_RUNS:
            break
        # One at a time, and the candidate first: one good run of it ends the matter.
        candidate.append(run_again(1))
        if any(each.is_over(baseline, candidate) for each in costs):
            baseline.append(run_again(0))
    findings = []
    for cost in costs:
        before, after = cost.best(baseline), cost.best(candidate)
        findings.append(
            Finding(
                outcome=cost.outcome,
                scenario=scenario,
                row=1,
                label=cost.part,
                part=cost.part,
                before=amount(before, cost.phase),
                after=amount(after, cost.phase),
                detail=f"the best of {len(candidate)} runs, against the best of {len(baseline)}",
                phase="run" if cost.outcome == "slower" else "memory",
                ratio=round(after / before, 2) if before else None,
            )
        )
    return findings
