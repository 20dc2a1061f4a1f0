"""Notes the files that an attempt reads, whichever of its processes or libraries opens them.

The kernel's inotify tells of those that its working folder began with, at no cost to the attempt.
Any others are known only if each of its opens is held for a moment, which sandbox.py does on request.
"""

import ctypes
import json
import os
import struct
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, Optional, Set

REPORT = "opened.json"
_ACCESS, _MODIFY, _CLOSE, _OVERFLOW, _ONESHOT = 0x1, 0x2, 0x18, 0x4000, 0x80000000
_DESCRIPTIONS = {"scenario.yaml", "scenario.yml"}
_NOT_STORED = ("/proc/", "/sys/", "/dev/")


class OpenedFiles:
    """Made by the supervisor before it forks. None stands for what the kernel would not tell."""

    def __init__(self, folder: str, script: "Optional[str]", project: "Optional[str]" = None) -> None:
        self._project = project
        self._folder, work = folder, os.path.join(folder, "work")
        self._names = {}  # type: Dict[int, str]
        self._descriptor = -1
        self.elsewhere = None  # type: Optional[Set[str]]
        names = {
            os.path.relpath(os.path.join(parent, name), work)
            for parent, _, files in os.walk(work)
            for name in files
        } - _DESCRIPTIONS
        # Closing a watch takes as long as a forked attempt does, so most scenarios get none: the script is
        # sure to be read, and nothing depends on whether the scenario's own description is.
        given = names & {os.path.normpath(script or "")}
        self.given = given  # type: Optional[Set[str]]
        if names == given:
            return
        libc = ctypes.CDLL(None)
        self._descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        # A file's first event decides. One that is only mapped has none until it is closed.
        wanted = ctypes.c_uint32(_ACCESS | _MODIFY | _CLOSE | _ONESHOT)
        for name in names - given:
            watch = libc.inotify_add_watch(self._descriptor, os.fsencode(os.path.join(work, name)), wanted)
            self._names[watch] = name
        if -1 in self._names:
            self.given = None

    def note(self, path: str) -> None:
        """A real path that the attempt is about to read. A folder that it lists ends in a slash."""
        tree = self._folder + "/tree/"  # project_copy.py's, where all lies at its real path
        real = path[len(tree) - 1 :] if path.startswith(tree) else path
        if self.elsewhere is None or (real + "/").startswith(_NOT_STORED + (self._folder + "/",)):
            return
        if os.path.isdir(path):
            self.elsewhere.add(real.rstrip("/") + "/")
        elif os.path.isfile(path) or (self._project and real.startswith(self._project + "/")):
            self.elsewhere.add(real)  # in a project it also counts that a file is missing

    def collect(self) -> None:
        """Now and then, since the kernel's queue is short. A file that is written over was not read."""
        with suppress(OSError):
            while self.given is not None:
                for watch, mask, _, _ in struct.iter_unpack("iIII", os.read(self._descriptor, 1 << 16)):
                    if mask & _OVERFLOW:
                        self.given = None
                    elif mask & (_ACCESS | _CLOSE) and self.given is not None:
                        self.given.add(self._names[watch])

    def report(self) -> None:
        """Once the attempt's last process is gone."""
        self.collect()
        found = [None if each is None else sorted(each) for each in (self.given, self.elsewhere)]
        with suppress(OSError):  # a full disk, which the harness will notice
            # The attempt may have left a link in this place.
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(os.path.join(self._folder, REPORT), flags, 0o600), "w") as file:
                json.dump(found, file)

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
