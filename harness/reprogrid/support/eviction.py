"""Keep the cache under its limit, and the disk from filling. What was used least recently goes first."""

import os
import re
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from reprogrid.support import cache, cache_size
from reprogrid.support.errors import BadInput
from reprogrid.support.locks import Locks
from reprogrid.support.ownership import own_entries
from reprogrid.support.unpacked import INSTALLERS, Sweeper

KEPT_FREE = 2 * 2**30
_PATIENCE = 5  # seconds to wait for another command's installer. That command evicts when it ends
_EVICTING = "evicting"
_SIZE = re.compile(r"(\d{1,18}(?:\.\d+)?) *(?:([KMGT])(?:i?B)?|B)?", re.IGNORECASE)

_expected: list[int] = []  # bytes that this process's installs are about to write


def limit() -> int:
    text = os.environ.get("REPROGRID_CACHE_LIMIT", "").strip() or "20G"
    found = _SIZE.fullmatch(text)
    # A bare 50 is likelier to mean gigabytes than bytes, and would empty the cache.
    if not found or (not text[-1].isalpha() and 0 < float(found[1]) < 2**20):
        raise BadInput(
            f"REPROGRID_CACHE_LIMIT is {text!r}, which is no size", "Give a size such as 100M or 50G."
        )
    return int(float(found[1]) * 1024 ** " KMGT".index((found[2] or " ").upper()))


@contextmanager
def command() -> Iterator[None]:
    """Nothing that the block uses is evicted while it lasts. However it ends, the cache is then trimmed."""
    cap, ended = limit(), threading.Event()
    watcher = threading.Thread(target=_watch_disk, args=(ended,), daemon=True)
    try:
        with cache.in_use():
            watcher.start()
            yield
    finally:
        ended.set()
        if watcher.is_alive():
            watcher.join()
        with suppress(OSError):  # such as a cache that may only be read
            _trim(cap)


@contextmanager
def room_for(size: int) -> Iterator[None]:
    """Evict first, if what the block writes would leave too little of the disk free."""
    _expected.append(size)
    try:
        _make_room(patience=60)
        yield
    finally:
        _expected.remove(size)


def spare_room() -> int:
    """Bytes that can be written before anything has to go."""
    return shutil.disk_usage(cache.root()).free - KEPT_FREE - sum(_expected)


def free(paths: Sequence[Path]) -> tuple[int, list[Path]]:
    """Remove those that are idle, with the packages that only they used. Gives the bytes, and the others."""
    with cache.locks() as locks:
        locks.take(_EVICTING)
        may_sweep = locks.take(INSTALLERS, patience=_PATIENCE)
        sweeper = Sweeper()
        freed = {path: _remove_if_idle(path, locks, sweeper) for path in paths}
        total = sum(filter(None, freed.values())) + (sweeper.leftovers() if may_sweep else 0)
        cache_size.subtract(total)
    return total, [path for path, size in freed.items() if size is None]


def _trim(cap: int) -> None:
    if not (cache.root() / "locks").is_dir() or (cache_size.is_surely_under(cap) and spare_room() >= 0):
        return
    with cache.locks() as locks:
        locks.take(_EVICTING)
        excess = max(cache_size.measure(cap) - cap, -spare_room())
        if excess > 0 and locks.take(INSTALLERS, patience=_PATIENCE):
            _evict(excess, locks)


def _make_room(patience: float) -> bool:
    """Whether there was need."""
    if not (cache.root() / "locks").is_dir() or spare_room() >= 0:
        return False
    with cache.locks() as locks:
        if locks.take(_EVICTING, patience=patience) and locks.take(INSTALLERS, patience=patience):
            _evict(-spare_room(), locks)
    return True


def _watch_disk(ended: threading.Event) -> None:
    """For what does not say its size beforehand: downloads, builds, attempts and other programs."""
    seconds = 0.5
    while not ended.wait(seconds):
        with suppress(OSError):
            seconds = 10 if _make_room(patience=0) and spare_room() < 0 else 0.5


def _evict(excess: int, locks: Locks) -> None:
    if excess <= 0:
        return
    sweeper = Sweeper()
    freed = sweeper.leftovers()
    try:
        for path in _least_recent_first():
            if freed >= excess:
                break
            if (size := _remove_if_idle(path, locks, sweeper)) is not None:
                freed += size + (sweeper.packages() if path.parent.name in ("environments", "pythons") else 0)
    finally:
        cache_size.subtract(freed)


def _least_recent_first() -> list[Path]:
    """Lists and notes come last: they are small, and an environment is of no use offline without its own."""
    found = []
    for area in cache.AREAS:
        for path in own_entries(area):
            with suppress(FileNotFoundError):
                found.append((area in ("packages", "listings", "notes"), path.stat().st_mtime_ns, path))
    return [path for *_, path in sorted(found)]


def _remove_if_idle(path: Path, locks: Locks, sweeper: Sweeper) -> int | None:
    if not locks.take(cache.lock_name(path), patience=0):
        return None
    try:
        return sweeper.remove(path)
    finally:
        locks.release(cache.lock_name(path))
