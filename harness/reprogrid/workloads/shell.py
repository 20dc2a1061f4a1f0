"""A shell script. A command line that is triaged becomes one."""

import os
import re
import shlex
from collections.abc import Hashable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from reprogrid.environments import project_build
from reprogrid.formats.registry import format_for
from reprogrid.formats.workload import Workload
from reprogrid.runners.job import Job
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row, Subject
from reprogrid.scenario.sdk import Sdk
from reprogrid.support.errors import BadInput
from reprogrid.support.folders import content_files, first_bytes
from reprogrid.workloads.kind import WorkloadKind, laid_beside
from reprogrid.workloads.unpacking import unpacked

if TYPE_CHECKING:
    from reprogrid.formats.editor import Editor
    from reprogrid.formats.shell.editor import NamedModel

TYPED = "command-line.sh"  # the script that a command line becomes
BASH = "#!/usr/bin/env bash\n"
_FIRST_LINE = re.compile(
    rb"(?:\xef\xbb\xbf)?#! *(?:\S*/env +(?:-S +)?)?(?:\S*/)?((?:ba|da|k|z)?sh\b[^\r\n]*)"
)
_KNOWS_ITS_PLACE = re.compile(r"\$\{?(?:0|BASH_SOURCE)")
_KEEPS_RESULTS = re.compile(r"\b(?:c?make|ninja|meson)\b")


class Shell(WorkloadKind):
    noun = "shell script"
    suffixes = (".sh", ".bash")
    interpreter = ("bash",)
    minimal_name = "minimal.sh"

    def claims(self, path: Path) -> bool:
        return super().claims(path) or (not path.suffix and path.is_file() and bool(_named_shell(path)))

    def runs(self, what: Subject | Workload) -> bool:
        return str(what.script).lower().endswith(self.suffixes)

    def in_its_project(self, file: Path, sdk: Sdk, results: Path) -> tuple[Hashable, Path, Row, Path | None]:
        from reprogrid.workloads.shell_staging import of_file
        from reprogrid.workloads.staging import is_shared, own_folder

        folder, row = of_file(file, None, sdk, results)
        top, project = file.resolve().parents[len(Path(str(row.script)).parts) - 1], own_folder(file)
        return (
            file.resolve(),
            folder,
            row,
            top if top.is_relative_to(project) and not is_shared(project) else None,
        )

    def job(self, cell: Cell, workload: Workload, job: Job) -> Job:
        job, shell = super().job(cell, workload, job), shell_of(workload.folder / str(workload.script))
        return replace(job, task=replace(job.task, interpreter=shell, in_shell=True))

    def editor(self, workload: Workload) -> "Editor[Any] | None":
        path = Path(str(workload.script))
        if path.is_absolute() or ".." in path.parts:
            return None
        return editor_of(str(path), (workload.folder / path).read_bytes(), workload.folder, workload.key)

    def minimal(self, folder: Path, files: Mapping[str, str], row: Row) -> list[tuple[str, bool]]:
        """The plainest is the script itself, with its files beside it and what compiles them in front."""
        path = Path(files["script"])
        code, shell = (folder / path).read_text("utf-8", errors="replace"), shell_of(folder / path)
        first, _, body = (code if code.startswith("#!") else BASH + code).partition("\n")
        is_alone = len(content_files(folder / "files")) == 1
        if _KNOWS_ITS_PLACE.search(body) and len(path.parts) > 2:
            body = shlex.join([*shell, str(path.relative_to("files"))]) + "\n"
            place = 'cd "$(dirname "$0")/files" || exit 125\n'
        elif _KEEPS_RESULTS.search(f"{row.compile}\n{body}") or not laid_beside(folder, path):
            # In a fresh copy, so that one release never runs what was built for another.
            place = 'work=$(mktemp -d) && cp -R "$(dirname "$0")/files/." "$work" && cd "$work" || exit 125\n'
        else:
            place = ""
        steps = [body]
        if row.compile:
            is_one = not re.search(r"[\n;#]|\|\||\bcd\b", row.compile)
            steps = [f"{row.compile} || exit 125\n" if is_one else f"(\n{row.compile}\n) || exit 125\n"]
            steps = [project_build.export("LD_LIBRARY_PATH") + steps[0], project_build.as_script(steps[0])]
            steps = [each + body for each in steps]
        root = "PREFIX=${PREFIX:-${CONDA_PREFIX:-$VIRTUAL_ENV}}  # the root of the release's environment\n"
        return [
            (f"{first}\n{root * ('PREFIX' in each)}{place}{each}", is_alone and not place) for each in steps
        ]


def shell_of(script: Path) -> tuple[str, ...]:
    """By its first line, with that line's options. It is looked for on the PATH, as an image has its own."""
    return _named_shell(script) or Shell.interpreter


def as_script(command: tuple[str, ...]) -> str:
    """Of the words that `runnable` gives. A word may name $PREFIX, which only a build knows."""
    if command[:2] == ("sh", "-c") and len(command) == 3:
        return f"{BASH}{command[2].strip()}\n"
    # The shell's grammar in tree-sitter takes a bare == for an operator, and loses it at the end of a line.
    line = " ".join("'=='" if word == "==" else shlex.quote(word) for word in command)
    return BASH + re.sub(r"\$\{?PREFIX\b\}?", "'\"$PREFIX\"'", line).replace("''\"$", '"$') + "\n"


@lru_cache(8)
def editor_of(path: str, code: bytes, folder: Path, key: str) -> "Editor[Any]":
    from reprogrid.formats.shell.editor import ShellEditor

    return ShellEditor(path, code, partial(_models, folder, key))


def _models(folder: Path, key: str) -> "dict[str, NamedModel]":
    """One that reprogrid cannot read stays as it is: that may be the very point of it."""
    from reprogrid.formats.shell.editor import NamedModel

    found = {}
    for name in map(str, content_files(folder)):
        if editor := format_for(name).editor():
            given = Workload(key=f"{key}-{name}", folder=folder, files={"model": str(folder / name)})
            with suppress(BadInput):
                checked = unpacked(Subject(model=name), folder, given)
                if os.path.getsize(checked.files["model"]) == os.path.getsize(folder / name):  # not widened
                    found[name] = NamedModel(editor, checked)
    return found


def _named_shell(script: Path) -> tuple[str, ...]:
    with suppress(OSError):
        if found := _FIRST_LINE.match(first_bytes(script, 200)):
            return tuple(os.fsdecode(found[1]).split())
    return ()
