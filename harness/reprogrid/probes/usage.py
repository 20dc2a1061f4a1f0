"""What the supervisor measures of an attempt's processes: their memory, and the time denied to them."""

import mmap
import os
import resource
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Iterable, List, Optional

PAGE_KIB = os.sysconf("SC_PAGE_SIZE") // 1024
_TICKS = os.sysconf("SC_CLK_TCK")
_HELD_UP = 0.5  # a sample that comes this late shows that the supervisor was starved or suspended too
# Seconds: all that were sampled, those with nothing to run, and those of each thread that had.
_SAMPLES = ("sampled", "idle", "at work")
_shared = [[0.0] * 4]  # type: List[Any]  # those, and the wish for more. The attempt's process sees them too


def samples() -> "Dict[str, float]":
    return dict(zip(_SAMPLES, _shared[0]))


def sample_often(wanted: bool = True) -> None:
    _shared[0][3] = float(wanted)


class Usage:
    def __init__(self, cores: int, memory_mib: "Optional[float]", is_close: bool = False) -> None:
        self.cores, self.memory_mib, self._is_close = cores, memory_mib, is_close or bool(memory_mib)
        self.allowed = len(os.sched_getaffinity(0))
        self.lost = 0.0
        self.peak_kib = self.kib = 0
        self._known = {}  # type: Dict[str, bool]
        self._cpu, self._faults, self._spare, self._earlier = 0.0, 0, 0.0, ended_cpu()
        self._began = self._sampled = time.monotonic()
        _shared[0] = memoryview(mmap.mmap(-1, 32)).cast("d")

    @property
    def interval(self) -> float:
        return 0.01 if _shared[0][3] else 0.02 if self._is_close else 0.1

    def spent(self) -> "Dict[str, float]":
        """As a stopwatch reads, once all has ended."""
        cpu = ended_cpu() - self._earlier
        return dict(samples(), wall=time.monotonic() - self._began, cpu=cpu, unseen=cpu, waited=0, asleep=0)

    def sample(self) -> None:
        now = time.monotonic()
        elapsed, self._sampled = now - self._sampled, now
        for _ in range(2):  # work may pass from one thread to another between two readings
            stats = descendants(self._known)
            states = [state for pid in stats for state in _states(pid)]
            if b"R" in states:
                break
        self.kib = sum(int(fields[21]) for fields in stats.values()) * PAGE_KIB
        cpu, faults = cpu_seconds(stats.values()), sum(int(fields[9]) for fields in stats.values())
        # Waiting for a core, stopped, or waiting for swapped-out pages. Any other wait is the attempt's own.
        wanting = states.count(b"R") or int(b"T" in states or (faults > self._faults and b"D" in states))
        if wanting or elapsed > _HELD_UP:
            # CPU time comes in whole ticks, so one sample's surplus makes up for the next one's lack.
            given = self._spare + max(0, cpu - self._cpu) / min(max(wanting, 1), self.cores)
            self.lost += max(0, elapsed - given)
            self._spare = min(max(0, given - elapsed), 2 / _TICKS)
        self._cpu, self._faults = cpu, faults
        for index, share in enumerate((1, not wanting, min(wanting, self.allowed))):
            _shared[0][index] += elapsed * share
        if self.memory_mib:
            self.peak_kib = max(self.peak_kib, _resident_kib(stats, self.memory_mib))


def descendants(known: "Dict[str, bool]") -> "Dict[str, List[bytes]]":
    """The fields of each. `known` remembers which processes are, so that no other is read twice."""
    own, listed = str(os.getpid()), set(filter(str.isdigit, os.listdir("/proc")))
    for pid in set(known) - listed:
        del known[pid]

    def is_inside(pid: str) -> bool:
        if pid not in known:
            known[pid] = any(each.decode() == own or is_inside(each.decode()) for each in _stat(pid)[1:2])
        return known[pid]

    stats = {pid: _stat(pid) for pid in listed if is_inside(pid)}
    return {pid: fields for pid, fields in stats.items() if fields}


def cpu_seconds(stats: "Iterable[List[bytes]]") -> float:
    """With that of their children that have ended."""
    return sum(int(ticks) for fields in stats for ticks in fields[11:15]) / _TICKS


def read(path: str) -> bytes:
    try:
        with open("/proc/" + path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def ended_cpu() -> float:
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return ended.ru_utime + ended.ru_stime


def _stat(place: str) -> "List[bytes]":
    """The fields after the name: state, parent, and so on."""
    return read(place + "/stat").rpartition(b")")[2].split()


def _states(pid: str) -> "List[bytes]":
    try:
        threads = os.listdir("/proc/" + pid + "/task")
    except OSError:
        return []
    return [state for thread in threads for state in _stat(pid + "/task/" + thread)[:1]]


def _resident_kib(stats: "Dict[str, List[bytes]]", limit_mib: float) -> int:
    """Resident memory, since a limit on address space would break CUDA."""
    total = sum(int(fields[21]) for fields in stats.values()) * PAGE_KIB
    if len(stats) > 1 and total > limit_mib * 1024:
        # Forked children share pages; the costlier figure counts each page once.
        lines = [
            line
            for pid in stats
            for line in (read(pid + "/smaps_rollup") or read(pid + "/smaps")).splitlines()
        ]
        return sum(int(line.split()[1]) for line in lines if line.startswith(b"Pss:"))
    return total
