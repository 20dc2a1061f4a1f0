"""What a format's own search may ask of a reduction."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from reprogrid.reduce.predicate import Predicate
from reprogrid.reduce.problem import OutOfTime, Problem
from reprogrid.runners.result import AttemptResult
from reprogrid.search.variant import Variant
from reprogrid.verdict.observation import Observation
from reprogrid.workloads.case import Case

# For glibc to fill memory with, in each fresh run. 0 leaves it as it is.
_FILLINGS = (255, 85, 170, 0, 0)


def _with_filling(case: Case, byte: int) -> Case:
    """Attempts start alike, so without this a stray read would find the same leftovers every time."""
    row = structs.replace(case.cell.row, env={"MALLOC_PERTURB_": str(byte)} | case.cell.row.env)
    return replace(case, cell=structs.replace(case.cell, row=row))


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
        runs = (oracle.run(Variant(case=_with_filling(problem.best, each))) for each in _FILLINGS)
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
