"""What the rest of reprogrid may ask of a workload. A warm run imports this, so it imports little."""

import os
import shutil
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from reprogrid.formats.workload import Workload
from reprogrid.ledger.record import AttemptRecord, Record
from reprogrid.runners.fork_server import Import
from reprogrid.runners.job import Job
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure, Row, Subject
from reprogrid.scenario.sdk import Sdk
from reprogrid.support.folders import SCENARIO_FILES, code_in, content_files, copy_files
from reprogrid.verdict.observation import Observation
from reprogrid.workloads import signatures

if TYPE_CHECKING:
    from reprogrid.formats.editor import Editor

MORE_RUNS = 5
_MOST_COPIED = 20 << 20  # bytes of data that a bundle then holds twice
_IN_A_BUNDLE = ("minimal.py", "minimal.sh", "README.md", "Dockerfile", "tox.ini")


class WorkloadKind:
    """Each default suits a program, which a scenario names as its `script`.

    It runs in a copy of its folder, and fails by its exit status. A kind overrides what differs.
    """

    noun: str  # in messages
    suffixes: tuple[str, ...] = ()  # in lower case, with the dot
    interpreter: tuple[str, ...] = ()  # the words before its path. With none, the attempt's Python runs it
    requires: tuple[str, ...] = ()  # packages that it cannot run without, besides the SDK
    minimal_name = "minimal.py"  # in a bundle
    is_probed = False  # the SDK's probe runs it, with the row's inputs, iterations, threads and options
    checks_itself = True  # so it needs no reference, and its failure may be its author's mistake
    is_code = True  # it can read or do anything, so a changed copy runs only in the sandbox

    # Finding it

    def claims(self, path: Path) -> bool:
        return path.suffix.lower() in self.suffixes

    def runs(self, what: Subject | Workload) -> bool:
        return bool(what.script) and self.claims(Path(str(what.script)))

    def in_its_project(self, file: Path, sdk: Sdk, results: Path) -> tuple[Hashable, Path, Row, Path | None]:
        """For a file on a command line: what is equal by whatever path it is reached, a folder and a row.

        Last comes the project in a copy of which it runs, if the folder does not hold all that it reads.
        """
        from reprogrid.workloads.imports import needs_in
        from reprogrid.workloads.staging import code_of, own_folder, project_for

        folder, subject = code_of(file, own_folder(file))
        row = Row(sdk=sdk.name, script=subject.script, requires=needs_in(folder, sdk).requires or None)
        return file.resolve(), folder, row, project_for(file)

    def prepare(self, subject: Subject, origin: Path, found: Workload) -> Workload:
        """`found` has the files that were built or fetched. `origin` is the scenario's folder."""
        path = found.folder / str(subject.script)
        if path.resolve().is_relative_to(found.folder) and path.is_file():
            return replace(found, script=subject.script)
        script = str((origin / str(subject.script)).resolve())
        return replace(found, script=script, files=found.files | {"script": script})

    def code_files(self, workload: Workload) -> list[Path]:
        """From its folder. A traceback may quote them."""
        beside = (name for name in content_files(workload.folder) if name.suffix in (".py", ".ipynb"))
        return list(dict.fromkeys([Path(str(workload.script)), *beside]))

    # Running it

    def job(self, cell: Cell, workload: Workload, job: Job) -> Job:
        """The job that any workload gets, with what to start."""
        task = replace(job.task, script=workload.script, interpreter=self.interpreter)
        if not cell.project:
            return replace(job, task=task, copy=workload.folder)
        laid_over = (*task.laid_over, str(workload.folder))
        return replace(job, task=replace(task, project=str(cell.project), laid_over=laid_over))

    def require_reachable(self, cell: Cell, workload: Workload) -> None:
        """Raises BadInput if the row is about something that no attempt gets to."""

    def lacks_inputs(self, row: Row, workload: Workload) -> bool:
        return False

    def may_save_outputs(self, workload: Workload) -> bool:
        files = (workload.folder / each for each in content_files(workload.folder))
        return os.path.isabs(str(workload.script)) or b"REPROGRID_OUTPUTS" in code_in(files)

    def timed_phase(self, row: Row) -> str:
        """The one that its users wait for."""
        return "run"

    def shared_imports(self, cell: Cell) -> tuple[Import, ...] | None:
        """What must be imported before an attempt is forked, besides by a probe. None if none may be."""
        return None

    def first_imports(self, folder: Path, what: Subject | Workload) -> tuple[Import, ...]:
        """All that may be."""
        return ()

    def notebook_folder(self, cell: Cell, prepared: Callable[[], Workload]) -> Path | None:
        """Where to look whether it needs IPython."""
        return None

    # Finding and shrinking a failure

    def harder(self, row: Row, workload: Workload, passed: Sequence[Record]) -> Iterator[tuple[str, Row]]:
        """What to try if the first run passes, and its words. `passed` may grow meanwhile."""
        return ((f"{runs} runs", row) for runs in range(2, MORE_RUNS + 2))

    def failure_of(self, attempt: AttemptRecord, workload: Workload | None = None) -> Failure | None:
        """What a scenario would know the attempt's failure by. None if it left nothing for that."""
        return signatures.failure_of(attempt)

    def never_ends(self, workload: Workload, stopped: Observation | None) -> bool:
        """Whether a run ended or was stopped in a loop that has no way out. With none, whether it has one."""
        return False

    def as_scripts(
        self, workload: Workload, test: str, collected: Sequence[str]
    ) -> Iterator[tuple[Workload, Any]]:
        """Plain scripts that may do what one of its tests does, each with the model for its editor."""
        return iter(())

    def editor(self, workload: Workload) -> "Editor[Any] | None":
        """Without one, a reduction leaves it as it is."""
        return None

    # Sending it

    def copy(self, workload: Workload, folder: Path) -> dict[str, str]:
        """Put the files into a bundle, and return their names there by their keys in a scenario.

        A program may read anything beside it, so its whole folder is copied. See bundle/unread.py.
        """
        copy_folder(workload, folder)
        files = {}
        for key, name in {"script": str(workload.script), **workload.files}.items():
            path = workload.folder / name
            if path.is_relative_to(workload.folder):
                files[key] = f"files/{path.relative_to(workload.folder)}"
                continue
            files[key] = f"files/{path.name}"
            # Its neighbours may be modules that it imports.
            for source in {path, *(path.parent.glob("*.py") if key == "script" else ())}:
                shutil.copyfile(source, folder / "files" / source.name)
        return files

    def minimal(self, folder: Path, files: Mapping[str, str], row: Row) -> list[tuple[str, bool]]:
        """Texts for a bundle's minimal.py, the plainest first, and whether each needs no other file.

        With none, the bundle writes it from the SDK's snippet or probe.
        """
        command = [*self.interpreter, files["script"].removeprefix("files/")]
        return [(f"import os\n\nos.chdir('files')\nos.execvp({command[0]!r}, {command!r})\n", False)]


def copy_folder(workload: Workload, bundle: Path) -> None:
    copy_files(workload.folder, bundle / "files")
    for name in SCENARIO_FILES:
        (bundle / "files" / name).unlink(missing_ok=True)


def laid_beside(bundle: Path, script: Path) -> bool:
    """Copy a script's files to the top of its bundle, if they fit there. `script` begins with files/."""
    others = [each for each in content_files(bundle / "files") if "files" / each != script]
    is_taken = any(
        each in _IN_A_BUNDLE or each.startswith("requirements") or (bundle / each).exists()
        for each in {each.parts[0] for each in others}
    )
    is_large = sum((bundle / "files" / each).stat().st_size for each in others) > _MOST_COPIED
    if is_taken or is_large or (others and len(script.parts) > 2):
        return False
    for each in others:
        (bundle / each).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(bundle / "files" / each, bundle / each)
    return True
