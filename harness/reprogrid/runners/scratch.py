"""Scratch folders. Each is locked while in use, so that those of a killed harness can be told apart."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reprogrid.support.cache import try_lock

PREFIX = "reprogrid-attempt-"


@contextmanager
def scratch() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
    lock = os.open(folder, os.O_RDONLY)
    try:
        try_lock(lock, shared=True)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(lock)


def empty(folder: Path) -> None:
    for entry in list(os.scandir(folder)):
        (shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)


def is_abandoned(folder: Path) -> bool:
    try:
        lock = os.open(folder, os.O_RDONLY)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    try:
        return try_lock(lock)
    finally:
        os.close(lock)


def sweep() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        # A folder is unlocked for an instant after it is made.
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > 60 and is_abandoned(folder):
                shutil.rmtree(folder)
