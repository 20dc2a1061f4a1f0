"""The SHA-256 of many or large files, remembered for as long as a file is untouched."""

import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from reprogrid.support import cache
from reprogrid.support.concurrency import pause

# Less than this is read faster than it is looked up.
_WORTH_REMEMBERING = 1 << 20
# A file system's clock ticks coarsely, so a file this young could change again and keep its times.
_SETTLED_SECONDS = 3
_NO_REAL_TIME = 10**9  # read-only images give all their files one made-up time


def stamp(status: os.stat_result) -> str:
    """Changes with every write. A program can put back a file's size and mtime, but not its ctime."""
    return f"{status.st_dev}:{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def sha256s(files: Iterable[str | Path], group: object) -> list[str]:
    """Files that are always asked for together share a `group`, under which their digests are kept."""
    states = [(os.fspath(file), os.stat(file)) for file in files]
    if sum(status.st_size for _, status in states) < _WORTH_REMEMBERING:
        return [cache.file_sha256(Path(file)) for file, _ in states]
    note = cache.root() / "notes" / f"digests-{cache.digest(ascii(group))}.json"
    known = cache.read_json(note, dict[str, str]) or {}
    settled, kept, found = time.time() - _SETTLED_SECONDS, {}, []
    for file, status in states:
        if not (sha256 := known.get(key := stamp(status))):
            pause()
            sha256 = cache.file_sha256(Path(file))
        if key in known or (_NO_REAL_TIME < status.st_ctime < settled and stamp(os.stat(file)) == key):
            kept[key] = sha256
        found.append(sha256)
    if kept != known:
        with suppress(OSError):  # a report must work without a cache to write to
            cache.write_json(cache.area("notes") / note.name, kept)
    return found


def sha256(file: Path) -> str:
    return sha256s([file], file)[0]


def of_files(files: Mapping[str, str] | Mapping[str, Path], group: object) -> str:
    """One digest of the files' contents and of the names given to them, wherever they lie."""
    names = sorted(files)
    return cache.digest(list(map(ascii, names)), sha256s([files[name] for name in names], group))
