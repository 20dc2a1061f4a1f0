"""Any command line. It runs in a copy of its scenario's folder, or of the one that it was typed in."""

import ast
import os
import re
import shlex
import uuid
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from reprogrid.formats.workload import Workload
from reprogrid.runners.job import Job, Observe
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row, Subject
from reprogrid.scenario.sdk import Sdk
from reprogrid.support import variables
from reprogrid.support.folders import first_bytes
from reprogrid.support.formatting import parsed
from reprogrid.workloads.kind import WorkloadKind, copy_folder
from reprogrid.workloads.shell import TYPED, Shell, as_script, editor_of
from reprogrid.workloads.sources import is_scenario

if TYPE_CHECKING:
    from reprogrid.formats.editor import Editor

_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py|tests?\.py")
_TEST = re.compile(rb"(?m)^[ \t]*(?:async )?def test\w*\(")
_NEEDS_PYTEST = re.compile(rb"(?m)pytest|^(?:async )?def test|^class Test\w*(?!\w|\(.*TestCase)")
_RUNS_ITSELF = re.compile(rb"(?m)^if __name__ *==|^(?:\w+\.)?(?:main|test\w*)\(")


class Command(WorkloadKind):
    noun = "command"

    def claims(self, path: Path) -> bool:
        return is_test_file(path)

    def in_its_project(self, file: Path, sdk: Sdk, results: Path) -> tuple[Hashable, Path, Row, None]:
        from reprogrid.workloads.imports import needs_in
        from reprogrid.workloads.staging import code_of, own_folder, project_for

        file = file.resolve()
        project = own_folder(file)
        fixtures = [each / "conftest.py" for each in file.parents if each.is_relative_to(project)]
        folder, _ = code_of(file, project, [each for each in fixtures if each.is_file()])
        requires = tuple(sorted({*needs_in(folder, sdk).requires, "pytest"}))
        command = ("python", "-m", "pytest", str(file.relative_to(project)))
        return file, project_for(file), Row(sdk=sdk.name, command=command, requires=requires), None

    def runs(self, what: Subject | Workload) -> bool:
        return bool(what.command)

    def prepare(self, subject: Subject, origin: Path, found: Workload) -> Workload:
        words = runnable(subject.command or (), found.folder)
        if not _is_a_notebook(words, project := found.folder.resolve()):
            return replace(found, command=words)
        from reprogrid.workloads.staging import code_of

        folder, converted = code_of(project / words[0], project)
        return replace(found, command=words, folder=folder, script=converted.script)

    def notebook_folder(self, cell: Cell, prepared: Callable[[], Workload]) -> Path | None:
        is_named = ".ipynb" in str(cell.row.command)
        return prepared().folder if is_named and prepared().script else None

    def code_files(self, workload: Workload) -> list[Path]:
        return []

    def job(self, cell: Cell, workload: Workload, job: Job) -> Job:
        """A scenario runs alike for everybody. A project's command is given what it would be in a shell."""
        is_typed = not is_scenario(cell.folder)
        task = replace(
            job.task,
            script=workload.command[0],
            command=workload.command,
            project=str(workload.folder.resolve()),
            home=os.path.expanduser("~") if is_typed else None,
            observe=Observe(),
            in_shell=not _runs_tests(workload),
        )
        if workload.script:  # a notebook, which runs as the script that was made of it
            laid_over, project = (*task.laid_over, str(workload.folder)), str(cell.folder.resolve())
            task = replace(task, script=workload.script, command=(), project=project, laid_over=laid_over)
        return replace(job, task=task, inherited=variables.of_the_shell() if is_typed else {})

    def may_save_outputs(self, workload: Workload) -> bool:
        return True

    def editor(self, workload: Workload) -> "Editor[Any] | None":
        if workload.script or _runs_tests(workload):
            return None
        return editor_of(TYPED, as_script(workload.command).encode(), workload.folder, workload.key)

    def as_scripts(
        self, workload: Workload, test: str, collected: Sequence[str]
    ) -> Iterator[tuple[Workload, Any]]:
        from reprogrid.formats.script.editor import ScriptEditor
        from reprogrid.formats.script.from_tests import as_scripts

        file = Workload(key=workload.key, folder=workload.folder, script=test.partition("::")[0])
        source = ScriptEditor().parse(file) if (file.folder / str(file.script)).is_file() else None
        for each in as_scripts(source, test, collected) if source else ():
            yield replace(file, script=each.path), each

    def copy(self, workload: Workload, folder: Path) -> dict[str, str]:
        """With a script that starts it, which is all that a bundle knows how to run."""
        if workload.script:
            return super().copy(workload, folder)
        copy_folder(workload, folder)
        if not _runs_tests(workload):
            (folder / "files" / TYPED).write_text(as_script(workload.command), encoding="utf-8")
            return {"script": f"files/{TYPED}"}
        name = f"command-{uuid.uuid5(uuid.NAMESPACE_OID, shlex.join(workload.command)).hex[:6]}.py"
        (folder / "files" / name).write_text(_starter(workload.command), encoding="utf-8")
        return {"script": f"files/{name}"}

    def minimal(self, folder: Path, files: Mapping[str, str], row: Row) -> list[tuple[str, bool]]:
        text = (folder / files["script"]).read_text(encoding="utf-8")
        return [(text.replace("os.execvp", "os.chdir('files')\nos.execvp"), False)]


def of_command(words: tuple[str, ...], build: str | None, sdk: Sdk, results: Path) -> tuple[Path, Row]:
    """One that was typed, as a shell script in a folder that can be sent."""
    from reprogrid.workloads.shell_staging import of_file, staged

    here, words = Path.cwd(), runnable(words, Path.cwd())
    script = Path(words[-1])
    if words[:-1] in ((), ("sh",), ("bash",)) and os.path.isfile(script) and Shell().claims(script):
        return of_file(script, build, sdk, results)
    return staged(as_script(words), here / TYPED, here, build, sdk, results)


def is_test_file(file: Path) -> bool:
    """As a script, it would only define its tests, and pass."""
    if not (_TEST_FILE.fullmatch(file.name) and file.is_file()):
        return False
    return bool(_TEST.search(code := file.read_bytes())) and not _RUNS_ITSELF.search(code)


def holds_tests(file: Path) -> bool:
    """Whatever its name, and though it may hand them to a runner itself: all that it does is in its tests."""
    tree = parsed(file.read_bytes()) if file.suffix == ".py" and file.is_file() else None
    if not (tree and _TEST.search(file.read_bytes())):
        return False
    members = (each for top in tree.body if isinstance(top, ast.ClassDef) for each in top.body)
    functions = {each.name for each in (*tree.body, *members) if isinstance(each, ast.FunctionDef)}
    tests = {each for each in functions if each.startswith("test")}
    steps = [each for each in tree.body if not isinstance(each, ast.FunctionDef | ast.ClassDef | ast.Assign)]
    does_more = not _names(steps).isdisjoint({"print", *functions}) or any(
        isinstance(each, ast.For | ast.While | ast.Assert) for step in steps for each in ast.walk(step)
    )
    return bool(tests) and tests.isdisjoint(_names([tree])) and not does_more


def _names(nodes: Sequence[ast.AST]) -> set[str]:
    parts = (each for node in nodes for each in ast.walk(node))
    return {getattr(each, "id", "") or getattr(each, "attr", "") for each in parts}


def runnable(command: str | tuple[str, ...], folder: Path) -> tuple[str, ...]:
    """A line is the shell's to read. A file in the program's place is given to what runs it."""
    if isinstance(command, str):
        is_plain = re.fullmatch(r"[\w./][\w./-]*( +[\w./:=,@+-]+)*", command.strip())
        return runnable(tuple(command.split()), folder) if is_plain else ("sh", "-c", command)
    first, file = command[0], folder / command[0].partition("::")[0]
    if len(command) == 1 and " " in first and not os.path.exists(file):
        return runnable(first, folder)
    if re.match(r"\w+=", first):
        return ("env", *command)
    if re.fullmatch(r"python[\d.]*", first) and command[1:] and is_test_file(folder / command[1]):
        return (first, "-m", _test_runner(folder / command[1], command[1:]), *command[1:])
    if is_test_file(file):
        return ("python", "-m", _test_runner(file, command), *command)
    if os.path.isfile(file) and file.suffix == ".py":
        return ("python", *command)
    if os.path.isfile(file) and file.suffix == ".sh":
        is_a_program = os.access(file, os.X_OK) and first_bytes(file, 2) == b"#!"
        return (os.path.join(".", first), *command[1:]) if is_a_program else ("bash", *command)
    return command


def _runs_tests(workload: Workload) -> bool:
    return not {"pytest", "unittest"}.isdisjoint(workload.command[:3])


def _is_a_notebook(words: tuple[str, ...], project: Path) -> bool:
    file = (project / words[0]).resolve()
    return len(words) == 1 and file.suffix == ".ipynb" and file.is_relative_to(project) and file.is_file()


def _test_runner(file: Path, words: tuple[str, ...]) -> str:
    """A project that uses only unittest may not have pytest."""
    code, is_alone = file.read_bytes(), len(words) == 1 and "::" not in words[0]
    return "unittest" if is_alone and b"unittest" in code and not _NEEDS_PYTEST.search(code) else "pytest"


def _starter(command: tuple[str, ...]) -> str:
    return (
        "import os\nimport sys\n\n"
        "os.environ['PATH'] = os.path.dirname(sys.executable) + os.pathsep + os.environ['PATH']\n"
        f"os.execvp({command[0]!r}, {list(command)!r})\n"
    )
