"""A Python script or a notebook."""

import ast
import os
import shutil
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reprogrid.formats.notebook import SHELL, as_script, is_notebook, script_for, shell_beside
from reprogrid.formats.workload import Workload
from reprogrid.runners.fork_server import Import
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row, Subject
from reprogrid.support import cache
from reprogrid.support.encoding import decode
from reprogrid.support.folders import content_files, copy_files
from reprogrid.verdict.observation import Observation
from reprogrid.workloads.kind import WorkloadKind, laid_beside

if TYPE_CHECKING:
    from reprogrid.formats.editor import Editor

# Modules of the standard library that bring in no shared library whose order of loading could matter.
_INERT = frozenset(
    {"__future__", "abc", "argparse", "collections", "contextlib", "copy", "csv", "dataclasses", "datetime"}
    | {"enum", "functools", "gc", "glob", "io", "itertools", "json", "logging", "math", "operator", "os"}
    | {"pathlib", "pickle", "platform", "pprint", "random", "re", "string", "struct", "subprocess", "sys"}
    | {"tempfile", "textwrap", "threading", "time", "traceback", "types", "typing", "unittest", "warnings"}
)


class Script(WorkloadKind):
    noun = "script"
    suffixes = (".py", ".ipynb")

    def runs(self, what: Subject | Workload) -> bool:
        """In a scenario, it can have any suffix."""
        return bool(what.script)

    def prepare(self, subject: Subject, origin: Path, found: Workload) -> Workload:
        workload = super().prepare(subject, origin, found)
        if is_notebook(script := Path(str(workload.script))):
            return _converted(script, found.folder, found.files, found.key)
        return workload

    def shared_imports(self, cell: Cell) -> tuple[Import, ...] | None:
        """Up to the SDK. None if it does anything else first, such as setting a variable."""
        imports = self.first_imports(cell.folder, cell.row)
        sdk = ((cell.sdk.recipe.module or "").partition(".")[0], ())
        return imports[: imports.index(sdk) + 1] if sdk in imports else None

    def first_imports(self, folder: Path, what: Subject | Workload) -> tuple[Import, ...]:
        try:
            state = (script := folder / str(what.script)).stat()
            return _read_imports(script, state.st_size, state.st_mtime_ns)
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
            return ()

    def notebook_folder(self, cell: Cell, prepared: Callable[[], Workload]) -> Path:
        return prepared().folder if is_notebook(str(cell.row.script)) else cell.folder

    def never_ends(self, workload: Workload, stopped: Observation | None) -> bool:
        from reprogrid.formats.script.path import is_endless

        model = self.editor(workload).parse(workload)
        return model is not None and is_endless(model, stopped)

    def editor(self, workload: Workload) -> "Editor[Any]":
        from reprogrid.formats.script.editor import ScriptEditor

        return ScriptEditor()

    def minimal(self, folder: Path, files: Mapping[str, str], row: Row) -> list[tuple[str, bool]]:
        """The last runs the script where it lies. The first is the script, if its files can lie beside it."""
        path = Path(files["script"])
        place = repr(str(path.relative_to("files")))
        start = "import os\nimport runpy\nimport sys\n\nos.chdir('files')\n"
        start += f"sys.argv, sys.path[0] = [{place}], os.path.dirname(os.path.abspath({place}))\n"
        indirect = start + f"runpy.run_path({place}, run_name='__main__')\n", False
        if path.suffix != ".py" or not laid_beside(folder, path):
            return [indirect]
        is_alone = len(content_files(folder / "files")) == 1
        return [(decode((folder / path).read_bytes(), path.name), is_alone), indirect]


def _converted(notebook: Path, folder: Path, files: dict[str, str], digest: str) -> Workload:
    """A copy of the folder, with a script in the notebook's place."""
    code = as_script(folder / notebook)
    script = script_for(Path(notebook.name) if notebook.is_absolute() else notebook)
    digest = cache.digest(digest, code, SHELL.read_bytes())

    def convert(copy: Path) -> None:
        copy_files(folder, copy)
        if notebook.is_absolute():  # its neighbours may be modules that it imports
            for module in notebook.parent.glob("*.py"):
                shutil.copyfile(module, copy / module.name)
        else:
            (copy / notebook).unlink(missing_ok=True)
        (copy / script).write_text(code, encoding="utf-8")
        if shell := shell_beside(copy / script, code):
            shutil.copyfile(SHELL, shell)

    copy = cache.files(f"notebook-{digest}", convert, [script])
    return Workload(key=digest, folder=copy, script=str(script), files=files)


@lru_cache(1024)
def _read_imports(script: Path, *_: int) -> tuple[Import, ...]:
    """In their order, up to the first other statement or module of the script's own."""
    tree = ast.parse(script.read_bytes())
    own = {name.partition(".")[0] for name in os.listdir(script.parent)}
    found: dict[Import, None] = {}
    for statement in tree.body[ast.get_docstring(tree) is not None :]:
        if isinstance(statement, ast.Import):
            named: list[Import] = [(alias.name, ()) for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
            named = [(statement.module, tuple(alias.name for alias in statement.names))]
        else:
            break
        for module, names in named:
            parts = module.split(".")
            if parts[0] in own:
                return tuple(found)
            if parts[0] not in _INERT:
                found |= {(".".join(parts[: end + 1]), ()): None for end in range(len(parts))}
                found[module, names] = None
    return tuple(found)
