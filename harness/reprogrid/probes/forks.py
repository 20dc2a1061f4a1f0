"""What it takes for a fork to be as good as a new interpreter that has made the same imports."""

import ctypes
import os
import re
import signal
import sys
from contextlib import contextmanager, suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator, List, Optional, Set, Tuple

_PAGE = os.sysconf("SC_PAGE_SIZE")
_SUPERVISORS_SIGNALS = (1 << signal.SIGCHLD - 1) | (1 << signal.SIGTERM - 1)
_STATELESS = ("/dev/null", "/dev/random", "/dev/urandom")


def shared_state(emptied: "List[str]") -> "Set[str]":
    """All that forks would share or lose. An import that adds to it cannot be forked from.

    `emptied` are the folders whose files will be gone by the time that a fork runs.
    """
    found = {"the working folder " + os.getcwd()}
    found.update("thread " + name for name in os.listdir("/proc/self/task"))
    for number in os.listdir("/proc/self/fd"):  # a device that was initialised is among these
        with suppress(FileNotFoundError):
            target = os.readlink("/proc/self/fd/" + number)
            if target not in _STATELESS:
                found.add("{} open as {}".format(target, number))
    found.update("shared memory at " + fields[0] for fields in _maps() if fields[1][1::2] == "ws")
    for parent, folders, files in (each for folder in emptied for each in os.walk(folder)):
        found.update(os.path.join(parent, name) for name in folders + files)
    if has_children():
        found.add("a child process")
    with open("/proc/self/status", errors="replace") as file:
        masks = re.findall(r"^Sig(?:Cgt|Ign|Blk):\s*(\w+)", file.read(), re.MULTILINE)
    found.add("signal handling {}".format([int(mask, 16) & _SUPERVISORS_SIGNALS for mask in masks]))
    if signal.getitimer(signal.ITIMER_REAL)[0]:
        found.add("an alarm")
    return found


def has_children() -> bool:
    with suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
        return True
    return False


def settle() -> None:
    """OpenBLAS and its like end their threads at a fork, and start them again when they need them."""
    if len(os.listdir("/proc/self/task")) > 1:
        child = os.fork()
        if not child:
            os._exit(0)
        os.waitpid(child, 0)


class _Lookups:
    def __init__(self) -> None:
        self.modules = set()  # type: Set[str]
        self.variables = set()  # type: Set[str]

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> None:
        self.modules.add(name.partition(".")[0])


@contextmanager
def lookups() -> "Iterator[_Lookups]":
    """The modules and variables that the block asked for, whether it found them or not."""
    seen, environ = _Lookups(), type(os.environ)  # type: Tuple[Any, Any]
    read = environ.__getitem__

    def noting(mapping: "Any", name: "Any") -> "Any":
        seen.variables.add(os.fsdecode(name))
        return read(mapping, name)

    environ.__getitem__ = noting
    sys.meta_path.insert(0, seen)
    try:
        yield seen
    finally:
        environ.__getitem__ = read
        with suppress(ValueError):
            sys.meta_path.remove(seen)


def resident_files() -> "List[Tuple[int, int]]":
    """The address and size of each run of pages from files that is in memory now."""
    runs = []
    with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
        for fields in _maps():
            if fields[1].startswith("r") and fields[4] != "0":
                start, end = (int(each, 16) for each in fields[0].split("-"))
                entries = os.pread(pagemap.fileno(), (end - start) // _PAGE * 8, start // _PAGE * 8)
                flags = entries[7 if sys.byteorder == "little" else 0 :: 8]
                for run in re.finditer(b"[\x80-\xff]+", flags):
                    runs.append((start + run.start() * _PAGE, len(run.group()) * _PAGE))
    return runs


def touch(runs: "List[Tuple[int, int]]") -> None:
    """A fork starts without those pages. Left to come back as they are used, they would count as growth."""
    memory = memoryview((ctypes.c_char * sys.maxsize).from_address(_PAGE))  # a view may not start at 0
    for start, size in runs:
        memory[start - _PAGE : start - _PAGE + size : _PAGE].tobytes()


def reseed() -> None:
    """Or every fork would draw the same numbers."""
    for name in ("random", "numpy.random"):
        if name in sys.modules:
            sys.modules[name].seed()
    generator = getattr(sys.modules.get("torch"), "default_generator", None)  # type: Optional[Any]
    if generator is not None:
        generator.seed()


def _maps() -> "List[List[str]]":
    with open("/proc/self/maps", errors="replace") as file:
        return [line.split() for line in file]
