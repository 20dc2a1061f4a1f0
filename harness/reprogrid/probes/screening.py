"""Run many models in one process. execution/shared_attempt.py is the other side.

What an attempt would send as events is kept apart for each model, and written as one line of `screened`.
A small model takes less time than a close measurement does, so each is made only after a rough one.
"""

import ctypes
import gc
import json
import os
import sys
import time
from contextlib import suppress

from . import inference, timing, usage
from .events import Events
from .stopwatch import Stopwatch, plus, report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List, Optional

    from .inference import Arrays

    Job = Dict[str, Any]

# Seconds, of a load and of a later call. Under these, the time on the wall is far enough under any floor.
_BRIEF_LOAD, _BRIEF_CALL = 0.005, 0.00003
_SLOWEST_CALL = 0.25  # beside more, a process of its own costs little
_LARGEST_OUTPUTS = 1 << 30  # bytes, of all models together
_CALLS, _CALL_SECONDS = 32, 0.0005  # it makes so many later calls, and more for that long
_STEADY_BYTES = 512  # of growth for each call, which is half of the least leak
_UNTRIMMED_KIB = 4096  # of freed memory, in which a model's own growth may hide
_FEWEST_LOOKS, _MOST_LOOKS, _PLAIN_LEAK_KIB = 12, 48, 4096
_SLICES, _SLICE = 4, 0.002


class _Ended(BaseException):
    """Where an attempt's process would end."""


class _Heap(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_uint * 10)]


_mallinfo = getattr(ctypes.CDLL(None), "mallinfo", _Heap)  # type: Any  # glibc's
_mallinfo.restype = _Heap


class _ModelRun(Events):
    """One model's time in the process, and the events that come of it."""

    def __init__(self, job: "Job", turns: timing.Turns) -> None:
        super().__init__("")
        self.job, self.turns, self.threads = job, turns, job["threads"]
        self.sent = []  # type: List[Dict[str, Any]]
        self._firsts = []  # type: List[Any]  # what each input gave

    def send(self, event: str, **details: "Any") -> None:
        self.sent.append(dict(details, event=event))

    def give_up(self, event: str, reason: str) -> None:
        self.send(event, reason=reason)
        raise _Ended

    def screen(self, probe: "Any", numpy: "Any", outputs: "Any") -> None:
        job, self._numpy = self.job, numpy
        steps = [{name: numpy.load(path) for name, path in step.items()} for step in job["inputs"]]
        if self.threads == 1:
            self.turns.share_a_core()
        self.baseline()
        self.earlier_peak_kib, self._watch = 0, Stopwatch()
        if hasattr(probe, "compile_model"):
            self._timed("compile", "compile", probe.compile_model, inference.Context(job, self))
        context = inference.Context(job, self)
        self._infer = self._timed("first-load", "load", probe.load, context)
        first = (job, context, self, self._call, self._first_call, steps, outputs)
        self._timed("first-inference", "load", inference.dump, *first)
        self.send("done")
        if outputs.tell() > _LARGEST_OUTPUTS:
            self.give_up("doubt", "its outputs are too large")
        (self._in_turns if job["timed"] else self._alone)(steps[: job["timed_steps"]])
        self._release()
        if job["reloads"]:
            self._watch = Stopwatch()
            self._infer = self._timed("load", "load", probe.load, inference.Context(job, self))
            self._release()
        self.send("screened")

    def _call(self, phase: str, function: "Callable[..., Any]", *arguments: "Any") -> "Any":
        self.phase(phase)
        try:
            return function(*arguments)
        except Exception as error:
            self.exception(error, False)
        raise _Ended

    def _timed(self, name: str, phase: str, function: "Callable[..., Any]", *arguments: "Any") -> "Any":
        if name in self.job["timed"]:
            self.turns.take()
            self._watch = Stopwatch()
        began = time.perf_counter()
        try:
            return self._call(phase, function, *arguments)
        finally:  # one that fails may have paid for a set-up from which the next ones gain
            wall = time.perf_counter() - began
            if wall < _BRIEF_LOAD:
                report(self, name, self.threads, _as_spent(wall))
            else:
                report(self, name, self.threads, self._watch.read())
                self._watch = Stopwatch()

    def _release(self) -> None:
        self._call("exit", getattr(self._infer, "close", sys.stdout.flush))
        self._infer = None

    def _first_call(self, feeds: "Arrays") -> "Any":
        try:
            result = self._infer(feeds)
        except Exception:
            if len(self._firsts) < self.job["own_steps"]:
                raise
            self.send("unfit", further=len(self._firsts) - self.job["own_steps"])
            result = {}
        self._firsts.append(self._essence(result))
        return result

    def _essence(self, result: "Arrays") -> "Any":
        return [
            (name, a.shape, a.dtype, a.tobytes())
            for name, a in inference.flatten(self._numpy, result.items())
        ]

    def _check(self, step: int, result: "Arrays") -> None:
        if self._essence(result) != self._firsts[step] and not self.job["random"]:
            self.give_up("doubt", "its outputs vary")

    def _roughly(self, steps: "List[Arrays]", calls: int, seconds: float) -> float:
        """Make at least so many calls, for at least so long. Returns the time of one, on the wall."""
        made, wall = 0, 0.0
        while made < calls or wall < seconds or made % len(steps):
            began = time.perf_counter()
            result = self._infer(dict(steps[made % len(steps)]))
            wall += time.perf_counter() - began
            self._check(made % len(steps), result)
            made += 1
        return wall / made

    def _alone(self, steps: "List[Arrays]") -> None:
        if self._call("inference", self._roughly, steps, 2, 0) > _SLOWEST_CALL:
            self.give_up("doubt", "it is too slow")
        # One of the passes goes on for longer, and that is the one without threads that spin meanwhile.
        count, seconds = (_CALLS, _CALL_SECONDS) if self.job["reloads"] else (_CALLS // 4, 0)
        early, before = timing.peak_kib(self), _allocated()
        pace = self._call("inference", self._roughly, steps, count, seconds)
        grown, sizes = _allocated() - before, []  # type: int, List[Any]
        calls, spent, made = (
            timing.TimedCalls(self._call, self._infer, steps, self._check),
            _as_spent(pace),
            1,
        )
        if pace > _BRIEF_CALL:
            made = len(steps) * max(1, round(min(_CALLS, _SLICE / pace) / len(steps)))
            spent = min(calls.make(made), calls.make(made), key=timing.busy)
        report(self, "inference", self.threads, spent, made)
        # As in a timed attempt, it goes on for as long as memory grows.
        while grown > _STEADY_BYTES * count and len(sizes) < _MOST_LOOKS:
            sizes.append((calls.made, timing.held_kib()))
            is_plain = len(sizes) >= _FEWEST_LOOKS and sizes[-1][1] - sizes[0][1] > _PLAIN_LEAK_KIB
            if is_plain or (sizes[1:] and sizes[-1][1] <= sizes[-4:][0][1]):
                break
            calls.make(len(steps) * -(-_CALLS // len(steps)))
        self.send(
            "timing", phase="memory", kib=timing.peak_kib(self), early_kib=early, sizes=sizes or [(0, 0)]
        )

    def _in_turns(self, steps: "List[Arrays]") -> None:
        calls, spent = timing.TimedCalls(self._call, self._infer, steps, self._check), {}  # type: timing.TimedCalls, Dict[str, float]
        calls.make(len(steps))
        pace = timing.busy(calls.make(len(steps)))
        for _ in range(_SLICES):
            spent = plus(
                spent, calls.make(len(steps) * self.turns.take(max(1, round(_SLICE / max(pace, 1e-6)))))
            )
        report(self, "inference", self.threads, spent, calls.made - 2 * len(steps))


def run(job: "Job", events: Events, _: "Any", probe: "Any", numpy: "Any") -> None:
    turns, first = timing.Turns(job, events), None  # type: timing.Turns, Optional[Job]
    getattr(gc, "freeze", int)()  # or each look at memory would search all that the imports made
    told, trimmed = 0.0, 0

    def screened(own: "Job", number: int) -> "List[Dict[str, Any]]":
        nonlocal told, trimmed
        if time.monotonic() > told + 0.1:  # each event wakes the harness
            told = time.monotonic()
            events.send("next")
        if timing.resident_kib() > trimmed + _UNTRIMMED_KIB:
            trimmed = timing.held_kib()
        usage.sample_often(False)
        os.environ.update(own["variables"])
        model = _ModelRun(
            dict(job, compiled=os.path.join(job["folder"], "compiled-{}".format(number)), **own), turns
        )
        with suppress(_Ended):
            model.screen(probe, numpy, outputs)
        for name in own["variables"]:
            os.environ.pop(name, None)
        return model.sent

    files = [os.path.join(job["folder"], name) for name in ("outputs", "screened")]
    with open(files[0], "wb") as outputs, open(files[1], "w", buffering=1) as lines:
        for number, own in enumerate(job["screened"]):
            start, sent = outputs.tell(), screened(own, number)
            is_whole = sent[-1]["event"] == "screened"
            if own["timed"] and not is_whole:
                events.give_up("broken", "the builds no longer take turns at the same model")
            lines.write(
                json.dumps(
                    {"start": start, "end": outputs.tell(), "kib": timing.resident_kib(), "events": sent}
                )
                + "\n"
            )
            first = first or (own if is_whole and not own["timed"] else None)
        # A process that some model has spoilt would make all after it look unloadable on both builds.
        if first and not any(each["event"] == "done" for each in screened(first, len(job["screened"]))):
            events.give_up("broken", "its first model no longer runs")
    getattr(gc, "unfreeze", int)()
    events.send("done")


def _as_spent(wall: float) -> "Dict[str, float]":
    return {"wall": wall, "cpu": wall, "waited": 0, "asleep": 0, "unseen": 0}


def _allocated() -> int:
    """Bytes, some of them twice. It rises with a leak even while that only fills what was free."""
    counts = _mallinfo().counts
    return int(counts[4] + counts[7] + 1024 * timing.resident_kib() + 64 * sys.getallocatedblocks())
