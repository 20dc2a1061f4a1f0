"""One release, ready to run, and the check that it is still as it was installed."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from reprogrid.support import cache

T = TypeVar("T")
Announce = Callable[[str], AbstractContextManager[None]]  # tells the user of what the block does
BUILT = "_made_by_build"  # in site-packages: the files that a build added to the project
_MANIFEST = "files.json"


class Environment(Struct, frozen=True, kw_only=True):
    id: str
    label: str
    python: str  # a path, or a command inside `image`
    python_version: str | None = None
    packages: dict[str, str] = {}
    for_notebook: dict[str, str] = {}  # IPython and what it needs, where those are laid over `packages`
    as_of: str | None = None  # the date up to which dependencies were resolved
    content: str = ""  # a digest of all that is installed, the same on every machine
    undated: tuple[str, ...] = ()  # dependencies to which `as_of` could not be applied
    folders: tuple[str, ...] = ()  # all that a container must mount to run it
    portable: bool = True  # False if it leans on this machine's own Python
    image: str | None = None
    compiler: str | None = None  # the version of GCC that comes with it
    env: dict[str, str] = {}
    checkout: str | None = None  # the folder with its commit's files
    built: str | None = None  # a folder of files that belong in each copy of the project
    compiled: str | None = None  # the row's `compile`, if that is what made them


def installed_once(folder: Path, shape: type[T], install: Callable[[Path], T]) -> T:
    """A cache entry that is installed again if any of its files has changed."""

    def build(_: Path) -> T:
        built = install(folder)
        write_manifest(folder)
        return built

    return cache.entry(folder, shape, build, lambda _: is_intact(folder))


def write_manifest(folder: Path) -> None:
    files: dict[str, tuple[int, int] | None] = {}
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [
            name for name in subfolders if name not in ("__pycache__", "include", "share", "tests")
        ]
        files |= {os.path.join(parent, name): _state(os.path.join(parent, name)) for name in names}
    cache.write_json(folder / _MANIFEST, files)


def is_intact(folder: Path) -> bool:
    """A truncated library can crash just as the reported bug does, so damage must be found first."""
    files = cache.read_json(folder / _MANIFEST, dict[str, tuple[int, int] | None])
    return files is not None and all(_state(path) == state for path, state in files.items())


def _state(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, int(status.st_mtime)
