"""Stopping worker threads, limiting their time, and sharing work between them."""

import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from reprogrid.support.errors import ReprogridError

T = TypeVar("T")

_worker = threading.local()
_NEVER = threading.Event()
_ALARM_DELAY = 2  # seconds, in which `pause` has the first chance


class Stopped(BaseException):
    """Raised in a worker thread whose pool is shutting down, as after Ctrl-C."""


class DeadlinePassed(BaseException):
    """Raised in every thread that works under a time limit. Like Ctrl-C, it never becomes a verdict."""


def pause(seconds: float = 0) -> None:
    """Sleep, unless this thread has been told to stop or is out of time. Every wait goes through here."""
    if getattr(_worker, "stop", _NEVER).wait(min(seconds, time_left())):
        raise Stopped
    if not time_left():
        raise DeadlinePassed


def time_left() -> float:
    return max(0, _deadline() - time.monotonic())


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """End the block with DeadlinePassed. It holds for the block's workers too, and within outer limits."""
    outer = _deadline()
    try:
        _set_deadline(min(outer, time.monotonic() + seconds))
        yield
    finally:
        _set_deadline(outer)


def _deadline() -> float:
    return getattr(_worker, "deadline", math.inf)


def _set_deadline(deadline: float) -> None:
    """An alarm ends what the main thread does without a pause, such as waiting for a silent index."""
    if deadline == _deadline():
        return
    _worker.deadline = deadline
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGALRM, _on_alarm)
        signal.setitimer(signal.ITIMER_REAL, time_left() + _ALARM_DELAY if time_left() < 1e8 else 0)


def _on_alarm(*_: object) -> None:
    if not isinstance(sys.exception(), DeadlinePassed):  # else it is cleaning up already
        raise DeadlinePassed


@contextmanager
def workers(count: int) -> Iterator[ThreadPoolExecutor]:
    """A thread pool whose unfinished work is stopped, and waited for, when the block ends."""
    stop, deadline = threading.Event(), _deadline()
    pool = ThreadPoolExecutor(
        max(1, count), initializer=lambda: vars(_worker).update(stop=stop, deadline=deadline)
    )
    try:
        yield pool
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


class Once:
    """Computes each key once across threads. An expected failure is remembered like a value."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}
        self._results: dict[Hashable, Any] = {}

    def __call__(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._results:
                try:
                    self._results[key] = compute()
                except ReprogridError as error:
                    self._results[key] = error
            result: T = self._results[key]
        if isinstance(result, ReprogridError):
            raise result.with_traceback(None)
        return result

    def has(self, key: Hashable) -> bool:
        return key in self._results

    def forget(self, key: Hashable) -> None:
        self._results.pop(key, None)
