"""Follows one attempt to its end: enforces its limits, takes its stacks, and says what it did."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from reprogrid.runners import debugger
from reprogrid.runners.channel import Channel
from reprogrid.runners.job import Job, Keeper
from reprogrid.runners.progress import Progress
from reprogrid.support.concurrency import pause
from reprogrid.support.text import plain
from reprogrid.verdict.observation import Ending, Observation

TICK = 0.02
_PATIENCE = 15  # for a killed process to go; one stuck in a driver never does


class Watchdog:
    def __init__(self, job: Job, folder: Path, channel: Channel, keeper: Keeper) -> None:
        self.job, self.folder, self.channel, self.keeper = job, folder, channel, keeper
        self.progress = Progress()
        self.pid: int | None = None
        self.trap: debugger.CrashTrap | None = None
        self.native_stack = ""
        self.tree_peak_kib = 0

    def watch(self) -> None:
        progress = self.progress
        next_pulse = time.monotonic() + 0.5
        next_weighing = 0.0
        while progress.exit is None:
            pause()
            self._listen(TICK)
            if progress.exit:
                break
            if self.trap and (stack := self.trap.take_stack()) is not None:
                self.native_stack = stack
                progress.tick(counts=False)
            if self.job.memory_mib and progress.clock > next_weighing:
                next_weighing = progress.clock + TICK
                self._weigh()
            if progress.clock > next_pulse:
                next_pulse = progress.clock + 0.5
                self._feel_pulse()
            if not progress.exit and (reason := progress.cut_short or self._overstepped()):
                self._end(reason)
                break
        self.channel.drain()

    def _listen(self, seconds: float) -> None:
        events = self.channel.receive(seconds)
        self.progress.tick()
        for event in events:
            self.progress.note(event)
            if event["event"] == "started" and (self.job.native_stack or self.job.memory_mib):
                self.pid = self.keeper.host_pid(event["pid"])
                if self.job.native_stack:
                    self.trap = debugger.CrashTrap(self.pid) if self.pid else None
                    self.channel.go()

    def _weigh(self) -> None:
        """Resident memory of the whole tree. A limit on address space would break CUDA."""
        import psutil

        with suppress(psutil.Error):
            keeper = psutil.Process(self.pid).parent() if self.pid else None
            tree = keeper.children(recursive=True) if keeper else []
            total = sum(process.memory_info().rss for process in tree)
            if len(tree) > 1 and total >> 20 > (self.job.memory_mib or 0):
                # Forked children share pages; the costlier figure counts each page once.
                total = sum(process.memory_full_info().pss for process in tree)
            self.tree_peak_kib = max(self.tree_peak_kib, total >> 10)

    def _feel_pulse(self) -> None:
        if (cause := self.keeper.death()) is not None:
            for _ in range(4):  # its last words may still be in the pipe
                self._listen(0)
            if self.progress.exit is None:
                self.progress.cut_short = "broken", f"the attempt's Python died without a result: {cause}"
                self.progress.exit = {}

    def _overstepped(self) -> tuple[Ending, str] | None:
        job, progress = self.job, self.progress
        if job.memory_mib and self.tree_peak_kib > job.memory_mib * 1024:
            return _over(job.memory_mib)
        if progress.starting > job.startup_timeout and progress.phase in ("start", "import"):
            return "hang", f"no progress in {job.startup_timeout:g} s"
        if progress.working <= job.timeout:
            return None
        # Time is up. It is a hang only if one phase stands still; a run that moves on is just slow.
        if progress.in_phase >= job.timeout / 2:
            return "hang", f"no result in {job.timeout:g} s"
        if progress.working - progress.in_phase > job.timeout * 1.5:
            return (
                "broken",
                f"still making progress after {job.timeout:g} s, in {progress.phase}. Raise 'timeout'.",
            )
        return None

    def _end(self, reason: tuple[Ending, str]) -> None:
        progress = self.progress
        progress.cut_short = reason
        phase, importing = progress.named_phase, progress.importing
        if reason[0] == "hang" and progress.pid:
            self._take_stacks()
        self.channel.kill()
        deadline = time.monotonic() + (_PATIENCE if progress.pid else 0)
        while progress.exit is None and time.monotonic() < deadline:
            pause()
            for event in self.channel.receive(TICK):
                progress.note(event)
        progress.named_phase, progress.importing = phase, importing

    def _take_stacks(self) -> None:
        if self.trap and self.pid:
            self.trap.disarm()
            self.native_stack = debugger.backtrace(self.pid)
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGCONT)
        self.channel.ask_for_stack()
        deadline = time.monotonic() + 1
        while not self._python_stack() and time.monotonic() < deadline:
            pause(0.01)
        pause(0.02)  # the dump is written line by line

    def _python_stack(self) -> str:
        try:
            with (self.folder / "stack").open(errors="replace") as file:
                return plain(file.read(16_000))
        except OSError:
            return ""

    def observation(self, log: str) -> Observation:
        job, progress = self.job, self.progress
        end = progress.exit or {}
        code = os.waitstatus_to_exitcode(end["status"]) if end else None
        peak_kib = max(end.get("peak_kib", 0), self.tree_peak_kib)
        limit_kib = (job.memory_mib or float("inf")) * 1024
        ending: Ending = "signal" if code and code < 0 else "exit"
        reason = ""
        if progress.cut_short:
            ending, reason = progress.cut_short
        elif job.memory_mib and (end.get("oom") or peak_kib > limit_kib):
            ending, reason = _over(job.memory_mib)
        if progress.import_peak_kib > limit_kib:
            ending, reason = "broken", "importing the SDK takes more than 'limits.memory'. Raise it."
        return Observation(
            ending=ending,
            reason=reason,
            phase=progress.phase,
            exit_code=code if ending == "exit" else None,
            signal=_signal_name(-code) if code and ending == "signal" else None,
            scripted=job.task.script is not None,
            finished=progress.finished,
            exception_type=progress.exception.get("type"),
            exception=plain(progress.exception.get("message", "")),
            seconds=round(progress.starting + progress.working, 3),
            peak_mib=round(max(peak_kib, progress.import_peak_kib) / 1024, 1),
            growth_mib=round(max(0, peak_kib - (progress.baseline_kib or peak_kib)) / 1024, 1),
            sdk_version=progress.version,
            device=progress.device,
            log=log,
            python_stack=plain(progress.exception.get("stack", "")) or self._python_stack(),
            native_stack=plain(self.native_stack) if ending in ("signal", "hang") else "",
        )


def _over(limit_mib: float) -> tuple[Ending, str]:
    return "memory", f"more than {limit_mib:g} MiB"


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
