"""The unpacked packages and the bytecode that environments are hard links into.

Deleting an environment frees little until these go too, and uv and rattler cannot delete just those
that are no longer linked. Deleting one that is still linked costs a download, and breaks nothing.
"""

import os
import re
import secrets
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reprogrid.support import cache
from reprogrid.support.folders import statuses
from reprogrid.support.ownership import claim, own_entries

INSTALLERS = "installers"  # a lock that they share, and that `Sweeper` needs for itself
FETCHED = "fetched-v1"  # in uv's cache: a file for each package that it has
# Each folder in these has a new time whenever its content changes.
_FLAT = re.compile(r"(archive|files)-v\d+|packages")


@contextmanager
def installer_cache(name: str) -> Iterator[Path]:
    """uv's or conda's. Nothing in it is deleted while the block lasts."""
    cache.hold(folder := claim("packages", name))
    cache.note_growth()
    with cache.locks() as locks:
        locks.take(INSTALLERS, shared=True)
        yield folder


def parts(folder: Path) -> Iterator[tuple[Path, bool]]:
    """An installer's cache in pieces, each with whether its own time tells of a change."""
    for bucket in folder.glob("*"):
        if _FLAT.fullmatch(bucket.name) and not bucket.is_symlink():
            yield from ((each, True) for each in bucket.glob("*"))
        else:
            yield bucket, False


class Sweeper:
    """Each method returns the bytes that it freed."""

    def __init__(self) -> None:
        own = {each.name: each for each in own_entries("packages")}
        self._uv, conda = own.get("uv"), own.get("conda")
        self._conda = [each for bucket in _inside(conda, "packages") for each in _inside(bucket)]
        self._wheels = {
            each: [*each.glob("*.dist-info/METADATA"), *each.glob("*.dist-info/WHEEL")]
            for bucket in _inside(self._uv, "archive-v*")
            for each in _inside(bucket)
        }
        stores = [each for bucket in _inside(self._uv, "files-v*") for each in _inside(bucket)]
        stores += [own["bytecode"]] if "bytecode" in own else []
        # Files that are kept by content, and go with their last other link.
        self._files = {each.inode(): each.path for store in stores for each in os.scandir(store)}

    def leftovers(self) -> int:
        """All that no environment links to, and what an installer that was killed left behind."""
        freed = sum(map(self.remove, _inside(self._uv, ".tmp*"))) + self.packages()
        for file in self._files.values():
            for status in statuses(file):
                if status.st_nlink == 1:
                    os.unlink(file)
                    freed += status.st_blocks * 512
        return freed

    def packages(self) -> int:
        """Those that no environment links to."""
        marks = {each: [s for file in files for s in statuses(file)] for each, files in self._wheels.items()}
        inside = Counter(status.st_ino for found in marks.values() for status in found)
        unlinked = [
            each
            for each, found in marks.items()
            if not found or any(s.st_nlink <= inside[s.st_ino] + (s.st_ino in self._files) for s in found)
        ]
        if self._uv and unlinked:
            cache.remove(self._uv / FETCHED)
        unlinked += [each for each in self._conda if not any(_is_linked(s) for s in statuses(each))]
        freed = 0
        for each in unlinked:
            self._wheels.pop(each, None)
            # An installer would take a half-deleted folder for the whole package.
            freed += self.remove(each.rename(each.with_name(f".tmp{secrets.token_hex(8)}")))
        self._conda = [each for each in self._conda if each.exists()]
        return freed

    def remove(self, path: Path) -> int:
        """Any file or folder of the cache."""
        links: Counter[int] = Counter()
        freed, last = 0, []
        for status in statuses(path):
            links[status.st_ino] += 1
            stored = self._files.get(status.st_ino)
            if not _is_linked(status) or links[status.st_ino] + bool(stored) == status.st_nlink:
                freed += status.st_blocks * 512
                last += [status.st_ino] if stored else []
        if path == self._uv or path.name == "conda":
            self._wheels = {each: marks for each, marks in self._wheels.items() if path not in each.parents}
            self._conda = [each for each in self._conda if path not in each.parents]
            for bucket in _inside(path, "archive-v*") + _inside(path, "packages"):
                cache.remove(bucket.rename(bucket.with_name(f".tmp{secrets.token_hex(8)}")))
        cache.remove(path)
        for inode in last:
            Path(self._files.pop(inode)).unlink(missing_ok=True)
        return freed


def _is_linked(status: os.stat_result) -> bool:
    return status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)


def _inside(folder: Path | None, pattern: str = "*") -> list[Path]:
    """Its folders. No link is followed."""
    return (
        [each for each in folder.glob(pattern) if each.is_dir() and not each.is_symlink()] if folder else []
    )
