"""A folder in the cache for a script that is named on a command line.

A sign-off needs only its code there, since it runs in a copy of its project. A report must also carry the
files that the script would read had it not failed, so for that they are taken from its strings.
"""

import ast
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from reprogrid.formats import notebook
from reprogrid.formats.notebook import SHELL, as_script, is_notebook, script_for, shell_beside
from reprogrid.formats.registry import companions
from reprogrid.scenario.model import Subject
from reprogrid.support import cache
from reprogrid.support.encoding import decode
from reprogrid.support.errors import BadInput
from reprogrid.support.folders import content_files, is_tool_folder
from reprogrid.support.formatting import parsed
from reprogrid.workloads.imports import imports_in

_SUFFIX = re.compile(r"\.\w+")
_QUOTED = re.compile(r"""(["'])([^"'\n]+)\1""")
_OPEN_PART = re.compile(r"\{[^{}]*\}|%\d*[sd]")


def project_of(script: Path) -> Path | None:
    """The current folder if it is in that, or else its own. None if that holds anything and everything."""
    script, shared = script.resolve(), (Path(tempfile.gettempdir()), Path.home(), Path("/var/tmp"))
    places = (each for each in (Path.cwd(), script.parent) if script.is_relative_to(each))
    return next(
        (each for each in places if not any(top.resolve().is_relative_to(each) for top in shared)), None
    )


def code_of(script: Path, project: Path, also: Collection[Path] = ()) -> tuple[Path, Subject]:
    """The script and the modules beside it that it imports, each in its place in the project."""
    script = script.resolve()
    sources = [script, *also]
    for source in sources:  # which grows
        starts = dict.fromkeys([source.parent, script.parent, project])
        nodes = _syntax(source) if source.suffix != ".so" else ()
        found = {file for node in nodes for start in starts for file in _imported(node, start)}
        sources += sorted(found.difference(sources))
    return _staged(script, sorted(sources), project, [])


def staged(script: Path, results: Path, also: Collection[Path] = ()) -> tuple[Path, Subject]:
    """A folder in the cache with the script, and links to the files that it names, each in its place.

    `also` has files that it was seen to need.
    """
    script = script.resolve()
    files = sorted(named_files(script, results.resolve(), also))
    root = Path(os.path.commonpath([file.parent for file in files]))
    sources = [file for file in files if file.suffix == ".py" or file == script]
    elsewhere = sorted({each for file in sources for each in _absolute(file)})
    return _staged(script, files, root, elsewhere)


def _staged(script: Path, files: list[Path], root: Path, elsewhere: list[Path]) -> tuple[Path, Subject]:
    code, runs_as = _code(script), script_for(script) if is_notebook(script) else script
    shell = shell_beside(runs_as, code.decode()) if is_notebook(script) else None
    whole = code + SHELL.read_bytes() if shell else code
    hashes = [hashlib.sha256(whole).hexdigest(), *map(cache.file_sha256, elsewhere)]
    place = cache.area("workloads") / f"script-{cache.digest(list(map(os.fsencode, [root, *files])), hashes)}"
    copies = {
        file: place / "files" / file.relative_to(root) for file in files if file not in (runs_as, shell)
    }
    copies[script] = place / "files" / runs_as.relative_to(root)

    def stage(_: Path) -> bool:
        for file, copy in copies.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            if file == script:  # a linked script would run from where it is
                copy.write_bytes(code)
                shutil.copymode(file, copy)
            else:
                copy.symlink_to(file)
        if shell:
            shutil.copyfile(SHELL, place / "files" / shell.relative_to(root))
        if elsewhere:  # they are read where they are, and this makes them part of the regression test's hash
            (place / "files/read-elsewhere.sha256").write_text("\n".join(hashes[1:]))
        return True

    cache.entry(place, bool, stage, lambda _: all(copy.is_file() for copy in copies.values()))
    return place / "files", Subject(script=str(runs_as.relative_to(root)))


def named_files(script: Path, results: Path, also: Collection[Path] = ()) -> set[Path]:
    """The script, the modules beside it that it imports, and what any of them names in a string."""
    here = Path.cwd()
    starts = [script.parent, *([here] if script.is_relative_to(here) else [])]
    found, sources = {script, *also}, [script, *(each for each in also if each.suffix == ".py")]
    for source in sources:  # which grows
        for file in _mentioned(source, list(dict.fromkeys([source.parent, *starts]))):
            if file not in found and not file.is_relative_to(results):
                found.add(file)
                sources += [file] if file.suffix == ".py" else []
                with suppress(OSError):
                    beside = (Path(os.path.normpath(file.parent / name)) for name in companions(file))
                    found.update(each for each in beside if each.is_file())
    return found


def _syntax(source: Path) -> Iterator[ast.AST]:
    """Of code that is wrong, or too new for this Python, what can be read of its imports and strings."""
    if tree := parsed(code := _code(source)):
        return notebook.walk(tree)
    text = code.decode(errors="replace")
    imports = [ast.Import([ast.alias(each.module)]) for each in imports_in(text)]
    return iter([*imports, *(ast.Constant(each) for _, each in _QUOTED.findall(text))])


def _code(source: Path) -> bytes:
    """In UTF-8, if it was saved in a way that Python refuses."""
    if is_notebook(source):
        return as_script(source).encode()
    if parsed(code := source.read_bytes()):
        return code
    with suppress(BadInput):
        if parsed(again := decode(code, source.name).lstrip("\ufeff").encode()):
            return again
    return code


def _absolute(source: Path) -> Iterator[Path]:
    for node in _syntax(source):
        text = node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
        is_stored = text.startswith("/") and not text.startswith(("/proc/", "/sys/", "/dev/"))
        if is_stored and os.path.isfile(text) and os.access(text, os.R_OK):
            yield Path(text)


def _mentioned(source: Path, starts: list[Path]) -> Iterator[Path]:
    for node in _syntax(source):
        for start in starts:
            yield from _imported(node, start)
            for text in filter(None, [_text(node), *notebook.words_of(node)]):
                with suppress(OSError, ValueError, NotImplementedError):  # most strings are no path
                    yield from matches(start, text)


def _imported(node: ast.AST, start: Path) -> Iterator[Path]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        module = node.module if isinstance(node, ast.ImportFrom) else None
        for name in [module] if module else [alias.name for alias in node.names]:
            yield from _module(start, name.partition(".")[0])


def _module(start: Path, name: str) -> Iterator[Path]:
    yield from (each for ending in (".py", ".so", ".*.so") for each in start.glob(name + ending))
    if name != "*" and (start / name).is_dir() and not is_tool_folder(start / name):
        inside = content_files(start / name)
        yield from (start / name / each for each in inside if each.suffix in (".py", ".so"))


def _text(node: ast.AST) -> str:
    """A string, with a * for each part that is filled in later. A bare suffix stands for all such files."""
    if isinstance(node, ast.JoinedStr):
        text = "".join(str(part.value) if isinstance(part, ast.Constant) else "*" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        text = _OPEN_PART.sub("*", node.value)
    else:
        return ""
    text = re.sub(r"^\*?/(?=\w)", "", text) if text.startswith(("*/", "/")) else text  # after a folder's name
    return f"*{text}" if _SUFFIX.fullmatch(text) else text


def matches(start: Path, text: str) -> Iterator[Path]:
    # A pattern with no word in it, such as "{}", would match everything.
    if "\n" in text or os.path.isabs(text) or not re.search(r"\w\w" if "*" in text else r"\w", text):
        return
    if "*" in text:
        # The report that a sign-off is about to write is empty.
        paths = [each for each in start.glob(text) if each.is_file() and each.stat().st_size]
    else:
        paths = [start / text, *([start / f"{text}.py"] if text.isidentifier() else [])]
    for path in paths:
        path = Path(os.path.normpath(path))
        within = Path(os.path.relpath(path, start)).parts
        if any(is_tool_folder(start.joinpath(*within[:n])) for n in range(1, len(within) + 1)):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not start.is_relative_to(path):
            yield from (path / name for name in content_files(path))
