"""How large the cache is. To look at every file takes seconds, so what has not changed is remembered."""

import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from reprogrid.support import cache, unpacked
from reprogrid.support.folders import statuses
from reprogrid.support.ownership import own_entries

# Attempts add a little unannounced, such as bytecode. These bound how much of it can go unseen.
_TRUSTED_SECONDS = 600
_SLACK = 64 * 2**20


def is_surely_under(limit: int) -> bool:
    """From one small file."""
    file = _file("total")
    total = cache.read_json(file, int)
    if total is None or total + _SLACK > limit or cache.has_grown():
        return False
    return 0 <= time.time() - file.stat().st_mtime < _TRUSTED_SECONDS


def measure(limit: int) -> int:
    """Exact if it is over the limit, and else an upper bound.

    A file counts in equal shares for each of its hard links. A remembered share can only be too
    large, as long as links are added and none is removed.
    """
    _file("total").unlink(missing_ok=True)
    cache.forget_growth()
    known = cache.read_json(_file("parts"), dict[str, int]) or {}
    parts = dict(_parts())
    if any(not (cache.root() / key.partition(":")[2]).exists() for key in known.keys() - parts.values()):
        known = {}
    sizes = {path: known.get(key) or _share(path) for path, key in parts.items()}
    if sum(sizes.values()) + _overhead() > limit:
        sizes |= {path: _share(path) for path, key in parts.items() if key in known}
    kept = {key: sizes[path] for path, key in parts.items() if key}
    # A build that fails takes its links away again.
    unfinished = [path for path, key in parts.items() if not key and path.parent.name == "environments"]
    cache.write_json(_file("parts"), kept | {f":environments/{path.name}": 0 for path in unfinished})
    cache.write_json(_file("total"), total := sum(sizes.values()) + _overhead())
    return total


def subtract(freed: int) -> None:
    """Links were removed, so the remembered shares no longer hold."""
    _file("parts").unlink(missing_ok=True)
    if (total := cache.read_json(_file("total"), int)) is not None:
        cache.write_json(_file("total"), total - freed)


def _parts() -> Iterator[tuple[Path, str]]:
    """All that is ours, each part with a key that changes when it does, if there can be one."""
    root = cache.root()
    for area in cache.AREAS:
        for entry in own_entries(area):
            if area == "packages" and entry.name != "bytecode":
                found = list(unpacked.parts(entry))
            else:
                found = [(entry, area == "packages" or (entry / cache.ENTRY_FILE).exists())]
            for path, is_dated in found:
                with suppress(FileNotFoundError):
                    yield path, f"{path.stat().st_mtime_ns}:{path.relative_to(root)}" if is_dated else ""


def _overhead() -> int:
    """The folders above the parts, and our own files among the locks."""
    root = cache.root()
    found = [root, *(root / area for area in (*cache.AREAS, "locks", "packages/uv", "packages/conda"))]
    found += [*root.glob("packages/uv/*-v*"), root / "packages/conda/packages", _file("parts")]
    return 4096 + sum(each.lstat().st_blocks * 512 for each in found if each.exists())  # the total's file


def _share(path: Path) -> int:
    return round(
        sum(
            each.st_blocks * 512 / (1 if stat.S_ISDIR(each.st_mode) else max(1, each.st_nlink))
            for each in statuses(path)
        )
    )


def _file(name: str) -> Path:
    return cache.root() / "locks" / f"cache-size-{name}.json"
