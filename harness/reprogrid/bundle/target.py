"""The folder that `-o` names: new, empty, or as a triage or a reduction that did not finish left it."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil
from msgspec import Struct

from reprogrid.support import cache
from reprogrid.support.errors import BadInput

MARK = ".unfinished.json"


class _Unfinished(Struct, frozen=True):
    process: tuple[int, float]  # its id and its start
    files: dict[str, tuple[int, int]]  # each one's size and time, which tell it from a user's edit


def require_vacant(target: Path, inputs: Iterable[str | Path | None] = ()) -> None:
    """Deletes nothing, so a command that fails before it has a result leaves the earlier one."""
    if left := cache.read_json(target / MARK, _Unfinished):
        _require_abandoned(target, left, inputs)
    elif os.path.lexists(target) and (not target.is_dir() or any(target.iterdir())):
        raise BadInput(f"{target} is in the way", "Give -o a new or empty folder.")
    nearest = next(place for place in (target.absolute(), *target.absolute().parents) if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise BadInput(f"{target} cannot be made in {nearest}", "Give -o a folder that you can write to.")


def take(target: Path) -> None:
    """Make it an empty folder."""
    require_vacant(target)
    target.mkdir(parents=True, exist_ok=True)
    for entry in sorted(target.iterdir(), key=lambda each: each.name == MARK):
        cache.remove(entry)


def move_into(target: Path, draft: Path) -> None:
    for entry in draft.iterdir():
        shutil.move(entry, target / entry.name)


def mark_unfinished(target: Path, names: Iterable[str]) -> None:
    """These entries, as they are now, are ours to replace when the command is run again."""
    files = {name: stamp for each in names for name, stamp in _stamps(target, each)}
    with suppress(OSError):  # the folder is then refused, and nothing is lost
        cache.write_json(target / MARK, _Unfinished((os.getpid(), psutil.Process().create_time()), files))


def mark_finished(target: Path) -> None:
    (target / MARK).unlink(missing_ok=True)


def _require_abandoned(target: Path, left: _Unfinished, inputs: Iterable[str | Path | None]) -> None:
    held, (pid, started) = f"{target} holds an unfinished report", left.process
    with suppress(psutil.Error):
        writer = psutil.Process(pid)
        if pid != os.getpid() and writer.create_time() == started and writer.status() != psutil.STATUS_ZOMBIE:
            raise BadInput(f"{held}, which process {pid} is still writing", "Give -o another folder.")
    for each in filter(None, inputs):
        if os.path.exists(each) and Path(each).resolve().is_relative_to(target.resolve()):
            raise BadInput(f"{held}, with this command's input {each}", "Give -o another folder.")
    for entry in target.iterdir():
        for name, stamp in _stamps(target, entry.name):
            if name != MARK and left.files.get(name) != stamp:
                raise BadInput(
                    f"{held}, in which {name} is new or has changed",
                    "Move that out of it, or give -o another folder.",
                )


def _stamps(target: Path, name: str) -> Iterator[tuple[str, tuple[int, int]]]:
    path = target / name
    if path.is_dir() and not path.is_symlink():
        for entry in path.iterdir():
            yield from _stamps(target, f"{name}/{entry.name}")
    elif os.path.lexists(path):
        status = path.lstat()
        yield ascii(name)[1:-1], (status.st_size, status.st_mtime_ns)
