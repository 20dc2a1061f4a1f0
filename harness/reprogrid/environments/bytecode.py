"""Compile each module once. Environments that hold the same source file get links to the same bytecode.

Python checks bytecode against its source's size and time, which hard links share, and corrects the
file name in it on import.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from reprogrid.environments.environment import Environment
from reprogrid.support import cache, ownership


def reuse(environment: Environment) -> None:
    """Give a new environment all that is compiled already."""
    store, suffix = _store(), _suffix(environment)
    kept = set(os.listdir(store))
    sources = {int(name.partition("-")[0]) for name in kept if name[0].isdigit()}
    for source in _files(environment) if kept else ():
        if source.name.endswith(".py") and source.inode() in sources:
            folder = os.path.join(os.path.dirname(source.path), "__pycache__")
            with suppress(OSError):  # it came with its own, or the disk has no hard links
                if (name := _name(source.stat(follow_symlinks=False), suffix)) in kept:
                    os.makedirs(folder, exist_ok=True)
                    os.link(f"{store}/{name}", f"{folder}/{source.name[:-3]}{suffix}")


def keep(environment: Environment) -> None:
    """Offer what an environment has compiled to later ones."""
    store, suffix = _store(), _suffix(environment)
    with os.scandir(store) as entries:
        kept = {each.inode() for each in entries}
    for compiled in _files(environment):
        if compiled.name.endswith(suffix) and compiled.inode() not in kept:
            folder = os.path.dirname(os.path.dirname(compiled.path))
            with suppress(OSError):
                source = os.lstat(f"{folder}/{compiled.name.removesuffix(suffix)}.py")
                if source.st_nlink > 1 and compiled.stat(follow_symlinks=False).st_nlink == 1:
                    os.link(compiled.path, f"{store}/{_name(source, suffix)}")


def _store() -> Path:
    cache.hold(folder := ownership.claim("packages", "bytecode"))
    folder.mkdir(exist_ok=True)
    return folder


def _suffix(environment: Environment) -> str:
    return f".cpython-{''.join(str(environment.python_version).split('.')[:2])}.pyc"


def _name(source: os.stat_result, suffix: str) -> str:
    return f"{source.st_ino}-{source.st_mtime_ns}{suffix}"


def _files(environment: Environment) -> Iterator[os.DirEntry[str]]:
    """A folder's listing gives each inode at no cost, where a status for each file would take seconds."""
    waiting = [environment.folders[0]]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for each in entries:
                if each.is_dir(follow_symlinks=False):
                    waiting.append(each.path)
                else:
                    yield each
