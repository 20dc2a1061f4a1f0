"""A Python script as something to reduce."""

import ast
import os
import sys
import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from reprogrid.formats.editor import ChangedAnswer, Editor, Guided
from reprogrid.formats.notebook import SHELL
from reprogrid.formats.script import asserting, check, identity, literals, outside, scopes
from reprogrid.formats.script.search import search
from reprogrid.formats.script.source import ScriptSource
from reprogrid.formats.script.syntax import dotted, own_parts, statements
from reprogrid.formats.script.tracing import instrumented, read_trace
from reprogrid.formats.workload import Workload
from reprogrid.support import cache
from reprogrid.support.folders import SCENARIO_FILES, content_files
from reprogrid.support.formatting import formatted
from reprogrid.support.text import count
from reprogrid.verdict.arrays import Arrays
from reprogrid.verdict.identity import FailureId
from reprogrid.verdict.observation import Observation

_LARGEST = 300_000  # bytes of code
_PLAIN = {"numpy", *sys.stdlib_module_names}
_NOT_OPERATIONS = (
    "testing",
    "allclose",
    "config",
    "seed",
    "ones",
    "zeros",
    "full",
    "tensor",
    "array",
    "arange",
)


class ScriptEditor(Editor[ScriptSource]):
    unit = "statement"
    passes = (Guided(search),)

    def parse(self, workload: Workload) -> ScriptSource | None:
        """None for a script that lies elsewhere, or has syntax that is newer than this Python."""
        path = Path(str(workload.script))
        others = [
            each
            for each in content_files(workload.folder)
            if each != path and str(each) not in SCENARIO_FILES
        ]
        is_ours = (
            path.name == "compare_saved.py"
        )  # it runs the script, and holds it to another release's arrays
        if is_ours or path.is_absolute() or ".." in path.parts or not (tree := _tree(workload.folder / path)):
            return None
        # A notebook's shell keeps its commands harmless, so it is kept whole or not at all.
        own = [each for each in others if each.suffix == ".py" and each.name != SHELL.name]
        trees = {str(each): _tree(workload.folder / each) for each in own}
        modules = {name: each for name, each in trees.items() if each}
        text = (workload.folder / path).read_bytes()
        return ScriptSource(tree, str(path), tuple(map(str, others)), modules, verbatim=text)

    def size(self, model: ScriptSource) -> int:
        return model.statements + sum(1 for tree in model.modules.values() for _ in statements(tree))

    def describe(self, model: ScriptSource) -> str:
        data = len(model.files) - len(model.modules) + len(model.written[1])
        return count(self.size(model), self.unit) + (f" and {count(data, 'file')}" if data else "")

    def listing(self, model: ScriptSource) -> str:
        return ""

    def key(self, model: ScriptSource) -> Hashable:
        return model.path, model.files, model.verbatim or model.text

    def operations(self, model: ScriptSource) -> list[str]:
        imported, found = scopes.imports(model.tree), []
        for node in [each for statement in statements(model.tree) for each in [*own_parts(statement)][::-1]]:
            start, dot, rest = dotted(node.func if isinstance(node, ast.Call) else node).partition(".")
            is_applied = isinstance(node, ast.Call) or node in _decorators(model.tree)
            if is_applied and start in imported and not any(word in rest for word in _NOT_OPERATIONS):
                found.append(imported[start] + dot + rest)
        libraries = [each for each in found if each.partition(".")[0] not in _PLAIN]
        return list(dict.fromkeys(libraries))

    def write(self, model: ScriptSource, original: Workload, folder: Path) -> Workload:
        """An attempt works on a copy, so links to the user's files are safe here."""
        for name in (*model.files, model.path):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name in {*model.files} - {model.path}:
            (folder / name).symlink_to(os.path.abspath(original.folder / name))
        for tensor in model.written[1].values():
            name, content = literals.file_of(tensor)
            (folder / name).write_bytes(content)
        (folder / model.path).write_bytes(model.text.encode() if model.verbatim is None else model.verbatim)
        return structs.replace(original, key=cache.digest(str(folder)), folder=folder, script=model.path)

    def finished(self, model: ScriptSource) -> ScriptSource:
        return replace(model, verbatim=model.verbatim or formatted(model.text).encode())

    def knows_its_failure(self, model: ScriptSource) -> bool:
        return model.anchor is not None

    def imports(self, model: ScriptSource, later: Sequence[str]) -> list[str]:
        found = []
        for each in model.tree.body:
            if isinstance(each, ast.Import):
                found += [alias.name for alias in each.names]
            elif isinstance(each, ast.ImportFrom) and not each.level:
                found.append(str(each.module))
            elif not isinstance(getattr(each, "value", None), ast.Constant) or not isinstance(each, ast.Expr):
                break  # it may set something up for the imports that follow
        own = {Path(each).parts[-1].removesuffix(".py") for each in model.files} | {
            part for each in model.files for part in Path(each).parts[:-1]
        }
        found = [each for each in found if each.partition(".")[0] not in own]
        tops = {each.partition(".")[0] for each in found} if "compile" in model.text else ()
        return found + [each for each in later if each.partition(".")[0] in tops]

    def identity(self, model: ScriptSource, found: FailureId, seen: Observation) -> FailureId:
        return identity.identity(model, found, seen)

    def kept_inside(
        self, model: ScriptSource, refused: Observation, *, may_drop: bool
    ) -> Iterable[ScriptSource]:
        return outside.kept_inside(model, refused, may_drop=may_drop)

    def asserting(self, model: ScriptSource, changed: ChangedAnswer[ScriptSource]) -> Iterable[ScriptSource]:
        return asserting.asserting(model, changed)

    def tensors(self, model: ScriptSource) -> Sequence[Arrays] | None:
        return None if model.check and not model.expected else ()

    def expected(self, model: ScriptSource) -> None:
        return None

    def write_for_recording(
        self, model: ScriptSource, original: Workload, folder: Path, *, by_reference: bool = False
    ) -> Workload:
        return self.write(instrumented(model, in_functions=False, shows=True).source, original, folder)

    def with_tensors(self, model: ScriptSource, tensors: Sequence[Arrays]) -> ScriptSource:
        script = instrumented(model, in_functions=False, shows=True)
        trace = read_trace(script, Observation(), tensors[0]) if tensors else None
        value = trace.last(model.anchor.value) if trace and isinstance(model.anchor, ast.Assign) else None
        return check.with_expected(model, value) or model


def _decorators(tree: ast.Module) -> list[ast.expr]:
    return [part for each in statements(tree) for part in getattr(each, "decorator_list", ())]


def _tree(file: Path) -> ast.Module | None:
    if file.suffix != ".py" or file.stat().st_size > _LARGEST:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.unparse(tree := ast.parse(file.read_bytes()))
        return tree
    except (SyntaxError, ValueError, RecursionError):
        return None
