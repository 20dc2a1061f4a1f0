"""What is in the cache, and freeing it."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from reprogrid.environments.environment import Environment
from reprogrid.support import cache, eviction
from reprogrid.support.folders import size_on_disk
from reprogrid.support.ownership import own_entries


@dataclass(frozen=True)
class Item:
    name: str
    paths: tuple[Path, ...]
    size: int
    is_environment: bool


def contents() -> list[Item]:
    """Each environment, then each other area. A file that several share counts for the first."""
    seen: set[int] = set()
    items = []
    for folder in own_entries("environments"):
        found = cache.read_json(folder / cache.ENTRY_FILE, Environment)
        python = f" (Python {found.python_version})" if found and found.python_version else ""
        name = found.label + python if found else f"{folder.name} (unfinished)"
        items.append(Item(name, (folder,), size_on_disk(folder, seen), True))
    for area in cache.AREAS[1:]:
        if paths := tuple(own_entries(area)):
            items.append(Item(area, paths, sum(size_on_disk(path, seen) for path in paths), False))
    return items


def links() -> list[Path]:
    """Areas that lead elsewhere, and so are never freed."""
    return [path for area in cache.AREAS if (path := cache.root() / area).is_symlink()]


def named(items: list[Item], pattern: str) -> list[Item]:
    """Environments by SDK, or by SDK and release: `opencv`, `opencv 4.7`, `opencv-4.*`."""
    start = pattern.lower().replace(" ", "-")
    return [
        item for item in items if item.is_environment and fnmatchcase(item.paths[0].name, f"{start}[-.+]*")
    ]


def free(items: list[Item]) -> tuple[int, list[Item]]:
    """The bytes that were freed, and the items of which something stays because a run is using it."""
    freed, busy = eviction.free([path for item in items for path in item.paths])
    return freed, [item for item in items if not set(busy).isdisjoint(item.paths)]


def size_text(size: float) -> str:
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"
