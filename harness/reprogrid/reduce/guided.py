"""What a format's own search may ask of a reduction."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from reprogrid.reduce.predicate import Predicate
from reprogrid.reduce.problem import OutOfTime, Problem
from reprogrid.runners.result import AttemptResult
from reprogrid.search.variant import Variant
from reprogrid.verdict.observation import Observation
from reprogrid.workloads.case import Case

_FRESH_RUNS = 5


@dataclass(frozen=True)
class CaseShrinking:
    problem: Problem[Case]
    predicate: Predicate

    @property
    def best(self) -> Any:
        return self.problem.best.model

    @property
    def kind(self) -> str:
        return self.predicate.failure.kind

    @property
    def has_good(self) -> bool:
        return self.predicate.oracle.good is not None

    @property
    def original(self) -> Observation:
        assert self.predicate.original
        return self.predicate.original

    @property
    def report(self) -> str:
        return self.predicate.report

    def first(self, candidates: Iterable[Any]) -> int | None:
        best = self.problem.best
        return self.problem.first(each and replace(best, model=each) for each in candidates)

    def annotate(self, model: Any) -> None:
        self.problem.history[-1] = replace(self.problem.best, model=model)

    def goes_back_if_erratic(self, earlier: Any) -> bool:
        problem, oracle = self.problem, replace(self.predicate.oracle, traced=False)
        wanted = problem.key(replace(problem.best, model=earlier))
        if self.predicate.attempts > 1 or problem.key(problem.best) == wanted:
            return False
        runs = (oracle.run(Variant(case=problem.best)) for _ in range(_FRESH_RUNS))
        if all(each.fails_alike for each in runs):
            return False
        while problem.history[1:] and problem.key(problem.best) != wanted:
            problem.history.pop()
        self.annotate(earlier)
        return True

    def watch(self, model: Any, *, with_good: bool) -> tuple[AttemptResult, AttemptResult | None]:
        if time.monotonic() > self.problem.deadline:
            raise OutOfTime
        return self.predicate.watch(replace(self.problem.best, model=model), with_good=with_good)
