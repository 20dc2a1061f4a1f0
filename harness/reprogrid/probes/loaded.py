"""Which of an environment's distributions an attempt has used: by a module, a library or a program."""

import glob
import os
import re
import sys
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Set

    from .notes import Notes


class Imports:
    """Notes each one as it begins, since it may fail or crash. It leaves the finding to the others."""

    def __init__(self, notes: "Notes") -> None:
        self._notes = notes
        self._noted = set()  # type: Set[str]

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> None:
        if name in self._noted or name.count(".") > 1:
            return
        frame = sys._getframe(1)  # type: Any
        while frame.f_back and frame.f_globals.get("__name__") != "importlib._bootstrap":
            frame = frame.f_back
        if frame.f_back and frame.f_back.f_globals.get("__name__") == "importlib.util":
            return  # it only asks whether the module is there
        self._noted.add(name)
        self._notes.add("used", modules=[name])

    def finish(self) -> None:
        """Adds what another finder got to first, and the libraries that were loaded without an import."""
        files = set()  # type: Set[str]
        with suppress(OSError), open("/proc/self/maps", errors="replace") as maps:
            files = {line.split(None, 5)[-1].strip() for line in maps if "-packages/" in line}
        modules = [name for name in list(sys.modules) if name not in self._noted and name.count(".") < 4]
        self._notes.add("used", modules=modules, files=sorted(files))


def report(notes: "Notes", places: "List[str]") -> None:
    """By the supervisor, which sees the environment also where that is in an image."""
    used = set()  # type: Set[str]
    for note in notes.read():
        places += note.get("places", ())
        if note["note"] == "used":
            used.update(note.get("modules", ()), note.get("files", ()))
    versions = {}  # type: Dict[str, str]
    loaded = []
    for place in sorted(set(map(os.path.realpath, places)), key=lambda each: each not in places):
        for info in glob.glob(os.path.join(glob.escape(place), "*.*-info")):
            name, _, version = os.path.basename(info).rpartition(".")[0].partition("-")
            name = re.sub(r"[-_.]+", "-", name).lower()
            versions.setdefault(name, version.partition("-py")[0])
            if not used.isdisjoint(_provided(info, place) or [name.replace("-", "_")]):
                loaded.append(name)
    notes.add("distributions", versions=versions, loaded=loaded)


def _provided(info: str, place: str) -> "Set[str]":
    """Its modules by their names, and its other files by their paths. Namespaces are nobody's."""
    found = set()
    for line in _lines(os.path.join(info, "RECORD")):
        file = line.rsplit(",", 2)[0].strip('"')
        module = re.fullmatch(r"([\w/]+?)(?:/__init__)?(?:\.py|(?:\.[\w-]+)?\.so)", file)
        if module:
            found.add(module.group(1).replace("/", "."))
        if file.startswith("..") or ".so" in file:
            found.add(os.path.normpath(os.path.join(place, file)))
    has_modules = any(not each.startswith("/") and not each.startswith("_") for each in found)
    return found if has_modules else found | set(_lines(os.path.join(info, "top_level.txt")))


def _lines(path: str) -> "List[str]":
    with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
        return file.read().splitlines()
    return []
