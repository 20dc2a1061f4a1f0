"""What the Pythons of an attempt note for the harness: lines of JSON, in one file that all append to."""

import json
import os
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Iterator, Optional, Tuple

FOLDER = "observed"  # in the attempt's. runners/observed.py reads it


class Notes:
    def __init__(self, attempt: str) -> None:
        self.folder = os.path.join(attempt, FOLDER)
        self._path = os.path.join(self.folder, "notes")
        self._descriptor = -1
        self._file = None  # type: Optional[Tuple[int, int]]
        # Tests replace such functions with mocks.
        self._open, self._write, self._stat, self._encode = os.open, os.write, os.fstat, json.dumps

    def add(self, note: str, **details: "Any") -> None:
        """At once, since the process may die at any moment."""
        line = self._encode(dict(details, note=note)).encode() + b"\n"
        with suppress(OSError):
            if not self._is_open():
                self._descriptor = self._open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
                self._file = self._identity()
            self._write(self._descriptor, line)

    def read(self) -> "Iterator[Dict[str, Any]]":
        with suppress(OSError), open(self._path, encoding="utf-8") as file:
            for line in file:
                with suppress(ValueError):
                    yield json.loads(line)

    def _is_open(self) -> bool:
        """A program may close every descriptor, and open something else under the same number."""
        try:
            return self._identity() == self._file
        except OSError:
            return False

    def _identity(self) -> "Tuple[int, int]":
        status = self._stat(self._descriptor)
        return status.st_dev, status.st_ino
