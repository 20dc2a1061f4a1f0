"""Makes the clocks run faster for a program's own code, which shows the numbers that come from them.

Libraries keep the true clocks, so their timeouts hold.
"""

import builtins
import datetime
import sys
import time
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "thread_time")


def _is_own(frame: "Any") -> bool:
    file = frame.f_code.co_filename
    return not (
        file.startswith((sys.prefix + "/lib", sys.base_prefix + "/lib", "<frozen")) or "-packages/" in file
    )


class _Clock:
    """No function, which as a class's attribute would become a method."""

    def __init__(self, read: "Any", pace: int) -> None:
        self._read, self._pace, self._start = read, pace, read()

    def __call__(self) -> "Any":
        now = self._read()
        return self._start + (now - self._start) * self._pace if _is_own(sys._getframe(1)) else now


def install(pace: int) -> None:
    for name in _CLOCKS + tuple(each + "_ns" for each in _CLOCKS):
        if hasattr(time, name):
            setattr(time, name, _Clock(getattr(time, name), pace))
    _hurry_datetime(pace)


def _hurry_datetime(pace: int) -> None:
    """Its class cannot be changed, so the program's own imports get a module with a subclass."""
    true, start, load = datetime.datetime, datetime.datetime.now(), builtins.__import__

    def hurried(read: "Any") -> "Any":
        return staticmethod(lambda *zone, **more: read(*zone, **more) + (true.now() - start) * (pace - 1))

    def load_for_own_code(name: str, *more: "Any", **named: "Any") -> "Any":
        found = load(name, *more, **named)
        return module if found is datetime and _is_own(sys._getframe(1)) else found

    like_the_true_one = type("type", (type,), {"__instancecheck__": lambda _, it: isinstance(it, true)})
    clocks = {"now": hurried(true.now), "utcnow": hurried(true.utcnow)}
    module = types.ModuleType("datetime")
    vars(module).update(vars(datetime), datetime=like_the_true_one("datetime", (true,), clocks))
    builtins.__import__ = load_for_own_code
