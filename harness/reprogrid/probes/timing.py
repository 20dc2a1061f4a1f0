"""Time a model's phases inside its attempt. verdict/speed.py says what the figures mean."""

import os
import resource
import time

from . import gpu

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Iterator, List, Sequence, Tuple

    from .events import Events

    Arrays = Dict[str, Any]
    Call = List[float]  # seconds: on the wall, of CPU time, and spent waiting for a core

_SECONDS = 0.2  # for each series of calls, unless one call takes longer
_MOST_CALLS = 30


class Stopwatch:
    def __init__(self) -> None:
        gpu.synchronise()
        self._waits = _waits()
        self._cpu, self._wall = _cpu(), time.perf_counter()

    def read(self) -> "Call":
        gpu.synchronise()
        wall, cpu = time.perf_counter() - self._wall, _cpu() - self._cpu
        return [wall, cpu, sum(max(0, now - self._waits.get(each, 0)) for each, now in _waits().items())]


def run(
    job: "Dict[str, Any]",
    events: "Events",
    sdk_call: "Callable[..., Any]",
    load: "Callable[[int], Any]",
    steps: "Sequence[Arrays]",
) -> None:
    """No first call is timed: it also pays for lazy set-up, which can hide half of a slowdown."""
    loads = []  # type: List[Call]
    for threads in job["timed_threads"]:
        infer, call = sdk_call("load", timed, load, threads)
        loads.append(call)
        if "inference" in job["timed"]:
            _infer_each(sdk_call, infer, steps)
            calls = _series(_infer_each, sdk_call, infer, steps)
            events.send("timing", phase="inference", threads=threads, calls=calls)
        if len(loads) == 1:  # before a second copy of the model can add to it
            peak = max(
                resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
            )
            events.send("timing", phase="memory", kib=max(peak, events.earlier_peak_kib))
            gpu.checkpoint(events, "memory")
        sdk_call("exit", _close, infer)
        del infer
    if "load" in job["timed"]:
        calls = _series(_reload, sdk_call, load, threads, calls=loads[1:])
        events.send("timing", phase="load", threads=threads, calls=calls)


def timed(function: "Callable[..., Any]", *arguments: "Any") -> "Tuple[Any, Call]":
    """The result is returned, so that freeing it is not timed."""
    watch = Stopwatch()
    return function(*arguments), watch.read()


def _series(function: "Callable[..., Call]", *arguments: "Any", calls: "Sequence[Call]" = ()) -> "List[Call]":
    made = list(calls)
    while len(made) < _MOST_CALLS and sum(call[0] for call in made) < _SECONDS:
        made.append(function(*arguments))
    return made


def _infer_each(sdk_call: "Callable[..., Any]", infer: "Any", steps: "Sequence[Arrays]") -> "Call":
    """The mean over the inputs."""
    calls = [
        sdk_call("inference {}".format(number), timed, infer, {name: step[name].copy() for name in step})[1]
        for number, step in enumerate(steps, 1)
    ]
    return [sum(figures) / len(calls) for figures in zip(*calls)]


def _reload(sdk_call: "Callable[..., Any]", load: "Callable[[int], Any]", threads: int) -> "Call":
    infer, call = sdk_call("load", timed, load, threads)
    sdk_call("exit", _close, infer)
    return list(call)


def _close(infer: "Any") -> None:
    if hasattr(infer, "close"):
        infer.close()


def _cpu() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _waits() -> "Dict[str, float]":
    """How long each thread has been ready to run without running, where the kernel keeps count."""
    found = {}
    for thread in os.listdir("/proc/self/task"):
        try:
            with open("/proc/self/task/" + thread + "/schedstat", "rb") as file:
                found[thread] = int(file.read().split()[1]) / 1e9
        except (OSError, IndexError):
            continue
    return found
