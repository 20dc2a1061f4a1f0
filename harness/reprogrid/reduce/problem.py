"""A reduction problem: the best case so far, and a test that candidates must pass to replace it."""

import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")
Item = TypeVar("Item")


class OutOfTime(Exception):
    pass


@dataclass
class Problem(Generic[T]):
    history: list[T]  # each accepted case, the original first
    test: Callable[[T], T | None]  # the candidate, perhaps with more known of it, if it still fails
    key: Callable[[T], Hashable]
    pool: Executor
    width: int = 1
    deadline: float = float("inf")
    on_progress: Callable[[T], None] = lambda _: None
    tested: dict[Hashable, Future[T | None]] = field(default_factory=dict)

    @property
    def best(self) -> T:
        return self.history[-1]

    def first(self, candidates: Iterable[T | None]) -> int | None:
        """Adopt the first candidate that still fails, and return its place. None is skipped.

        Several are tested at once, but the earliest wins, so the result does not depend on timing.
        """
        waiting: deque[tuple[int, Future[T | None]]] = deque()
        current = self.key(self.best)
        numbered = enumerate(candidates)
        while True:
            while len(waiting) < self.width and (entry := next(numbered, None)):
                place, candidate = entry
                if candidate is not None and (key := self.key(candidate)) != current:
                    if key not in self.tested:
                        self.tested[key] = self.pool.submit(self.test, candidate)
                    waiting.append((place, self.tested[key]))
            if not waiting:
                return None
            place, future = waiting.popleft()
            if (accepted := self._result(future)) is not None and all(
                accepted is not old for old in self.history
            ):
                self.history.append(accepted)
                self.on_progress(accepted)
                return place

    def _result(self, future: Future[T | None]) -> T | None:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise OutOfTime
        try:
            return future.result(min(left, 1e6))
        except TimeoutError:
            raise OutOfTime from None


Pass = Callable[[Problem[T]], None]


def until_stuck(problem: Problem[T], passes: Sequence[Pass[T]]) -> None:
    """Go round the passes until each has had its turn at the same best case."""
    stuck_at: dict[int, int] = {}
    while any(stuck_at.get(number) != len(problem.history) for number in range(len(passes))):
        for number, shrink in enumerate(passes):
            if stuck_at.get(number) != len(problem.history):
                shrink(problem)
                stuck_at[number] = len(problem.history)


def greedy(candidates: Callable[[T], Iterable[T | None]]) -> Pass[T]:
    """A pass that adopts a candidate and starts over, until none is accepted."""

    def shrink(problem: Problem[T]) -> None:
        while problem.first(candidates(problem.best)) is not None:
            pass

    return shrink


def in_chunks(
    items: Callable[[T], Sequence[Item]], without: Callable[[T, Sequence[Item]], T | None]
) -> Pass[T]:
    """A pass that takes out runs of items: halves, then quarters, and at last single ones."""

    def sweep(problem: Problem[T], size: int) -> None:
        start: int | None = 0
        while start is not None:
            best, present = problem.best, items(problem.best)
            starts = range(start, len(present), size)
            hit = problem.first(without(best, present[at : at + size]) for at in starts)
            start = None if hit is None else starts[hit]

    def shrink(problem: Problem[T]) -> None:
        size = len(items(problem.best)) + 1
        while size > 1:
            size = max(1, min(size, len(items(problem.best)) + 1) // 2)
            sweep(problem, size)

    return shrink
