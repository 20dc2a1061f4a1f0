"""What the supervisor measures of an attempt's processes: their memory, and the time denied to them."""

import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, List, Optional, Tuple

_TICKS = os.sysconf("SC_CLK_TCK")
_PAGE_KIB = os.sysconf("SC_PAGE_SIZE") // 1024
_RESCAN = 0.5  # seconds between searches for new processes
_HELD_UP = 0.5  # a sample that comes this late shows that the supervisor was starved or suspended too


class Usage:
    def __init__(self, cores: int, memory_mib: "Optional[float]", is_close: bool = False) -> None:
        self.cores, self.memory_mib = cores, memory_mib
        self.interval = 0.02 if memory_mib or is_close else 0.1
        self.lost = 0.0
        self.peak_kib = self.kib = 0
        self._tree = []  # type: List[str]
        self._spent = {}  # type: Dict[str, Tuple[int, int]]  # each process's CPU ticks and major faults
        self._sampled = time.monotonic()
        self._scanned = 0.0
        self._spare = 0.0

    def sample(self) -> None:
        now = time.monotonic()
        elapsed, self._sampled = now - self._sampled, now
        if self.memory_mib or now - self._scanned > _RESCAN:
            self._tree, self._scanned = _descendants(), now
        stats = {pid: _stat(pid) for pid in self._tree}
        stats = {pid: fields for pid, fields in stats.items() if fields}
        self.kib = sum(int(fields[21]) for fields in stats.values()) * _PAGE_KIB
        before, self._spent = self._spent, {p: (int(f[11]) + int(f[12]), int(f[9])) for p, f in stats.items()}
        ticks, faults = (sum(n[i] - before.get(p, (0, 0))[i] for p, n in self._spent.items()) for i in (0, 1))
        states = [state for pid in stats for state in _states(pid)]
        # Waiting for a core, stopped, or waiting for swapped-out pages. Any other wait is the attempt's own.
        wanting = states.count(b"R") or int(b"T" in states or (faults > 0 and b"D" in states))
        if wanting or elapsed > _HELD_UP:
            # CPU time comes in whole ticks, so one sample's surplus makes up for the next one's lack.
            given = self._spare + ticks / _TICKS / min(max(wanting, 1), self.cores)
            self.lost += max(0, elapsed - given)
            self._spare = min(max(0, given - elapsed), 2 / _TICKS)
        if self.memory_mib:
            self.peak_kib = max(self.peak_kib, _resident_kib(stats, self.memory_mib))


def _read(path: str) -> bytes:
    try:
        with open("/proc/" + path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def _stat(place: str) -> "List[bytes]":
    """The fields after the name: state, parent, and so on."""
    return _read(place + "/stat").rpartition(b")")[2].split()


def _descendants() -> "List[str]":
    children = {}  # type: Dict[bytes, List[str]]
    for pid in filter(str.isdigit, os.listdir("/proc")):
        for parent in _stat(pid)[1:2]:
            children.setdefault(parent, []).append(pid)
    found = [str(os.getpid())]
    for pid in found:
        found += children.pop(pid.encode(), [])
    return found[1:]


def _states(pid: str) -> "List[bytes]":
    try:
        threads = os.listdir("/proc/" + pid + "/task")
    except OSError:
        return []
    return [state for thread in threads for state in _stat(pid + "/task/" + thread)[:1]]


def _resident_kib(stats: "Dict[str, List[bytes]]", limit_mib: float) -> int:
    """Resident memory, since a limit on address space would break CUDA."""
    total = sum(int(fields[21]) for fields in stats.values()) * _PAGE_KIB
    if len(stats) > 1 and total > limit_mib * 1024:
        # Forked children share pages; the costlier figure counts each page once.
        lines = [
            line
            for pid in stats
            for line in (_read(pid + "/smaps_rollup") or _read(pid + "/smaps")).splitlines()
        ]
        return sum(int(line.split()[1]) for line in lines if line.startswith(b"Pss:"))
    return total
