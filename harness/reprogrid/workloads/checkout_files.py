"""A command that runs in each commit's checkout, and the user's files that it is brought.

In the user's working tree, Python and `make` would find that tree's code, whichever commit is installed.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from reprogrid.environments.repository import Repository
from reprogrid.support.folders import code_in, content_files, is_compiled, is_tool_folder
from reprogrid.workloads.imports import imports_in

_WORD = re.compile(r"[^\s'\"`;&|()=<>,:]+")


def words_in(texts: Sequence[str]) -> list[str]:
    """What may be a file's name, also within a shell's line or some code."""
    found = (word for text in texts for word in [text, *_WORD.findall(text)] if len(word) < 1000)
    return list(dict.fromkeys(word for word in found if "\0" not in word and word.strip("./")))


def place_for(command: Sequence[str], repository: Repository, commit: str, here: Path) -> str | None:
    """The folder of a checkout to run in. None if it names only the user's own files, outside the tree."""
    if repository.top and here.is_relative_to(repository.top):
        return os.path.relpath(here, repository.top)
    words = words_in(command)
    own = [it for word in words for it in (here / word, here / f"{word}.py") if os.path.isfile(it)]
    own += [here / word for word in words if "/" in word and os.path.isdir(here / word)]
    absent = [word for word in words if re.search("[./]", word) and not os.path.exists(here / word)]
    is_the_repositorys = (
        not own
        or any(_is_within(each.resolve(), repository.top) for each in own)
        or any(it.startswith("./") or repository.has(commit, repository.project + it) for it in absent)
    )
    return repository.project or "." if is_the_repositorys else None


def from_checkout(
    command: Sequence[str], top: Path | None, here: Path, place: str
) -> tuple[tuple[str, ...], dict[str, Path]]:
    """The command as it reads from there, and the user's files by the names that it has for them."""
    files: dict[str, Path] = {}
    start = top / place if top else here

    def renamed(word: str) -> str:
        if not (word.strip("/") and os.path.exists(here / word)):
            return word
        real = Path(os.path.normpath(here / word))
        real = real.parent.resolve() / real.name
        if "/" in word and is_tool_folder(real.parent.parent):  # .venv/bin/python stands for the commit's
            return real.name
        if _is_within(real, top) and (os.path.isabs(word) or ("/" in word and start != here)):
            word = os.path.join(".", os.path.relpath(real, start))
        elif word.startswith(("/", "../")) and not _is_within(real, top):
            return str(real) if word[0] == "." else word
        files[os.path.normpath(word)] = real
        return word

    words = [renamed(it) if os.path.exists(it) else _WORD.sub(lambda m: renamed(m[0]), it) for it in command]
    modules = (f"{word}.py" for word in words_in(command))
    return tuple(words), files | {name: here / name for name in modules if os.path.isfile(here / name)}


def bring(
    files: Mapping[str, Path],
    repository: Repository,
    ends: tuple[str, str],
    place: str,
    target: Path,
    edited: Collection[str] | None,
) -> list[str]:
    """Copies those that neither end has, and what they name in turn. Gives their names.

    Unless `edited` is None, also those of `files` that are in it, or that the first end lacks.
    """
    names, waiting, seen = [], list(files.items()), set(files)
    for name, file in waiting:  # which grows
        holds_the_tree = repository.top and repository.top.is_relative_to(file)
        if name.startswith(("/", "..")) or name in (".", ".git") or holds_the_tree or is_tool_folder(file):
            continue
        path = os.path.normpath(os.path.join(place, name))
        had = [repository.has(each, path) for each in ends]
        is_newer = edited is not None and (path in edited or not had[0])
        if any(had) and not (
            name in files and file.is_file() and (is_newer or not _is_within(file, repository.top))
        ):
            continue
        copied = [file] if file.is_file() else [file / inside for inside in content_files(file)]
        if not copied or any(map(is_compiled, copied)):  # which some other commit has built
            continue
        names.append(name)
        for each in copied:
            (copy := target / name / each.relative_to(file)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(each, copy)
        more = {inside: real for inside, real in _named_in(name, file) if inside not in seen}
        seen.update(more)
        waiting += more.items()
    return names


def _named_in(name: str, file: Path) -> Iterator[tuple[str, Path]]:
    """From the working folder, or from the file's own."""
    text = code_in([file]).decode(errors="replace") if file.is_file() else ""
    quoted = set(re.findall(r"""['"](\w+)['"]""", text))
    words = [each for each in words_in([text]) if not each.isidentifier() or each in quoted]
    words += [f"{each.top}.py" for each in imports_in(text)] if file.suffix == ".py" else []
    for word in words:
        for inside, real in ((word, Path(word)), (Path(name).parent / word, file.parent / word)):
            if os.path.isfile(real) or os.path.isdir(real):
                yield os.path.normpath(inside), real.absolute()


def _is_within(path: Path, top: Path | None) -> bool:
    return top is not None and path.is_relative_to(top)
