"""The files that a script was seen to open, where they are not part of its hash.

A record notes their digests, and its cell runs again once one of them has changed. A named script's project
is noted file by file, so that any machine can check it. Other paths stay in this machine's cache.
"""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from reprogrid.execution.host import Host
from reprogrid.ledger.record import Record
from reprogrid.scenario.cell import Cell
from reprogrid.support import cache, digests
from reprogrid.support.folders import is_ledger
from reprogrid.workloads.registry import kind_of
from reprogrid.workloads.sources import is_scenario

_MOST_NAMED = 200
_LARGEST_HASHED = 1 << 30  # of a larger file, any write counts
_UNKNOWN = {"./": "not watched"}
# These belong to the build or the machine, which a record names in other ways.
_INSTALLED = re.compile(
    r"/(lib\w*|s?bin|etc|run|usr/(local/)?(lib\w*|s?bin|include)|usr/share/(locale|zoneinfo|fonts))/"
    r"|.*(-packages/|/lib\w*/(lib)?python\d|/pyvenv\.cfg$|/bin/python[\d.]*$|/reprogrid-attempt-)"
)
_BYTECODE = re.compile(r"/__pycache__/([^./]+)\.[^/]*pyc$")


def is_watched(cell: Cell) -> bool:
    """A command that was typed has no record that a later run would use."""
    return kind_of(cell.row).is_code and (not cell.row.command or is_scenario(cell.folder))


def opened_files(cell: Cell, host: Host) -> dict[str, str]:
    """For a record, once its attempts have run."""
    if not is_watched(cell):
        return {}
    seen = host.opened(host.workload(cell)).copy()
    paths = {_BYTECODE.sub(r"/\1.py", each) for each in seen if os.path.isabs(each)}
    if cell.project and not paths:
        return _UNKNOWN
    caches, top = f"{cache.root().resolve()}/", f"{cell.project}/"
    paths = {each for each in paths if not each.startswith(caches)}
    inside = {each for each in paths if cell.project and each.startswith(top)}
    names = sorted(f"./{name}" for each in inside if not _INSTALLED.match(f"./{(name := each[len(top) :])}"))
    # What has changed since this run began, the script has written: a counter, or a cache of its own.
    others = sorted(each for each in paths - inside if not _INSTALLED.match(each) and _is_older(each, host))
    if len(names) > _MOST_NAMED or not all(map(str.isprintable, names)):
        return _together(names, cell, "./*") | _together(others, cell, "")
    return {name: _state([name], cell) for name in names} | _together(others, cell, "")


def read_under(folder: Path, opened: Collection[str]) -> list[Path]:
    """Of the files that were opened and the folders that were listed, the user's own that lie there."""
    real = {Path(_BYTECODE.sub(r"/\1.py", each)) for each in set(opened) if os.path.isabs(each)}
    inside = (each for each in real if each.is_relative_to(folder) and each != folder)
    caches = cache.root().resolve()
    return sorted(
        each
        for each in inside
        if not (each.is_relative_to(caches) or _INSTALLED.match(f"./{each.relative_to(folder)}"))
        and not (folder == folder.parent and _INSTALLED.match(str(each)))
    )


def is_outdated(record: Record, cell: Cell) -> bool:
    is_from_here = record.host == os.uname().nodename

    def has_changed(key: str, state: str) -> bool:
        if key.startswith("./") and not key.startswith("./*"):
            is_listing = key.endswith("/") and record.outside != _UNKNOWN  # each machine has its stray files
            return (is_from_here or not is_listing) and _state([key], cell) != state
        if not (is_from_here or key.startswith("./")):
            return False
        paths = cache.read_json(_list(key.removeprefix("./*")), list[bytes])
        return paths is None or _state(list(map(os.fsdecode, paths)), cell) != state

    return any(has_changed(*each) for each in record.outside.items())


def _together(paths: list[str], cell: Cell, prefix: str) -> dict[str, str]:
    if not paths:
        return {}
    cache.area("notes")
    stored = list(map(os.fsencode, paths))
    cache.write_json(_list(key := cache.digest(stored)), stored)
    return {prefix + key: _state(paths, cell)}


def _list(key: str) -> Path:
    return cache.root() / "notes" / f"opened-{cache.digest(key)}.json"


def _is_older(path: str, host: Host) -> bool:
    with suppress(OSError):
        return os.stat(path).st_ctime < host.began
    return False


def _state(names: Sequence[str], cell: Cell) -> str:
    paths = [Path(cell.project or "", name) for name in names]
    files = [each for each in paths if os.path.isfile(each) and os.access(each, os.R_OK)]
    small = [each for each in files if each.stat().st_size <= _LARGEST_HASHED]
    states: dict[Path, object] = {each: digests.stamp(each.stat()) for each in files}
    states |= zip(small, digests.sha256s(small, names), strict=True)
    return cache.digest([states.get(each) or sorted(_listing(each)) for each in paths])


def _listing(folder: Path) -> Iterator[str]:
    """Without what a sign-off or a tool leaves there."""
    with suppress(OSError):
        for entry in os.scandir(folder):
            is_results = entry.is_dir() and (entry.name == "results" or is_ledger(os.listdir(entry)))
            if not (is_results or entry.name.startswith((".", "__pycache__"))):
                yield ascii(entry.name)
