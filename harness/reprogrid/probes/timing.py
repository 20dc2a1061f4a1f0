"""Time a model inside its attempt, in turns with the other build's. runners/turns.py is the other side."""

import ctypes
import gc
import os
import resource
import struct
import time
from contextlib import suppress

from . import gpu, usage
from .later_calls import LaterOutputs
from .stopwatch import Stopwatch, plus, report, timed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

    from .events import Events
    from .stopwatch import Spent

    Arrays = Dict[str, Any]

_SLICE = 0.01  # seconds: too short for the pace of a shared core to change between two
# A series ends once it has had so many slices and seconds, by any one of these.
_ENOUGH_INFERENCES = ((16, 0), (4, 0.3), (1, 2))
_ENOUGH_LOADS = ((5, 0), (1, 0.1))
_WARM_UP = 0.5  # seconds, after which one pass is enough
# Memory is read after each stretch of so many seconds or inferences.
_STRETCH_SECONDS, _STRETCH_CALLS = 0.03, 32
_FEWEST_STRETCHES, _MOST_STRETCHES, _LEAK_SECONDS, _LEAK_KIB = 8, 64, 2, 128 << 10
_FEWEST_CALLS, _LONGEST_WATCH = 100, 60  # a pool may creep for dozens of slow calls before it settles
_LONG_TURNS, _LONG_SECONDS, _LONG_PASSES = 4, 0.15, 64
_TIMES = ("inference", "warm-inference")
_INFERS = _TIMES + ("first-inference", "memory", "leak")


class Turns:
    """Without a partner, every turn comes at once."""

    def __init__(self, job: "Dict[str, Any]", events: "Events") -> None:
        self._job, self._events = job, events

    def take(self, calls: int = 1) -> int:
        """Wait for it. Returns the lesser of both builds' wishes, so that they do the same work."""
        if self._job.get("core") is None:
            return calls
        self._events.send("turn", calls=calls)
        with open(os.path.join(self._job["folder"], "go"), "rb", buffering=0) as go:
            return int(struct.unpack("q", go.read(8))[0])

    def share_a_core(self) -> None:
        if self._job.get("core") is not None:
            allowed = sorted(os.sched_getaffinity(0))
            for thread in os.listdir("/proc/self/task"):
                with suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread), [allowed[self._job["core"] % len(allowed)]])


class TimedCalls:
    """A loaded model, called as a server calls it: with each of its inputs in turn, and no copy of one."""

    def __init__(
        self,
        sdk_call: "Callable[..., Any]",
        infer: "Any",
        steps: "Sequence[Arrays]",
        check: "Optional[Callable[[int, Arrays], None]]" = None,
    ) -> None:
        self._sdk_call, self._infer, self.steps, self._check = sdk_call, infer, steps, check
        self.made = 0

    def make(self, count: int) -> "Spent":
        return dict(self._sdk_call("inference {}".format(self.made + 1), self._make, count))

    def make_a_pass(self) -> "Spent":
        spent = {}  # type: Spent
        for _ in self.steps:
            spent = plus(spent, self.make(1))
        return spent

    def make_passes(self, count: int) -> "List[float]":
        """The CPU time of each. Nothing but the model touches the cache meanwhile."""

        def passes() -> "List[float]":
            marks = [time.process_time()]
            for _ in range(count):
                for step in self.steps:
                    self._infer(dict(step))
                marks.append(time.process_time())
            return [end - start for start, end in zip(marks, marks[1:])]

        return list(self._sdk_call("inference {}".format(self.made + 1), passes))

    def _make(self, count: int) -> "Spent":
        watch, aside = Stopwatch(), 0.0
        for _ in range(count):
            step, self.made = self.made % len(self.steps), self.made + 1
            outputs = self._infer(dict(self.steps[step]))
            if self._check:
                aside -= time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)
                self._check(step, outputs)
                aside += time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)
            del outputs
        spent = watch.read()
        if spent["unseen"] > spent["cpu"] / 10:
            usage.sample_often()
        return dict(spent, aside=aside)


def run(
    job: "Dict[str, Any]",
    events: "Events",
    sdk_call: "Callable[..., Any]",
    load: "Callable[[int], Any]",
    steps: "Sequence[Arrays]",
    flatten: "Callable[[Arrays], Any]",
) -> None:
    """First calls are timed apart: they pay for lazy set-up, which can hide half of a slowdown."""
    turns, phases, loads = Turns(job, events), set(job["timed"]), []  # type: Turns, Any, List[Spent]
    later = LaterOutputs(job["folder"], flatten) if "outputs" in phases else None
    for threads in job["timed_threads"]:
        if threads == 1:
            turns.share_a_core()
        turns.take()
        infer, spent = sdk_call("load", timed, load, threads)
        loads.append(spent)
        is_first = len(loads) == 1
        if is_first:
            report(events, "first-load", threads, spent)
        has_work = job["iterations"] and phases.intersection(_INFERS if is_first else _TIMES)
        calls = TimedCalls(sdk_call, infer, steps if has_work else (), later.check if later else None)
        turns.take()
        spent = calls.make_a_pass()
        if is_first and has_work:
            report(events, "first-inference", threads, spent)
        pace = _warm_up(calls)
        if is_first:  # before a second copy of the model can add to it
            _measure_memory(calls, events, bool(has_work and phases & {"memory", "leak"}))
        if has_work and "inference" in phases:
            report(events, "inference", threads, *slices(turns, calls, pace))
        if has_work and "warm-inference" in phases and threads == job["timed_threads"][-1]:
            is_quick = pace * len(steps) < _SLICE
            if turns.take(is_quick or "inference" not in phases):
                events.send(
                    "timing", phase="warm-inference", threads=threads, seconds=_fastest(turns, calls, pace)
                )
        sdk_call("exit", _close, infer)
        del infer, calls
    if "load" in phases:
        spent, count = (loads[-1], 1) if loads[1:] else ({}, 0)
        while turns.take(not _is_enough(_ENOUGH_LOADS, count, spent)):
            infer, more = sdk_call("load", timed, load, threads)
            sdk_call("exit", _close, infer)
            del infer
            spent, count = plus(spent, more), count + 1
        report(events, "load", threads, spent, count)
    if later:
        later.dump(events)


def slices(turns: Turns, calls: TimedCalls, pace: float) -> "Tuple[Spent, int]":
    """What whole passes over the inputs took, and how many calls they were. One takes about `pace`."""
    spent, done, taken = {}, 0, 0  # type: Spent, int, int
    while True:
        wish = max(1, round(_SLICE / max(pace, 1e-6)))
        if _is_enough(_ENOUGH_INFERENCES, taken, spent):
            wish = min(wish, -done % len(calls.steps))
        count = turns.take(wish)
        if not count:
            return spent, done
        spent, done, taken = plus(spent, calls.make(count)), done + count, taken + 1
        pace = busy(spent) / done


def _fastest(turns: Turns, calls: TimedCalls, pace: float) -> float:
    """The CPU time of a call once its data are in the cache, which takes longer turns than a slice."""
    steps, times = len(calls.steps), []  # type: int, List[float]
    for _ in range(_LONG_TURNS):
        passes = min(_LONG_PASSES, round(_LONG_SECONDS / max(pace * steps, 1e-6)))
        times += calls.make_passes(turns.take(max(1, passes)))
        calls.make_a_pass()  # whose outputs are checked
    return sorted(times)[2] / steps  # a hypervisor's accounting can shorten one or two


def _is_enough(rules: "Sequence[Tuple[int, float]]", taken: int, spent: "Spent") -> bool:
    return any(taken >= count and busy(spent) >= seconds for count, seconds in rules)


def busy(spent: "Spent") -> float:
    return spent.get("cpu", 0) + spent.get("asleep", 0)


def _warm_up(calls: TimedCalls) -> float:
    """A tracing compiler optimises on the second or third call. Returns the seconds of a call after that."""
    spent = calls.make_a_pass()
    if busy(spent) < _WARM_UP:
        spent = calls.make_a_pass()
    return busy(spent) / max(1, len(calls.steps))


def _measure_memory(calls: TimedCalls, events: "Events", seeks_leak: bool) -> None:
    """It goes on for as long as memory grows, within limits."""
    gpu.checkpoint(events, "memory")
    early, sizes, began = peak_kib(events), [], time.monotonic()  # type: int, List[Any], float
    while seeks_leak:
        sizes.append((calls.made, held_kib()))
        if sizes[1:] and sizes[-1][1] <= sizes[-4:][0][1]:
            break
        seconds, has_enough_calls = time.monotonic() - began, calls.made >= _FEWEST_CALLS
        is_late = seconds > (_LEAK_SECONDS if has_enough_calls else _LONGEST_WATCH)
        if (
            (is_late and len(sizes) > 2 * _FEWEST_STRETCHES)
            or (sizes[-1][1] - sizes[0][1] > _LEAK_KIB and len(sizes) > _FEWEST_STRETCHES)
            or (has_enough_calls and len(sizes) > _MOST_STRETCHES)
        ):
            break
        end = time.monotonic() + _STRETCH_SECONDS
        while time.monotonic() < end and calls.made - sizes[-1][0] < _STRETCH_CALLS:
            calls.make_a_pass()
    events.send("timing", phase="memory", kib=peak_kib(events), early_kib=early, sizes=sizes)


def peak_kib(events: "Events") -> int:
    peaks = [resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return max(peaks + [events.earlier_peak_kib])


def held_kib() -> int:
    """Without garbage, without the free heap in which a leak would hide, and without mapped files."""
    gc.collect()
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # glibc's
    return resident_kib()


def resident_kib() -> int:
    resident, shared = map(int, usage.read("self/statm").split()[1:3])
    return (resident - shared) * usage.PAGE_KIB


def _close(infer: "Any") -> None:
    if hasattr(infer, "close"):
        infer.close()
