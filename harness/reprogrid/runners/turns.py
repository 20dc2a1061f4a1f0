"""Two live attempts that work one at a time. probes/timing.py is the other side."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, ContextManager, Dict, List, Optional, Set, Tuple, TypeVar

    T = TypeVar("T")
    Turn = Callable[[int], int]  # waits for it; takes the calls that are wished for, and gives those to make


def in_turns(
    run: "Callable[[int, Turn], T]",
    workers: "Callable[[int], ContextManager[ThreadPoolExecutor]]" = ThreadPoolExecutor,
    pause: "Callable[[float], None]" = time.sleep,
    first: int = 0,
) -> "Tuple[T, T]":
    """`run` makes the attempt of side 0 or 1. One that has ended holds nobody up."""
    turns = _Turns(pause, first)

    def play(side: int) -> "T":
        try:
            return run(side, lambda calls: turns.take(side, calls))
        finally:
            turns.leave(side)

    with workers(2) as pool:
        one, other = pool.map(play, (0, 1))
    return one, other


class _Turns:
    """Once both have asked, each gets one turn. They alternate in going first, which cancels a drift."""

    def __init__(self, pause: "Callable[[float], None]", first: int) -> None:
        self._pause, self._changed, self._first = pause, threading.Condition(), first
        self._playing = {0, 1}
        self._wishes = {}  # type: Dict[int, int]
        self._due = []  # type: List[int]  # the first of them is at work
        self._agreed = 0

    def take(self, side: int, calls: int) -> int:
        with self._changed:
            self._wishes[side] = calls
            self._end_turn(side)
            while self._due[:1] != [side]:
                self._changed.wait(0.1)
                self._pause(0)
            return self._agreed

    def leave(self, side: int) -> None:
        with self._changed:
            self._playing.discard(side)
            self._wishes.pop(side, None)
            self._end_turn(side)

    def _end_turn(self, side: int) -> None:
        self._due = [each for each in self._due if each != side]
        if self._playing and not self._due and self._playing == set(self._wishes):
            self._due = sorted(self._playing, key=lambda each: each != self._first)
            self._agreed, self._wishes, self._first = min(self._wishes.values()), {}, 1 - self._first
        self._changed.notify_all()
