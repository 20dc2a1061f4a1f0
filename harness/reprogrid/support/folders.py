"""The files that make up a scenario's or an SDK's folder."""

import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from reprogrid.support.errors import BadInput

MAX_FILES = 10_000
NEVER_CONTENT = ("__pycache__", ".git", ".hg", ".svn")
# An attempt's copy of the folder may end up in a bundle.
_CREDENTIALS = re.compile(r"\.(env(\..*|rc)?|netrc|pypirc|git-credentials|ssh|aws|docker|kube|gnupg)")
_RUN = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")  # a folder of the ledger
SCENARIO_FILES = ("scenario.yaml", "scenario.yml")
_DESCRIPTIONS = ("readme.md", *SCENARIO_FILES, "sdk.yaml", "sdk.yml", "waivers.yaml", "waivers.yml")
_NOT_CODE = (".md", ".rst", ".npz", ".npy", ".onnx", ".bin", ".pb", ".log", ".jpg", ".png")
_LARGEST_CODE = 1 << 20


def content_files(folder: Path) -> list[Path]:
    """The files that code in the folder is given, relative to it and sorted. Links are followed.

    Hidden files and `results` are mostly an editor's, a tool's or secret. They belong if a file names them.
    """
    found: list[Path] = []
    aside: list[Path] = []
    wanted = [folder]
    while wanted:
        for each in wanted:
            _walk(each, aside, found, folder)
        code = code_in(found) if aside else b""
        wanted = [each for each in aside if is_named(each.name, code)]
        aside[:] = [each for each in aside if each not in wanted]
    return sorted(path.relative_to(folder) for path in found)


def deciding_files(folder: Path) -> list[Path]:
    """Its content without the README and our own YAML, unless code reads those too."""
    files = content_files(folder)
    descriptions = [name for name in files if name.name.lower() in _DESCRIPTIONS]
    rest = [name for name in files if name not in descriptions]
    code = code_in(folder / name for name in rest) if descriptions else b""
    read = [name for name in descriptions if is_named(name.name, code) or is_named(f"*{name.suffix}", code)]
    return sorted(rest + read)


def code_in(files: Iterable[Path]) -> bytes:
    """The text of those files that may name other files."""
    return b"\n".join(
        file.read_bytes()
        for file in files
        if file.suffix.lower() not in _NOT_CODE and file.stat().st_size < _LARGEST_CODE
    )


def first_bytes(file: Path | str, count: int) -> bytes:
    with open(file, "rb", buffering=0) as opened:
        return opened.read(count)


def is_compiled(file: Path) -> bool:
    """A program, an object file or a library."""
    return first_bytes(file, 4) in (b"\x7fELF", b"!<ar")


def is_named(name: str, code: bytes) -> bool:
    word = os.fsencode(name)
    return word in code and bool(re.search(rb"(?<![\w.)\]])%s(?!\w)" % re.escape(word), code))


def is_ledger(names: Iterable[str]) -> bool:
    """Whether a folder with these entries is one."""
    return any(map(_RUN.fullmatch, names))


def _walk(path: Path, aside: list[Path], found: list[Path], top: Path) -> None:
    if path.is_file():
        found.append(path)
        if len(found) > MAX_FILES:
            raise BadInput(f"{top} holds over {MAX_FILES} files", "Give the scenario a folder of its own.")
    elif path.is_dir() and (path == top or not (_leads_back(path) or is_ledger(os.listdir(path)))):
        for each in path.iterdir():
            if each.name in NEVER_CONTENT or _RUN.fullmatch(each.name) or _CREDENTIALS.fullmatch(each.name):
                continue
            if each.name[0] == "." or (each.name == "results" and each.is_dir()):
                aside += [] if is_tool_folder(each) or os.path.exists(each / "CACHEDIR.TAG") else [each]
            else:
                _walk(each, aside, found, top)


def _leads_back(path: Path) -> bool:
    return path.is_symlink() and any(each.resolve().is_relative_to(path.resolve()) for each in path.parents)


def is_tool_folder(path: Path) -> bool:
    """A virtual environment or the like. Its files are not the user's, though some are models."""
    marks = ("pyvenv.cfg", "conda-meta")
    named = path.name in ("__pycache__", "site-packages", "node_modules")
    return named or any(os.path.exists(path / mark) for mark in marks)


def with_linked(folder: str) -> list[str]:
    """A project, and the files and folders elsewhere that its links lead to."""
    found = [folder]
    for top in found:  # which grows
        for parent, folders, files in os.walk(top):
            folders[:] = [
                n for n in folders if n not in NEVER_CONTENT and not is_tool_folder(Path(parent, n))
            ]
            links = filter(os.path.islink, (os.path.join(parent, name) for name in folders + files))
            for target in map(Path, map(os.path.realpath, links)):
                is_stored = target.is_file() or (target.is_dir() and not Path(folder).is_relative_to(target))
                if is_stored and not any(map(target.is_relative_to, found)):
                    found.append(str(target))
    return found


def copy_files(source: Path, target: Path) -> None:
    """Copy a folder's content. The copies are writable, whatever the originals are."""
    for name in content_files(source):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)
        status = (source / name).stat()
        os.utime(target / name, ns=(status.st_atime_ns, status.st_mtime_ns))  # so that a change shows
        if os.access(source / name, os.X_OK):
            (target / name).chmod(0o755)


def statuses(path: Path | str) -> Iterator[os.stat_result]:
    """Of a file, or of a folder and all under it. No link is followed, and what vanishes is passed over."""
    waiting = [os.fspath(path)]
    while waiting:
        with suppress(OSError):
            yield (status := os.lstat(each := waiting.pop()))
            if stat.S_ISDIR(status.st_mode):
                waiting += [f"{each}/{name}" for name in os.listdir(each)]


def size_on_disk(path: Path, seen: set[int]) -> int:
    """Bytes of a file, or under a folder. Hard-linked files count once among the calls that share `seen`."""
    new = {each.st_ino: each.st_blocks * 512 for each in statuses(path) if each.st_ino not in seen}
    seen.update(new)
    return sum(new.values())
