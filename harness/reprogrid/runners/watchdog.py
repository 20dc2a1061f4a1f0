"""Follows one attempt to its end: enforces its limits, takes its stacks, and says what it did."""

import json
import os
import re
import signal
import time
from contextlib import closing, suppress

from ..support.text import plain
from ..verdict.gpu_use import OwnReport
from ..verdict.growth import floors
from ..verdict.observation import Observation
from ..verdict.shell import as_its_programs
from ..verdict.speed import own_time
from . import debugger, nvml
from .channel import Channel
from .gpu_watch import GpuWatch
from .log import BoundedLog
from .progress import Progress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path
    from typing import Any, Callable, ContextManager, List, Mapping, Optional, Tuple

    from ..verdict.observation import Ending
    from .gpu_watch import Gauge
    from .job import Supervisor
    from .turns import Turn

TICK = 0.02
_MOST_MEMCHECK = 4 << 20
_PATIENCE = 15  # for a killed process to go; one stuck in a driver never does
_WATCHED = ("exit", "its watch was over")  # type: Tuple[Ending, str]
_ESCAPED = re.compile(r"\\(?:x[a-f][0-9a-f]|u(?!d[89a-f])[0-9a-f]{4}|U000[0-9a-f]{5})")
_LEAST_WAIT = 120  # for a machine that gives the attempt no time


def supervise(
    job: "Mapping[str, Any]",
    folder: "Path",
    start: "Callable[[], ContextManager[Supervisor]]",
    gdb: "debugger.Run",
    pause: "Callable[[float], None]" = time.sleep,
    gauge: "Optional[Gauge]" = None,
    turn: "Optional[Turn]" = None,
) -> "Tuple[Observation, List[Tuple[int, List[str]]]]":
    """Run a job whose working folder is ready. Also returns which inferences' outputs were dumped."""
    is_watched = job["device"] == "cuda" and not job.get("under_sanitizer")
    gpu = GpuWatch(gauge or nvml.gauge(), bool(job["timed"])) if is_watched else None
    job = dict(job, watched=is_watched)
    (folder / "job.json").write_bytes(json.dumps(job).encode())
    log = BoundedLog(job["patterns"])
    keeps_streams = (job.get("observe") or {}).get("seed") is not None
    # A project's command is compared in all that it did, which tells more.
    in_shell = job.get("in_shell") and not (keeps_streams and job["command"])
    with closing(Channel(folder, log, keeps_streams or bool(in_shell))) as channel, start() as supervisor:
        watchdog = _Watchdog(job, folder, channel, supervisor, gdb, pause, gpu, turn)
        try:
            watchdog.watch()
        finally:
            channel.kill()
            if gpu:
                gpu.stop()
    seen = watchdog.observation(log.text())
    if in_shell:
        seen = as_its_programs(seen, _stderr(folder), goes_on=not job["command"])
        seen = seen.replace(native_stack=plain(watchdog.native_stack)) if seen.signal else seen
    if gpu:
        gpu.settle(pause)
        seen = _on_gpu(seen, job, watchdog.progress, gpu)
    if job.get("under_sanitizer"):
        with suppress(FileNotFoundError), (folder / "memcheck.log").open("rb") as file:
            seen = seen.replace(memcheck=plain(file.read(_MOST_MEMCHECK).decode(errors="replace")))
    return seen.replace(ending="broken", reason=log.trouble) if log.trouble else seen, watchdog.progress.dumps


def _stderr(folder: "Path") -> str:
    log = BoundedLog()
    with suppress(FileNotFoundError):
        log.add((folder / "stderr.kept").read_bytes())
    return log.text()


def _on_gpu(seen: Observation, job: "Mapping[str, Any]", progress: Progress, gpu: GpuWatch) -> Observation:
    report = OwnReport(
        on_gpu=seen.device == "cuda", has_context=progress.has_context, peak_mib=progress.device_mib
    )
    use = gpu.use(report).replace(expected=job["uses_device"])
    if seen.timings and use.peak_mib is not None:
        peak = {"phase": "gpu-memory", "kib": use.peak_mib * 1024}
        seen = seen.replace(timings=seen.timings + (peak,))
    # A Python that a script starts is not watched, and only prints this.
    is_printed = seen.scripted and "Falling back to ['CPUExecutionProvider'] and retrying" in seen.log
    seen = seen.replace(fallback=progress.fallback or "the GPU's provider failed" * is_printed)
    precision = progress.precision or progress.usual_precision
    return seen.replace(
        gpu=use, precision="single" if precision == "tf32" and not job["has_products"] else precision
    )


class _Watchdog:
    def __init__(
        self,
        job: "Mapping[str, Any]",
        folder: "Path",
        channel: Channel,
        supervisor: "Supervisor",
        gdb: "debugger.Run",
        pause: "Callable[[float], None]",
        gpu: "Optional[GpuWatch]",
        turn: "Optional[Turn]",
    ) -> None:
        self.job, self.folder, self.channel, self.supervisor = job, folder, channel, supervisor
        self.gdb, self.pause, self.gpu, self.turn = gdb, pause, gpu, turn
        self.progress = Progress()
        self.trap = None  # type: Optional[debugger.CrashTrap]
        self.native_stack = ""
        self.has_asked_for_turn = False

    def watch(self) -> None:
        progress = self.progress
        next_check = time.monotonic() + 0.5
        while progress.exit is None:
            self.pause(0)
            self._listen(TICK)
            if progress.exit:
                break
            stack = self.trap.take_stack() if self.trap else None
            if stack is not None:
                self.native_stack = stack
                progress.tick(counts=False)
                continue
            if progress.clock > next_check:
                next_check = progress.clock + 0.5
                self._check_supervisor()
            reason = None if progress.exit else progress.cut_short or self._overstepped()
            if reason:
                self._end(reason)
                break
        self.channel.drain()

    def _listen(self, seconds: float) -> None:
        events = self.channel.receive(seconds)
        self.progress.tick()
        for event in events:
            self.progress.note(event)
            if event["event"] == "started" and self.job["traced"]:
                pid = self.supervisor.host_pid(event["pid"])
                children = bool(self.job.get("in_shell"))
                self.trap = debugger.CrashTrap(pid, self.folder, self.gdb, children) if pid else None
                self.channel.go()
            if event["event"] == "turn" and self.turn:
                self.channel.give_turn(self.turn(event["calls"]))
                self.progress.tick(counts=False)
            if event["event"] == "checkpoint" and self.gpu:
                if event["name"] == "start":
                    self.gpu.begin(self.supervisor.host_pid(self.progress.pid or 0))
                self.gpu.sample(ends_measure=event["name"] == "memory")
                self.channel.go()

    def _check_supervisor(self) -> None:
        cause = self.supervisor.death()
        if cause is not None:
            for _ in range(4):  # its last words may still be in the pipe
                self._listen(0)
            if self.progress.exit is None:
                self.progress.cut_short = "machine", "the attempt's Python died without a result: " + cause
                self.progress.exit = {}

    def _overstepped(self) -> "Optional[Tuple[Ending, str]]":
        job, progress = self.job, self.progress
        timeout = job["timeout"]
        if job["memory_mib"] and progress.tree_peak_kib > job["memory_mib"] * 1024:
            return _over(job["memory_mib"])
        if progress.pid and progress.lost + progress.silence > max(_LEAST_WAIT, 5 * timeout):
            lost = progress.lost + progress.silence
            return (
                "machine",
                "the attempt was starved or suspended for {:.0f} s. Use an idler machine.".format(lost),
            )
        if progress.pid and progress.silence:
            return None  # until the supervisor says how much of that time the attempt had
        if progress.starting > job["startup_timeout"] and progress.phase in ("start", "import"):
            return "hang", "no progress in {:g} s".format(job["startup_timeout"])
        if progress.compiling > job["startup_timeout"]:
            return "hang", "the C++ compiler gave no result in {:g} s".format(job["startup_timeout"])
        if job.get("watch") and progress.working > job["watch"]:
            if progress.is_turning or not progress.tells_turns:
                return _WATCHED
            if not self.has_asked_for_turn:
                self.has_asked_for_turn = True
                self.channel.ask_for_turn()
        if progress.working <= timeout:
            return None
        # Time is up. It is a hang only if one phase stands still; a run that moves on is just slow.
        if progress.in_phase >= timeout / 2:
            return "hang", "no result in {:g} s".format(timeout)
        if progress.working - progress.in_phase > timeout * 1.5:
            return "broken", "still making progress after {:g} s, in {}. Raise 'timeout'.".format(
                timeout, progress.phase
            )
        return None

    def _end(self, reason: "Tuple[Ending, str]") -> None:
        progress = self.progress
        progress.cut_short = reason
        phase, importing = progress.named_phase, progress.importing
        if (reason[0] == "hang" or progress.refused or progress.is_turning) and progress.pid:
            self._take_stacks()
        self.channel.kill()
        deadline = time.monotonic() + (_PATIENCE if progress.pid else 0)
        while progress.exit is None and time.monotonic() < deadline:
            self.pause(0)
            for event in self.channel.receive(TICK):
                if event["event"] != "pulse":
                    progress.note(event)
        progress.named_phase, progress.importing = phase, importing

    def _take_stacks(self) -> None:
        if self.trap:
            self.native_stack = self.trap.every_stack()
        self.channel.ask_for_stack()
        deadline = time.monotonic() + 1
        while not self._python_stack() and time.monotonic() < deadline:
            self.pause(0.01)
        self.pause(0.02)  # the dump is written line by line

    def _python_stack(self) -> str:
        try:
            with (self.folder / "stack").open(encoding="utf-8", errors="replace") as file:
                # faulthandler escapes all but ASCII, and the script is known by its path.
                return plain(_ESCAPED.sub(lambda found: chr(int(found.group()[2:], 16)), file.read(16000)))
        except OSError:
            return ""

    def observation(self, log: str) -> Observation:
        job, progress = self.job, self.progress
        end = progress.exit or {}
        stopped = progress.cut_short == _WATCHED
        status = 0 if stopped else end.get("status")
        killer = os.WTERMSIG(status) if status is not None and os.WIFSIGNALED(status) else 0
        peak_kib = max(end.get("peak_kib", 0), progress.tree_peak_kib)
        limit_kib = (job["memory_mib"] or float("inf")) * 1024
        ending, reason = "signal" if killer else "exit", ""  # type: Tuple[Ending, str]
        if progress.cut_short:
            ending, reason = progress.cut_short
        elif job["memory_mib"] and (end.get("oom") or peak_kib > limit_kib):
            ending, reason = _over(job["memory_mib"])
        if progress.import_peak_kib > limit_kib:
            ending, reason = "broken", "importing the SDK takes more than 'limits.memory'. Raise it."
        said = progress.reported()
        return said.replace(
            ending=ending,
            reason=reason,
            exit_code=os.WEXITSTATUS(status) if ending == "exit" and status is not None else None,
            signal=_signal_name(killer) if ending == "signal" else None,
            script=progress.script or job["script"],
            forked=progress.forked,
            finished=progress.finished,
            refused=progress.refused,
            timings=tuple(progress.timings),
            switched=tuple(progress.switched),
            seconds=round(progress.starting + progress.working, 3),
            own_seconds=round(own_time(end["spent"], end["cores"]).value, 3) if "spent" in end else 0,
            peak_mib=round(max(peak_kib, progress.import_peak_kib) / 1024, 1),
            growth_mib=round(max(0, peak_kib - (progress.baseline_kib or peak_kib)) / 1024, 1),
            floors_mib=floors(progress.sizes),
            stopped=stopped,
            sanitized=progress.sanitized,
            log=log,
            python_stack=said.python_stack or self._python_stack(),
            native_stack=plain(self.native_stack) if ending in ("signal", "hang") else "",
        )


def _over(limit_mib: float) -> "Tuple[Ending, str]":
    return "memory", "more than {:g} MiB".format(limit_mib)


def _signal_name(number: int) -> str:
    if number == signal.SIGABRT:
        return "SIGABRT"  # Python 3.5 may pick its alias
    try:
        return signal.Signals(number).name
    except ValueError:
        return "signal {}".format(number)
