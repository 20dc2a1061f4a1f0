"""A file on disk, or as git has it at a revision: `origin/main:uv.lock`."""

import os
import shutil
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from reprogrid.support import cache
from reprogrid.support.encoding import decode, read_text
from reprogrid.support.errors import BadInput
from reprogrid.support.git import commit_named, git
from reprogrid.support.text import one_line, plain


@dataclass(frozen=True)
class Revision:
    """Paths are those of the working tree. Without a `commit`, so is the content."""

    name: str = ""
    commit: str = ""
    top: Path = Path()

    def shown(self, path: Path) -> str:
        return f"{self.name}:{self._inside(path)}" if self.commit else str(path)

    def has(self, path: Path) -> bool:
        return self._size(path) is not None if self.commit else path.is_file()

    def text(self, path: Path, most_bytes: int, remedy: str) -> str:
        if not self.commit:
            return read_text(path, most_bytes, remedy)
        if (size := self._size(path)) is None:
            raise BadInput(f"{self.name} has no file {self._inside(path)}", "Check the path, and commit it.")
        if size > most_bytes:
            raise BadInput(f"{self.shown(path)}: larger than {most_bytes >> 20} MiB", remedy)
        return decode(self._bytes(path), self.shown(path))

    def on_disk(self, path: Path) -> Path:
        """For a wheel that the project keeps beside its list, and may have replaced since."""
        if not (self.commit and self.has(path)):
            return path
        place = cache.area("workloads") / f"committed-{cache.digest(self.commit, self._inside(path))}"
        cache.entry(place, int, lambda folder: (folder / path.name).write_bytes(self._bytes(path)))
        return place / path.name

    def _inside(self, path: Path) -> str:
        return os.path.relpath(path.parent.resolve() / path.name, self.top)

    def _size(self, path: Path) -> int | None:
        return _size_of(self.top, f"{self.commit}:{self._inside(path)}")

    def _bytes(self, path: Path) -> bytes:
        return _ask(self.top, "--batch", f"{self.commit}:{self._inside(path)}").partition(b"\n")[2][:-1]


def locate(given: str | Path) -> tuple[Revision, Path]:
    """A file of that name comes first. In `REV:PATH`, the path is from the current folder or git's top."""
    name, _, rest = str(given).partition(":")
    if not (name and rest) or os.path.exists(given):
        return Revision(), Path(given).expanduser()
    if not shutil.which("git"):
        raise BadInput(f"{given} is no file, and git is not installed", "Install git, or name a file.")
    if not (found := git(Path.cwd(), "rev-parse", "--show-toplevel")).ok:
        cause = f"{given} is no file, and git says: {one_line(plain(found.stderr), 200)}"
        raise BadInput(cause, "Name a file, or run this in the project's repository.")
    top = Path(found.stdout.removesuffix("\n"))
    if not (commit := commit_named(top, name)):
        raise BadInput(
            f"{given}: git has no revision '{name}'",
            "Check its name, or fetch it. In GitHub Actions, give the checkout `fetch-depth: 0`.",
        )
    revision = Revision(name, commit, top)
    is_near = revision.has(Path(rest)) or rest.startswith(("./", "../"))
    return revision, Path(rest) if is_near else top / rest


@lru_cache  # a list is read several times, and a commit never changes
def _size_of(top: Path, name: str) -> int | None:
    answer = _ask(top, "--batch-check", name).split()
    return int(answer[2]) if answer[1:2] == [b"blob"] else None


def _ask(top: Path, batch: str, name: str) -> bytes:
    """Only git's batches follow a link to the file."""
    return os.fsencode(git(top, "cat-file", batch, "--follow-symlinks", line=name).stdout)
