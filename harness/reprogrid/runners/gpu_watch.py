"""Samples a GPU while an attempt runs on it, and tells the attempt's processes from all others."""

import os
import threading
import time

from ..verdict.gpu_use import NOISE_MIB, GpuTrace, OwnReport, Sample, gpu_use

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, List, Optional, Set

    from ..verdict.gpu_use import GpuUse

    Gauge = Callable[[], Sample]

# A sample takes about 0.5 ms. Making a context takes a hundred times as long as the first interval.
_UNTIL_SEEN, _USUAL, _WHILE_TIMING = 0.002, 0.02, 0.1
_SETTLE_SECONDS = 2.0  # for the driver to take back what ended processes held
_FIRST_PID_NAMESPACE = "pid:[4026531836]"


class GpuWatch:
    def __init__(self, gauge: "Gauge", timed: bool) -> None:
        self._gauge, self._timed = gauge, timed
        self._before = gauge()
        self._during = []  # type: List[Sample]
        self._ours, self._foreign = set(), set()  # type: (Set[int], Set[int])
        self._supervisor = None  # type: Optional[int]
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._sampled, self._longest_gap = 0.0, 0.0
        self._is_seen = False
        self._measured = None  # type: Optional[int]  # how many samples a timed attempt's peak is of
        self._after = self._before

    def begin(self, pid: "Optional[int]") -> None:
        """`pid` is the attempt's first process, if it can be found from here."""
        self._supervisor = _parent(pid) if pid else None
        self._sampled = time.monotonic()
        self._thread.start()

    def sample(self, ends_measure: bool = False) -> None:
        with self._lock:
            now, new = time.monotonic(), self._gauge()
            self._longest_gap, self._sampled = max(self._longest_gap, now - self._sampled), now
            for pid in set(new.processes or ()) - self._ours - self._foreign:
                self._attribute(pid)
            last = self._during[-1] if self._during else self._before
            if not self._during or (new.used_mib, new.processes) != (last.used_mib, last.processes):
                self._during.append(new.replace(time=now))
            self._is_seen = self._is_seen or bool(self._ours) or self._holds_more(new)
            if ends_measure:
                self._measured = len(self._during)

    def stop(self) -> None:
        self._ended.set()
        if self._thread.is_alive():
            self._thread.join()

    def settle(self, pause: "Callable[[float], None]") -> None:
        """Once the attempt's processes are gone. What stays is someone else's."""
        deadline = time.monotonic() + _SETTLE_SECONDS
        self._after = self._gauge()
        while self._holds_more(self._after) and time.monotonic() < deadline:
            pause(_USUAL)
            self._after = self._gauge()

    def use(self, report: OwnReport) -> "GpuUse":
        trace = GpuTrace(
            before=self._before,
            during=self._during,
            after=self._after,
            ours=self._ours,
            foreign=self._foreign,
            attributable=not os.path.exists("/dev/dxg"),  # WSL2
        )
        use = gpu_use(trace, report).replace(longest_gap=self._longest_gap)
        if self._measured is None:
            return use
        return use.replace(
            peak_mib=gpu_use(trace.replace(during=self._during[: self._measured]), report).peak_mib
        )

    def _watch(self) -> None:
        while not self._ended.wait(
            (_WHILE_TIMING if self._timed else _USUAL) if self._is_seen else _UNTIL_SEEN
        ):
            self.sample()

    def _holds_more(self, sample: Sample) -> bool:
        """Than before the attempt, and not because of another process on the GPU."""
        if set(sample.processes or ()) - set(self._before.processes or ()) - self._foreign:
            return True
        more = (sample.used_mib or 0) - (self._before.used_mib or 0)
        return more >= NOISE_MIB and not self._foreign

    def _attribute(self, pid: int) -> None:
        ancestor = _parent(pid) if self._supervisor else None
        while ancestor and ancestor != self._supervisor:
            ancestor = _parent(ancestor)
        if ancestor:
            self._ours.add(pid)
        elif ancestor == 0 and (self._ours or _sees_the_hosts_pids()):
            self._foreign.add(pid)


def _parent(pid: int) -> "Optional[int]":
    """0 for the first process, and None for one that is not there."""
    try:
        with open("/proc/{}/stat".format(pid), "rb") as file:
            return int(file.read().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return None


def _sees_the_hosts_pids() -> bool:
    """Many drivers give the host's pids inside a container too, where the same number is another process."""
    try:
        return os.readlink("/proc/self/ns/pid") == _FIRST_PID_NAMESPACE
    except OSError:
        return False
