"""The files that make up a scenario's or an SDK's folder."""

import os
import shutil
from pathlib import Path

from reprogrid.support.errors import BadInput

MAX_FILES = 10_000
_NOT_CONTENT = ("__pycache__", "results")


def content_files(folder: Path) -> list[Path]:
    """Every file but hidden ones, bytecode and results, relative to the folder and sorted."""
    found = []
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if name[0] != "." and name not in _NOT_CONTENT]
        found += [Path(parent, name) for name in names if name[0] != "."]
        if len(found) > MAX_FILES:
            raise BadInput(f"{folder} holds over {MAX_FILES} files", "Give the scenario a folder of its own.")
    return sorted(path.relative_to(folder) for path in found if path.is_file())


def is_tool_folder(path: Path) -> bool:
    """A virtual environment or the like. Its files are not the user's, though some are models."""
    marks = ("pyvenv.cfg", "conda-meta")
    named = path.name in ("__pycache__", "site-packages", "node_modules")
    return named or any(os.path.exists(path / mark) for mark in marks)


def copy_files(source: Path, target: Path) -> None:
    """Copy a folder's content. The copies are writable, whatever the originals are."""
    for name in content_files(source):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)
        if os.access(source / name, os.X_OK):
            (target / name).chmod(0o755)


def size_on_disk(folder: Path, seen: set[int]) -> int:
    """Bytes of a file, or under a folder. Hard-linked files count once among the calls that share `seen`."""
    total = 0
    for parent, _, names in os.walk(folder) if folder.is_dir() else [(str(folder.parent), [], [folder.name])]:
        for name in names:
            try:
                status = os.lstat(os.path.join(parent, name))
            except OSError:
                continue
            if status.st_ino not in seen:
                seen.add(status.st_ino)
                total += status.st_blocks * 512
    return total
