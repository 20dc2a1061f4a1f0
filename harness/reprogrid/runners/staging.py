"""A container that serves many attempts shows each only its own files.

Mounts are fixed at the start. So each folder that may hold such files is mounted from an empty one,
a staging mount, into which an attempt's files are copied for as long as it runs.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from reprogrid.runners.scratch import empty

_MOST_BYTES = 64 << 20  # more take longer to copy than a container takes to start
_MOST_FILES = 1000


def mounts(folders: Sequence[str], control: Path) -> dict[str, Path]:
    """Each folder that the container sees, and the empty one that it really gets."""
    for folder in folders:
        _behind(folder, control).mkdir(parents=True)
    return {folder: _behind(folder, control) for folder in folders}


@contextmanager
def showing(paths: Sequence[str], folders: Sequence[str], control: Path) -> Iterator[None]:
    outermost = [each for each in set(paths) if not is_within(os.path.dirname(each), paths)]
    try:
        for path in outermost:
            copy = _behind(path, control)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if os.path.isdir(path):
                shutil.copytree(path, copy, symlinks=True, dirs_exist_ok=True, copy_function=shutil.copy2)
                for folder, _, _ in os.walk(copy):
                    os.chmod(folder, 0o755)  # or the copy of a read-only folder could not be emptied
            else:
                shutil.copy2(path, copy)
        yield
    finally:
        for folder in folders:
            if any(is_within(path, [folder]) for path in outermost):
                empty(_behind(folder, control))


def is_within(path: str, folders: Sequence[str]) -> bool:
    return any(path == folder or path.startswith(folder + os.sep) for folder in folders)


def are_apart(folders: Sequence[str], others: Sequence[str]) -> bool:
    """Nothing can be mounted inside a staging mount, and a mount above one would show all its files."""
    inside = any(is_within(os.path.dirname(each), folders) for each in folders)
    return not (
        inside
        or is_within(tempfile.gettempdir(), folders)
        or any(is_within(each, others) for each in folders)
    )


def are_small(paths: Sequence[str]) -> bool:
    size = files = 0
    for path in set(paths):
        for parent, _, names in os.walk(path) if os.path.isdir(path) else [("", [], [path])]:
            files += len(names) + 1
            size += sum(os.lstat(os.path.join(parent, name)).st_size for name in names[:_MOST_FILES])
            if size > _MOST_BYTES or files > _MOST_FILES:
                return False
    return True


def _behind(path: str, control: Path) -> Path:
    return control / "staging" / path.lstrip(os.sep)
