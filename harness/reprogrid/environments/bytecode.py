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
from reprogrid.support.folders import statuses


def reuse(environment: Environment) -> None:
    """Give a new environment all that is compiled already."""
    store = _store()
    kept = set(os.listdir(store))
    for compiled, name in _modules(environment) if kept else ():
        if name in kept:
            with suppress(OSError):  # it came with its own, or the disk has no hard links
                os.makedirs(os.path.dirname(compiled), exist_ok=True)
                os.link(store / name, compiled)


def keep(environment: Environment) -> None:
    """Offer what an environment has compiled to later ones."""
    store = _store()
    for compiled, name in _modules(environment, only_imported=True):
        with suppress(OSError):
            if os.lstat(compiled).st_nlink == 1:
                os.link(compiled, store / name)


def _store() -> Path:
    cache.hold(folder := ownership.claim("packages", "bytecode"))
    folder.mkdir(exist_ok=True)
    return folder


def _modules(environment: Environment, *, only_imported: bool = False) -> Iterator[tuple[str, str]]:
    """For each shared source file, where its bytecode belongs and that file's name in the store."""
    suffix = f".cpython-{''.join(str(environment.python_version).split('.')[:2])}.pyc"
    for parent, folders, names in os.walk(environment.folders[0]):
        if only_imported and "__pycache__" not in folders:
            continue
        for name in names:
            for source in statuses(os.path.join(parent, name)) if name.endswith(".py") else ():
                if source.st_nlink > 1:
                    compiled = os.path.join(parent, "__pycache__", name[:-3] + suffix)
                    yield compiled, f"{source.st_ino}-{source.st_mtime_ns}{suffix}"
