"""A `--time-budget`: searching stops when it is spent, and whatever is still running stops soon after."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from reprogrid.support.concurrency import DeadlinePassed, time_left, time_limit
from reprogrid.support.errors import ReprogridError

GRACE = 10  # seconds past the budget, in which a result may still be verified


class OutOfBudget(ReprogridError):
    def __init__(self, step: str) -> None:
        super().__init__(f"the time budget ran out while {step}", "Give a larger --time-budget, or none.")


class Budget:
    """It starts when it is made. None sets no limit."""

    def __init__(self, seconds: float | None) -> None:
        self.is_given = seconds is not None
        self._deadline = time.monotonic() + (math.inf if seconds is None else seconds)

    @property
    def left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    @contextmanager
    def limit(self, step: str, share: float | None = None) -> Iterator[None]:
        """Ends the block with OutOfBudget after that share of what is left, or else after the grace."""
        try:
            with time_limit(
                self._deadline + GRACE - time.monotonic() if share is None else share * self.left
            ):
                yield
        except DeadlinePassed:
            raise OutOfBudget(step) from None


def time_to_search() -> float:
    """What is left of the budget, inside a `limit` without a share."""
    return time_left() - GRACE
