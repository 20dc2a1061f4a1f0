"""Install the wheels that were chosen for an environment, with uv."""

import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from reprogrid.environments import uv_tool
from reprogrid.environments.environment import Environment
from reprogrid.environments.indexes import Indexes
from reprogrid.environments.interpreters import describe
from reprogrid.environments.resolution import Lock
from reprogrid.support import cache, ownership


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
    """uv checks each file against its hash in the lock, so what is installed is what was chosen.

    It reuses a cached file only if the lock names the index that it came from, and that index is set up.
    So each package gets a made-up index, named after its hashes, which is never asked anything.
    """
    made_up = {name: f"https://{digest}.invalid/" for name, digest in lock.downloads.items()}
    indexes = replace(indexes, cache_keys=tuple(made_up.values()))
    with tempfile.TemporaryDirectory(prefix="reprogrid-uv-") as scratch, _first_to_fetch(lock) as new:
        (file := Path(scratch, "pylock.toml")).write_text(_with_indexes(lock, made_up), encoding="utf-8")
        command = ["pip", "install", "--python", str(python), "-r", str(file), *lock.cutoff]
        # uv's cache may hold an earlier answer with other bytes.
        if not (result := uv_tool.uv(command, folder, indexes)).ok:
            doubtful = [name for name in lock.packages if name in new or name not in made_up]
            again = [option for name in doubtful for option in uv_tool.refresh(indexes, name)]
            result = uv_tool.uv([*command, *again], folder, indexes)
        if not result.ok:
            raise uv_tool.failure(f"cannot install {label}", result)


def _with_indexes(lock: Lock, addresses: Mapping[str, str]) -> str:
    head, *entries = re.split(r"(?m)^\[\[packages\]\]\n", lock.text)
    for name, entry in zip(lock.packages, entries, strict=True):
        if name in addresses:
            entry = f'index = "{addresses[name]}"\n' + re.sub(r"(?m)^index = .*\n", "", entry)
        head += f"[[packages]]\n{entry}"
    return head


@contextmanager
def _first_to_fetch(lock: Lock) -> Iterator[list[str]]:
    """The packages that uv has yet to fetch. Other installs that need one wait, or each would fetch it."""
    fetched, digests, new = ownership.claim("packages", "uv") / "fetched-v1", lock.downloads, []
    with cache.locks() as locks:
        for name, digest in sorted(digests.items()):
            locks.take(digest)
            if (fetched / digest).exists():
                locks.release(digest)
            else:
                new.append(name)
        yield new
        with suppress(FileNotFoundError):  # uv's cache is being emptied
            fetched.mkdir(exist_ok=True)
            for name in new:
                (fetched / digests[name]).touch()
