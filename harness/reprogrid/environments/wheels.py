"""Install the wheels that were chosen for an environment, with uv."""

import tempfile
from pathlib import Path

from reprogrid.environments import uv_tool
from reprogrid.environments.environment import Environment
from reprogrid.environments.indexes import Indexes
from reprogrid.environments.interpreters import describe
from reprogrid.environments.resolution import Lock
from reprogrid.support import cache


def install(folder: Path, label: str, lock: Lock, base: Path, indexes: Indexes) -> Environment:
    executable = folder / "venv/bin/python"
    result = uv_tool.uv(["venv", "--no-project", "--python", str(base), "venv"], folder, indexes)
    if not result.ok:
        raise uv_tool.failure(f"cannot install {label}", result)
    add(executable, folder, label, lock, indexes)
    described = describe(str(executable))
    return Environment(
        id=folder.name,
        label=label,
        python=str(executable),
        python_version=described.python,
        packages=described.packages,
        folders=(str(folder), described.prefixes[1]),
        portable=base.is_relative_to(cache.root()),
    )


def add(python: Path, folder: Path, label: str, lock: Lock, indexes: Indexes) -> None:
    """uv checks each file against its hash in the lock, so what is installed is what was chosen."""
    with tempfile.TemporaryDirectory(prefix="reprogrid-uv-") as scratch:
        (file := Path(scratch, "pylock.toml")).write_text(lock.text, encoding="utf-8")
        command = ["pip", "install", "--python", str(python), "-r", str(file), *lock.cutoff]
        # uv's cache may hold an earlier upload under the same name.
        if not (result := uv_tool.uv(command, folder, indexes)).ok:
            result = uv_tool.uv([*command, *uv_tool.refresh(indexes)], folder, indexes)
    if not result.ok:
        raise uv_tool.failure(f"cannot install {label}", result)
