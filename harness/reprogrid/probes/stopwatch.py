"""What a stretch of an attempt has spent. verdict/speed.py says what the figures mean."""

import os
import resource
import time

from . import gpu, usage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Tuple

    Spent = Dict[str, float]

_children = {}  # type: Dict[str, bool]


class Stopwatch:
    def __init__(self) -> None:
        gpu.synchronise()
        self._others, self._samples, self._sleeps = _others_cpu(), usage.samples(), _sleeps()
        self._threads = _threads()
        self._wall, self._cpu = time.perf_counter(), time.process_time()

    def read(self) -> "Spent":
        gpu.synchronise()
        cpu, threads = time.process_time() - self._cpu, _threads()
        wall, has_slept = time.perf_counter() - self._wall, _sleeps() > self._sleeps
        ran, waited = (
            sum(now[kind] - self._threads.get(each, (0, 0))[kind] for each, now in threads.items())
            for kind in (0, 1)
        )
        cpu += max(0, _others_cpu() - self._others)
        spent = {name: now - self._samples[name] for name, now in usage.samples().items()}
        # A hypervisor's turn is neither CPU time nor a wait, and would pass for sleep.
        spent.update(wall=wall, cpu=cpu, waited=waited, asleep=max(0, wall - cpu - waited) * has_slept)
        spent["unseen"] = max(0, cpu - ran)  # of children, and of threads that have ended
        return spent


def timed(function: "Callable[..., Any]", *arguments: "Any") -> "Tuple[Any, Spent]":
    """The result is returned, so that freeing it is not timed."""
    watch = Stopwatch()
    return function(*arguments), watch.read()


def plus(one: "Spent", other: "Spent", sign: int = 1) -> "Spent":
    return {name: max(0, one.get(name, 0) + sign * other.get(name, 0)) for name in set(one).union(other)}


def report(events: "Any", phase: str, threads: int, spent: "Spent", calls: int = 1) -> None:
    cores = len(os.sched_getaffinity(0))
    events.send("timing", phase=phase, threads=threads, cores=cores, calls=calls, spent=spent)


def _sleeps() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw


def _others_cpu() -> float:
    """Of its children, whether they have ended or not."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return usage.ended_cpu()
    return usage.ended_cpu() + usage.cpu_seconds(usage.descendants(_children).values())


def _threads() -> "Dict[str, Tuple[float, float]]":
    """How long each has run, and been ready to run without running, where the kernel keeps count."""
    time.process_time()  # which brings this thread's count up to date
    found = {}
    for thread in os.listdir("/proc/self/task"):
        counts = usage.read("self/task/" + thread + "/schedstat").split()
        if counts:
            found[thread] = int(counts[0]) / 1e9, int(counts[1]) / 1e9
    return found
