"""Where cached things live, how they are named, and how they are published."""

import fcntl
import hashlib
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from reprogrid.support.concurrency import pause
from reprogrid.support.locks import Locks

T = TypeVar("T")

# Everything that reprogrid puts in the cache; ownership.py has the names within each.
AREAS = ("environments", "pythons", "packages", "listings", "workloads", "downloads", "probes", "notes")
ENTRY_FILE = "entry.json"


def root() -> Path:
    if chosen := os.environ.get("REPROGRID_CACHE"):
        return Path(chosen).expanduser().resolve()
    import platformdirs

    return platformdirs.user_cache_path("reprogrid").resolve()


def area(name: str) -> Path:
    assert name in AREAS or name == "locks"
    folder = root() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def digest(*parts: object) -> str:
    """A short, stable name for plain data."""
    return hashlib.sha256(msgspec.json.encode(parts, enc_hook=str, order="sorted")).hexdigest()[:16]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_atomically(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_json(path: Path, shape: type[T]) -> T | None:
    """A cached value, or None if it is absent or damaged."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=shape)
    except (OSError, msgspec.DecodeError):
        return None


def write_json(path: Path, value: object) -> None:
    write_atomically(path, msgspec.json.encode(value))


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Take a lock that the kernel frees when its owner dies, however it dies."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked(name: str, *, shared: bool = False) -> Iterator[None]:
    with (area("locks") / name).open("a") as file:
        while not try_lock(file.fileno(), shared=shared):
            pause(0.05)
        yield


def locks() -> "closing[Locks]":
    return closing(Locks(area("locks") / "by-name"))


def entry(
    folder: Path, shape: type[T], build: Callable[[Path], T], intact: Callable[[T], bool] = lambda _: True
) -> T:
    """Read a cached folder's description, building the folder first if need be.

    Installers embed their prefix, so the folder is built in place, under a lock. It exists for
    readers only once its description does, and that is written last and atomically.
    """

    def published() -> T | None:
        found = read_json(folder / ENTRY_FILE, shape)
        return found if found is not None and intact(found) else None

    if (found := published()) is not None:
        return found
    with locked(f"{folder.parent.name}-{folder.name}"):
        if (found := published()) is not None:
            return found
        remove(folder)
        folder.mkdir(parents=True)
        try:
            built = build(folder)
            write_json(folder / ENTRY_FILE, built)
        except BaseException:
            remove(folder)
            raise
        return built


def remove(folder: Path) -> None:
    """Delete a folder, its description first, so that no reader takes a half of it for the whole."""
    if folder.is_symlink() or not folder.is_dir():
        folder.unlink(missing_ok=True)
        return
    (folder / ENTRY_FILE).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
