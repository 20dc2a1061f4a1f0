"""Tells whether an attempt left anything in its container that a later one could see."""

import ctypes
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import List, Sequence

_MOST_FOLDERS = 20000
_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED, _CREATE, _DELETE = 0x2, 0x4, 0x8, 0xC0, 0x100, 0x200
_NAMES = _ATTRIB | _MOVED | _CREATE | _DELETE
_TABLES = ("sysvipc/shm", "sysvipc/sem", "sysvipc/msg", "net/tcp", "net/tcp6")  # which outlive a process


class Traces:
    """Raises OSError if the image is too large to watch, or the kernel allows no more watches."""

    def __init__(self, mounts: "Sequence[str]") -> None:
        """`mounts` are read-only, or emptied by the harness."""
        libc = ctypes.CDLL(None)
        self.descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._tables = _tables()
        left_out = set(mounts) | {"/proc", "/sys"}
        folders = ["/"]
        for folder in folders:
            # What is written to /dev/null leaves no trace.
            wanted = _NAMES if folder in ("/dev", "/dev/pts") else _NAMES | _MODIFY | _CLOSE_WRITE
            if not os.access(folder, os.R_OK) and not os.access(folder, os.X_OK):
                continue
            watch = libc.inotify_add_watch(self.descriptor, os.fsencode(folder), wanted)
            if watch < 0 or len(folders) > _MOST_FOLDERS:
                os.close(self.descriptor)
                raise OSError("cannot watch " + folder)
            inner = (each.path for each in os.scandir(folder) if each.is_dir(follow_symlinks=False))
            folders += (each for each in inner if each not in left_out)

    def any(self) -> bool:
        try:
            return bool(os.read(self.descriptor, 4096))
        except BlockingIOError:
            return _tables() != self._tables


def _tables() -> "List[bytes]":
    found = []
    for path in filter(os.path.exists, ("/proc/" + name for name in _TABLES)):
        with open(path, "rb") as file:
            found.append(file.read())
    return found
