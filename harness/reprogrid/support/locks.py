"""Any number of named locks on one open file. The kernel frees them when their owner dies."""

import fcntl
import hashlib
import math
import os
import struct
import time
from pathlib import Path

from reprogrid.support.concurrency import pause


class Locks:
    """Each name is one byte of the file. Two of these exclude each other, also within one process."""

    def __init__(self, file: Path) -> None:
        self._descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o666)

    def take(self, name: str, *, shared: bool = False, patience: float = math.inf) -> bool:
        """False if it is still another's after `patience` seconds."""
        deadline = time.monotonic() + patience
        while True:
            try:
                self._set(name, fcntl.F_RDLCK if shared else fcntl.F_WRLCK)
                return True
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    return False
            pause(0.02)

    def release(self, name: str) -> None:
        self._set(name, fcntl.F_UNLCK)

    def close(self) -> None:
        os.close(self._descriptor)

    def _set(self, name: str, kind: int) -> None:
        offset = int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()[:7])
        fcntl.fcntl(self._descriptor, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", kind, 0, offset, 1, 0))
