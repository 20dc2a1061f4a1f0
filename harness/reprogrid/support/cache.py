"""Where cached things live, how they are named, and how they are published."""

import fcntl
import hashlib
import os
import shutil
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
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
        return _resolved(Path(chosen).expanduser().absolute())
    import platformdirs

    return _resolved(platformdirs.user_cache_path("reprogrid"))


@lru_cache(1)  # it is asked for several times for each entry
def _resolved(folder: Path) -> Path:
    return folder.resolve()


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
def locked(name: str) -> Iterator[None]:
    with (area("locks") / name).open("a") as file:
        while not try_lock(file.fileno()):
            pause(0.05)
        yield


def locks() -> "closing[Locks]":
    return closing(Locks(area("locks") / "by-name"))


def lock_name(entry: Path) -> str:
    """Of the lock that all who use an entry share, and that whoever removes it needs alone."""
    return f"{entry.parent.name}/{entry.name}"


class _Use:
    def __init__(self) -> None:
        self.locks: Locks | None = None
        self.held: dict[Path, None] = {}  # the latest last
        self.has_grown = False


_uses: list[_Use] = []
_uses_lock = threading.Lock()


@contextmanager
def in_use() -> Iterator[None]:
    """What any thread holds from now on stays until the block ends."""
    with _uses_lock:
        _uses.append(use := _Use())
    try:
        yield
    finally:
        with _uses_lock:
            _uses.remove(use)
        # A Python must outlive the environments that are built on it.
        for folder in sorted(use.held, key=lambda each: each.parent.name == "pythons"):
            _touch(folder)
        if use.has_grown:  # again, since another command may have measured it meanwhile
            note_growth()
        if use.locks:
            use.locks.close()


def hold(entry: Path) -> None:
    """Keep an entry from being evicted. Call this before looking whether it exists."""
    with _uses_lock:
        for use in _uses:
            use.locks = use.locks or Locks(area("locks") / "by-name")
            if entry not in use.held:
                use.locks.take(lock_name(entry), shared=True)
            use.held.pop(entry, None)
            use.held[entry] = None
    _touch(entry)


def _touch(entry: Path) -> None:
    """Its time is that of its last use."""
    with suppress(OSError):
        os.utime(entry, ns=(now := time.time_ns(), now))


def note_growth() -> None:
    """The cache must be measured again, even if this process is killed."""
    for use in list(_uses):
        use.has_grown = True
    with suppress(OSError):
        (area("locks") / "cache-has-grown").touch()


def has_grown() -> bool:
    return (root() / "locks/cache-has-grown").exists()


def forget_growth() -> None:
    (root() / "locks/cache-has-grown").unlink(missing_ok=True)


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

    hold(folder)
    if (found := published()) is not None:
        return found
    with locked(f"{folder.parent.name}-{folder.name}"):
        if (found := published()) is not None:
            return found
        note_growth()
        remove(folder)
        folder.mkdir(parents=True)
        try:
            built = build(folder)
            write_json(folder / ENTRY_FILE, built)
        except BaseException:
            remove(folder)
            raise
        return built


def files(name: str, fill: Callable[[Path], object], needed: Collection[Path | str] = ()) -> Path:
    """A folder among the workloads that holds only what `fill` puts there, again if one `needed` is gone."""
    place = area("workloads") / name
    folder = place / "files"

    def build(_: Path) -> bool:
        folder.mkdir()
        fill(folder)
        return True

    entry(place, bool, build, lambda _: all((folder / each).is_file() for each in needed))
    return folder


def remove(folder: Path) -> None:
    """Delete a folder, its description first, so that no reader takes a half of it for the whole."""
    if folder.is_symlink() or not folder.is_dir():
        folder.unlink(missing_ok=True)
        return
    (folder / ENTRY_FILE).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
