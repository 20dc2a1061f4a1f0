"""Going back after a short timeout took a slow case for a hang."""

import time
from dataclasses import dataclass, field

from reprogrid.reduce.predicate import Predicate
from reprogrid.reduce.problem import Problem
from reprogrid.reduce.shrink import SearchState
from reprogrid.support.concurrency import workers
from reprogrid.workloads.case import Case


@dataclass
class FalseHangs:
    """What has been learnt of where the quick test goes wrong."""

    passes: set[int] = field(default_factory=set)  # that have fooled it
    sure: int = 0  # the place in the history of the last case that outlasted the whole timeout
    longest: float = 0  # seconds of a case that did end

    def wants_whole_timeout(self, timeout: float) -> bool:
        """Once a smaller case has come near the timeout, those passes would wait long for little more."""
        return bool(self.passes) and self.longest < timeout / 3

    def go_back(self, history: list[Case], full: Predicate, state: SearchState) -> bool:
        """Cut back to the newest case that does hang, and say whether that dropped any.

        Newest first, since a case that ends is cheap to test.
        """

        def test(case: Case) -> Case | None:
            started = time.monotonic()
            if (hung := full.test(case)) is None:
                self.longest = max(self.longest, time.monotonic() - started)
            return hung

        doubted, jobs = history[self.sure + 1 :], full.oracle.runs.host.jobs
        with workers(jobs) as pool:
            problem = Problem([history[self.sure]], test, lambda case: case.key, pool, jobs)
            place = problem.first(reversed(doubted))
        self.sure += 0 if place is None else len(doubted) - place
        if self.sure + 1 == len(history):
            return False
        self.passes.add(state.made_by[history[self.sure + 1]])
        del history[self.sure + 1 :]
        return True
