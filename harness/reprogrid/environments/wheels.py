"""Install the wheels that were chosen for an environment, with uv, and make those that no index has."""

import csv
import io
import re
import tempfile
import time
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from reprogrid.environments import uv_tool
from reprogrid.environments.environment import Environment
from reprogrid.environments.indexes import Indexes
from reprogrid.environments.interpreters import describe
from reprogrid.environments.resolution import Lock
from reprogrid.support import cache, eviction, ownership
from reprogrid.support.folders import statuses
from reprogrid.support.unpacked import FETCHED, installer_cache

_UNPACKED = 4  # times a wheel's size, with room to spare


def install(folder: Path, label: str, lock: Lock, base: Path, indexes: Indexes) -> Environment:
    executable = folder / "venv/bin/python"
    uv_tool.must(
        f"cannot install {label}", ["venv", "--no-project", "--python", str(base), "venv"], folder, indexes
    )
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
    with tempfile.TemporaryDirectory(prefix="reprogrid-uv-") as scratch, _first_to_fetch(lock) as fetched:
        (file := Path(scratch, "pylock.toml")).write_text(_with_indexes(lock, made_up), encoding="utf-8")
        command = ["pip", "install", "--python", str(python), "-r", str(file), *lock.cutoff]
        start = time.time()
        # uv's cache may hold an earlier answer with other bytes.
        if not (result := uv_tool.uv(command, folder, indexes)).ok:
            doubtful = [name for name in lock.packages if name not in fetched]
            again = [option for name in doubtful for option in uv_tool.refresh(indexes, name)]
            result = uv_tool.uv([*command, *again], folder, indexes)
        if result.ok and _has_changed_file(python, fetched, start):
            uv_tool.uv(["cache", "clean"], folder, indexes)
            result = uv_tool.uv([*command, "--reinstall"], folder, indexes)
        if not result.ok:
            raise uv_tool.failure(f"cannot install {label}", result)


def zipped(stem: str, files: Mapping[str, bytes]) -> bytes:
    """A wheel of these files and their RECORD: the same bytes for the same files. `stem` is name-version."""
    record, listing = f"{stem}.dist-info/RECORD", io.StringIO()
    csv.writer(listing).writerows([name, "", ""] for name in [*files, record])
    with zipfile.ZipFile(content := io.BytesIO(), "w") as wheel:
        for name, data in sorted({**files, record: listing.getvalue().encode()}.items()):
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100755 << 16
            wheel.writestr(member, data)
    return content.getvalue()


def _has_changed_file(python: Path, fetched: Mapping[str, float], start: float) -> bool:
    """Whether something wrote to a file of uv's cache, as a script that patches its environment does.

    A package that is new can have such a file too, if another holds the same.
    """
    for record in python.parent.parent.glob("lib/python3.*/site-packages/*.dist-info/RECORD"):
        checked = fetched.get(canonicalize_name(record.parent.name.partition("-")[0]))
        if record.stat().st_ctime < start - 1:
            continue  # conda's
        site, lines = record.parents[1], record.read_text(encoding="utf-8", errors="replace").splitlines()
        for name, _, size in (row for row in csv.reader(lines) if len(row) == 3):
            for file in statuses(f"{site}/{name}"):
                is_changed = file.st_mtime > checked if checked else size not in ("", str(file.st_size))
                if is_changed and file.st_nlink > 1 and file.st_mtime < start:
                    return True
    return False


def _with_indexes(lock: Lock, addresses: Mapping[str, str]) -> str:
    def with_index(name: str, table: str) -> str:
        heading, _, keys = re.sub(r"(?m)^index = .*\n", "", table).partition("\n")
        return f'{heading}\nindex = "{addresses[name]}"\n{keys}' if name in addresses else table

    return lock.edited(with_index)


@contextmanager
def _first_to_fetch(lock: Lock) -> Iterator[dict[str, float]]:
    """Wait for installs that are fetching one of these packages, or each would fetch it.

    Gives the packages that uv has, each with the time of its last install.
    """
    marks, digests, fetched = ownership.claim("packages", "uv") / FETCHED, lock.downloads, {}
    with cache.locks() as locks:
        for name, digest in sorted(digests.items()):
            locks.take(digest)
            with suppress(FileNotFoundError):
                fetched[name] = (marks / digest).stat().st_mtime
                locks.release(digest)
        size = sum(lock.size(name) for name in lock.packages if name not in fetched)
        with eviction.room_for(_UNPACKED * size), installer_cache("uv"):
            yield fetched
            with suppress(FileNotFoundError):  # a repair is emptying uv's cache
                marks.mkdir(exist_ok=True)
                for digest in digests.values():
                    (marks / digest).touch()
