"""A folder in the cache for a script that is named on a command line.

It holds only code while the script runs in a copy of its project. A report also needs the files that it read.
"""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from reprogrid.formats.notebook import SHELL, as_script, is_notebook, script_for, shell_beside
from reprogrid.runners.scratch import PREFIX
from reprogrid.scenario.model import Subject
from reprogrid.support import cache
from reprogrid.support.encoding import decode
from reprogrid.support.errors import BadInput
from reprogrid.support.folders import content_files, is_tool_folder
from reprogrid.support.formatting import parsed
from reprogrid.workloads.imports import imports_in


def own_folder(script: Path) -> Path:
    """The current folder if it is in that, unless that holds anything and everything; or else its own."""
    script, here = script.resolve(), Path.cwd()
    return here if script.is_relative_to(here) and not is_shared(here) else script.parent


def project_for(script: Path) -> Path:
    """To run it in a copy of. A home or the temporary folder is too large to copy, so links stand for it."""
    if not is_shared(folder := own_folder(script)):
        return folder
    entries = sorted(each for each in folder.iterdir() if not each.name.startswith((".", PREFIX)))
    entries = [each for each in entries if not cache.root().resolve().is_relative_to(each)]
    key, links = cache.digest(list(map(os.fsencode, entries))), {Path(each.name): each for each in entries}
    return cache.files(f"links-{key}", lambda it: lay_out(it, links, {})).resolve()


def code_of(script: Path, project: Path, also: Collection[Path] = ()) -> tuple[Path, Subject]:
    """The script and the modules beside it that it imports, each in its place in the project."""
    script = script.resolve()
    return _staged(script, {each.relative_to(project): each for each in code_files(script, project, also)})


def code_files(script: Path, project: Path, also: Collection[Path] = ()) -> list[Path]:
    sources = [script, *also]
    for source in sources:  # which grows
        starts = dict.fromkeys([source.parent, script.parent, project])
        imports = imports_in(_code(source)) if source.suffix != ".so" else ()
        names = {each.top for each in imports if each.top.isidentifier()}
        found = {file for name in names for start in starts for file in _module(start, name)}
        sources += sorted(found.difference(sources))
    return sorted(sources)


def with_files(script: Path, read: Collection[Path], *, keeps_its_place: bool) -> tuple[Path, Subject]:
    """Its code and the files that it `read`, under the nearest folder that holds them all.

    It may have named a file from its project's root or from its own folder, so each is there by both names.
    With `keeps_its_place`, its own path stays as it is from the project's root.
    """
    project = own_folder(script)
    code = code_files(script, project)
    files = [each for each in {*code, *read} if each.is_relative_to(project) or not keeps_its_place]
    root = project if keeps_its_place else Path(os.path.commonpath([each.parent for each in files]))
    starts = [root] if keeps_its_place else [script.parent, project, root]
    links = {
        each.relative_to(start): each
        for start in starts
        for each in files
        if each.is_relative_to(start) and (start == root or each.suffix not in (".py", ".ipynb", ".so"))
    }
    return _staged(
        script, {name: file for name, file in links.items() if links.keys().isdisjoint(name.parents)}
    )


def is_shared(folder: Path) -> bool:
    shared = (Path(tempfile.gettempdir()), Path.home(), Path("/var/tmp"))
    return any(each.resolve().is_relative_to(folder) for each in shared)


def lay_out(folder: Path, links: Mapping[Path, Path], written: Mapping[Path, bytes]) -> None:
    for name in (*written, *links):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for name, data in written.items():  # first, so that none is written through a link
        (folder / name).write_bytes(data)
    for name, file in links.items():
        (folder / name).symlink_to(file)


def _staged(script: Path, files: Mapping[Path, Path]) -> tuple[Path, Subject]:
    """`files` go by their names in the folder."""
    code, name = _code(script), next(name for name, file in files.items() if file == script)
    runs_as = script_for(name) if is_notebook(script) else name
    shell = shell_beside(runs_as, code.decode()) if is_notebook(script) else None
    names = [list(map(os.fsencode, each)) for each in sorted(files.items())]
    key = cache.digest(names, code, shell and SHELL.read_bytes())
    links = {each: file for each, file in files.items() if each not in (name, runs_as, shell)}

    def stage(top: Path) -> None:
        lay_out(top, links, {runs_as: code})  # a linked script would run from where it is
        shutil.copymode(script, top / runs_as)
        if shell:
            shutil.copyfile(SHELL, top / shell)

    return cache.files(f"script-{key}", stage, [runs_as, *links]), Subject(script=str(runs_as))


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


def _module(start: Path, name: str) -> Iterator[Path]:
    yield from (each for ending in (".py", ".so", ".*.so") for each in start.glob(name + ending))
    if (start / name).is_dir() and not is_tool_folder(start / name):
        inside = content_files(start / name)
        yield from (start / name / each for each in inside if each.suffix in (".py", ".so"))
