"""Stopping worker threads, and sharing work between them."""

import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from reprogrid.support.errors import ReprogridError

T = TypeVar("T")

_worker = threading.local()
_NEVER = threading.Event()


class Stopped(BaseException):
    """Raised in a worker thread whose pool is shutting down, as after Ctrl-C."""


def pause(seconds: float = 0) -> None:
    """Sleep, unless this thread has been told to stop. Every wait in a worker goes through here."""
    if getattr(_worker, "stop", _NEVER).wait(seconds):
        raise Stopped


@contextmanager
def workers(count: int) -> Iterator[ThreadPoolExecutor]:
    """A thread pool whose unfinished work is stopped, and waited for, when the block ends."""
    stop = threading.Event()
    pool = ThreadPoolExecutor(max(1, count), initializer=lambda: setattr(_worker, "stop", stop))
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

    def forget(self, key: Hashable) -> None:
        self._results.pop(key, None)
