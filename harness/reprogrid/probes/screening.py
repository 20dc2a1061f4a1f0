"""Run many models in one process. execution/shared_attempt.py is the other side.

What an attempt would send as events is kept apart for each model, and written as one line of `screened`.
"""

import gc
import json
import os
import sys
from contextlib import suppress

from . import inference, timing
from .events import Events
from .stopwatch import Stopwatch, plus, report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List, Optional

    from .inference import Arrays

    Job = Dict[str, Any]

_SLOWEST = 0.25  # seconds for one call. Beside more, a process of its own costs little
_LARGEST_OUTPUTS = 1 << 30  # bytes, of all models together
_FEWEST_CALLS, _MOST_CALLS, _CALL_SECONDS = 32, 128, 0.002  # of the later ones, between two looks at memory
_MOST_LOOKS = 12
_SLICES, _SLICE = 6, 0.002


class _Ended(BaseException):
    """Where an attempt's process would end."""


class _Notes(Events):
    def __init__(self) -> None:
        super().__init__("")
        self.sent = []  # type: List[Dict[str, Any]]

    def send(self, event: str, **details: "Any") -> None:
        self.sent.append(dict(details, event=event))

    def give_up(self, event: str, reason: str) -> None:
        self.send(event, reason=reason)
        raise _Ended

    def call(self, phase: str, function: "Callable[..., Any]", *arguments: "Any") -> "Any":
        self.phase(phase)
        try:
            return function(*arguments)
        except Exception as error:
            self.exception(error, False)
        raise _Ended


def run(job: "Job", events: Events, _: "Any", probe: "Any", numpy: "Any") -> None:
    turns, first = timing.Turns(job, events), None  # type: timing.Turns, Optional[Job]
    getattr(gc, "freeze", int)()  # or each look at memory would search all that the imports made
    with open(os.path.join(job["folder"], "outputs"), "wb") as outputs, open(
        os.path.join(job["folder"], "screened"), "w", buffering=1
    ) as lines:

        def notes_of(model: "Job", number: int) -> "List[Dict[str, Any]]":
            events.send("next")
            os.environ.update(model["variables"])
            notes, own = _Notes(), dict(job, **model)
            own.update(
                timed=job["timed"] if job["core"] is not None else (),
                compiled=os.path.join(job["folder"], "compiled-{}".format(number)),
            )
            with suppress(_Ended):
                _screen(own, notes, probe, numpy, outputs, turns)
                notes.send("screened")
            for name in model["variables"]:
                os.environ.pop(name, None)
            return notes.sent

        for number, model in enumerate(job["screened"]):
            start, notes = outputs.tell(), notes_of(model, number)
            is_whole = notes[-1]["event"] == "screened"
            if job["core"] is not None and not is_whole:
                events.give_up("broken", "the builds no longer take turns at the same model")
            lines.write(json.dumps({"start": start, "end": outputs.tell(), "events": notes}) + "\n")
            first = first or (model if is_whole and job["core"] is None else None)
        # A process that some model has spoilt would make all after it look unloadable on both builds.
        if first and not any(each["event"] == "done" for each in notes_of(first, len(job["screened"]))):
            events.give_up("broken", "its first model no longer runs")
    getattr(gc, "unfreeze", int)()
    events.send("done")


def _screen(
    job: "Job", notes: _Notes, probe: "Any", numpy: "Any", outputs: "Any", turns: timing.Turns
) -> None:
    threads, is_in_turns = job["threads"], job["core"] is not None
    steps = [{name: numpy.load(path) for name, path in step.items()} for step in job["inputs"]]
    if threads == 1:
        turns.share_a_core()
    timing.held_kib()  # what earlier models have freed would hide this one's growth
    notes.baseline()
    notes.earlier_peak_kib = 0

    def measured(phase: str, name: str, function: "Callable[..., Any]", *arguments: "Any") -> "Any":
        turns.take()
        watch = Stopwatch()
        try:
            return notes.call(phase, function, *arguments)
        finally:  # one that fails may have paid for a set-up from which the next ones gain
            report(notes, name, threads, watch.read())

    if hasattr(probe, "compile_model"):
        measured("compile", "compile", probe.compile_model, inference.Context(job, notes))
    context = inference.Context(job, notes)
    infer = measured("load", "first-load", probe.load, context)
    firsts = []  # type: List[Any]

    def essence(result: "Arrays") -> "Any":
        return [(name, a.shape, a.dtype, a.tobytes()) for name, a in inference.flatten(numpy, result.items())]

    def noting(feeds: "Arrays") -> "Any":
        result = infer(feeds)
        firsts.append(essence(result))
        return result

    def check(step: int, result: "Arrays") -> None:
        if essence(result) != firsts[step]:
            notes.give_up("doubt", "its outputs vary")

    measured(
        "load", "first-inference", inference.dump, job, context, notes, notes.call, noting, steps, outputs
    )
    notes.send("done")
    if outputs.tell() > _LARGEST_OUTPUTS:
        notes.give_up("doubt", "its outputs are too large")
    calls = timing.Calls(notes.call, infer, steps[: job["timed_steps"]], None if is_in_turns else check)
    (_in_turns if is_in_turns else _alone)(calls, notes, threads, turns)
    notes.call("exit", getattr(infer, "close", sys.stdout.flush))
    calls = infer = None
    if job["reloads"]:
        infer = measured("load", "load", probe.load, inference.Context(job, notes))
        notes.call("exit", getattr(infer, "close", sys.stdout.flush))


def _alone(calls: timing.Calls, notes: _Notes, threads: int, _: timing.Turns) -> None:
    """As a timed attempt does, it goes on for as long as memory grows."""
    steps = len(calls.steps)
    pace = timing.busy(calls.make(2 * steps)) / (2 * steps)
    if pace > _SLOWEST:
        notes.give_up("doubt", "it is too slow")
    wanted = max(_FEWEST_CALLS, min(_MOST_CALLS, _CALL_SECONDS / max(pace, 1e-9)) * (threads == 1))
    count, early, sizes = (
        -int(-wanted // steps) * steps,
        timing.peak_kib(notes),
        [(calls.made, timing.held_kib())],
    )
    while len(sizes) < 2 or (sizes[-1][1] > sizes[-4:][0][1] and len(sizes) < _MOST_LOOKS):
        spent = calls.make(count)
        sizes.append((calls.made, timing.held_kib()))
    report(notes, "inference", threads, spent, count)
    notes.send("timing", phase="memory", kib=timing.peak_kib(notes), early_kib=early, sizes=sizes)


def _in_turns(calls: timing.Calls, notes: _Notes, threads: int, turns: timing.Turns) -> None:
    steps, spent, done = len(calls.steps), {}, 0  # type: int, Dict[str, float], int
    pace = timing.busy(calls.make(2 * steps)) / 2
    for _ in range(_SLICES):
        count = steps * turns.take(max(1, round(_SLICE / max(pace, 1e-6))))
        spent, done = plus(spent, calls.make(count)), done + count
    report(notes, "inference", threads, spent, done)
