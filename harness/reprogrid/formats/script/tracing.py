"""A copy of a script that reports to probes/tracer.py, and the notes that its report gives."""

import ast
import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reprogrid.formats.script import scopes
from reprogrid.formats.script.source import ScriptSource, failing_statements
from reprogrid.formats.script.syntax import (
    COMPREHENSIONS,
    DEFINITIONS,
    FUNCTIONS,
    UNKNOWN,
    Change,
    Note,
    blocks,
    call,
    changed,
    dotted,
    edited,
    note,
    number,
    root_of,
    statements,
    walk,
)
from reprogrid.formats.script.values import agree, decoded
from reprogrid.verdict.arrays import Array, Arrays
from reprogrid.verdict.observation import Observation

_RUNS, _CLOCK, _TURN, _SECONDS, _RECORDED = range(5)
_TRACER = "_tracer"
HISTORY = 200  # values of one expression
_WATCHED = (
    *(ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.BinOp, ast.UnaryOp),
    *(ast.Compare, ast.BoolOp, ast.IfExp, ast.ListComp, ast.DictComp),
)
_NOT_CODE = (
    "annotation",
    "returns",
    "decorator_list",
    "pattern",
    "format_spec",
    "bases",
    "targets",
    "target",
)


@dataclass(frozen=True)
class Instrumented:
    source: ScriptSource
    nodes: dict[int, int]  # the row of each node in the trace, by its number


@dataclass(frozen=True)
class Trace:
    nodes: dict[int, int]
    counts: Array
    values: dict[
        int, list[tuple[int, int, Any]]
    ]  # of each row, without repeats: the run, the clock, the value
    stack: list[int]  # the numbers of the statements that were running at the end, outermost first

    def _row(self, node: ast.AST) -> Array:
        return self.counts[self.nodes.get(number(node), -1)]  # type: ignore[no-any-return]

    def seconds(self, node: ast.AST) -> float:
        return float(self._row(node)[_SECONDS])

    def runs(self, node: ast.AST) -> int:
        return int(self._row(node)[_RUNS])

    def last(self, node: ast.AST) -> Any:
        seen = self.history(node)
        return seen[-1][2] if seen and self.recorded(node) == self.runs(node) else UNKNOWN

    def history(self, node: ast.AST) -> list[tuple[int, int, Any]]:
        """Its first values, and its last."""
        return self.values.get(self.nodes.get(number(node), -1), [])

    def recorded(self, node: ast.AST) -> int:
        """In how many of its runs."""
        return int(self._row(node)[_RECORDED])

    @property
    def being_read(self) -> int | None:
        """The number of the expression whose value the tracer was waiting for when the script died."""
        return next((each for each, row in self.nodes.items() if row == self.counts[0, _TURN]), None)


def instrumented(source: ScriptSource, *, in_functions: bool, shows: bool = False) -> Instrumented:
    """Without `in_functions`, it also suits compilers that read a function's source or its bytecode.

    `shows` adds all that could be printed: objects, long strings, and the fields of an f-string.
    """
    tree, imported = source.tree, scopes.imports(source.tree)
    rows: dict[int, int] = {}
    changes: dict[int, Change] = {}

    def report(function: str, node: ast.AST, *more: ast.expr) -> ast.Call:
        row = rows.setdefault(number(node), len(rows) + 1)
        return call(f"{_TRACER}.{function}", ast.Constant(row), *more)

    def watch(node: ast.AST, is_callee: bool = False) -> None:
        is_module = root_of(node) in imported and dotted(node)
        if isinstance(node, _WATCHED) and not is_module and not (is_callee and dotted(node)):
            if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
                return
            if not (is_callee and isinstance(node, ast.Attribute)):
                changes[number(node)] = lambda new: report("see", node, new)
        if isinstance(node, DEFINITIONS) or (isinstance(node, ast.Lambda) and not in_functions):
            return
        if isinstance(node, ast.JoinedStr) and not shows:
            return
        for name, child in ast.iter_fields(node):
            for part in child if isinstance(child, list) else [child]:
                if isinstance(part, ast.AST) and not isinstance(part, ast.stmt) and name not in _NOT_CODE:
                    watch(part, name == "func")

    def mark(statement: ast.stmt, function: str) -> Change:
        def marked(new: Any) -> list[ast.stmt]:
            if isinstance(new, ast.For | ast.While):
                new = changed(new, body=[ast.Expr(report("turn", statement)), *new.body])
            return [ast.Expr(report(function, statement)), new]

        return marked

    functions = [each for each in walk(tree) if isinstance(each, FUNCTIONS)] if in_functions else []
    for scope in [tree, *functions]:
        for statement in statements(scope, deep=False):
            if not _is_future(statement):
                changes[number(statement)] = mark(statement, "top" if scope is tree else "at")
                watch(statement)
    body = edited(tree, changes).body
    start = ast.parse(
        f"import reprogrid_probes.tracer as {_TRACER}; {_TRACER}.start({len(rows) + 2}, {shows})"
    ).body
    end = ast.Expr(call(f"{_TRACER}.top", ast.Constant(0)))
    body = [*filter(_is_future, body), *start, *(each for each in body if not _is_future(each)), end]
    return Instrumented(replace(source, tree=ast.Module(body, []), verbatim=None), rows)


def _is_future(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module == "__future__"


def read_trace(script: Instrumented, seen: Observation, outputs: Arrays) -> Trace | None:
    if "reprogrid-values" not in outputs:
        return None
    data, blobs, at = outputs["reprogrid-values"].tobytes(), {}, 0
    values: dict[int, list[Any]] = {}
    while at < len(data):
        end = data.index(b"\n", at)
        row, when, described, new = json.loads(data[at:end])
        at = end + 1
        for key, length in new:
            blobs[key], at = data[at : at + length], at + length
        values.setdefault(row, [])[HISTORY:] = [(*when, described)]
    source = script.source
    stack = failing_statements(source.written[0], source.text, seen.python_stack, seen.script or source.path)
    return Trace(
        script.nodes,
        np.reshape(outputs["reprogrid-counts"], (-1, 5)),
        {
            row: [(run, clock, decoded(each, blobs)) for run, clock, each in found]
            for row, found in values.items()
        },
        [number(each) for each in stack if number(each) in script.nodes],
    )


def annotated(source: ScriptSource, bad: Trace, good: Trace | None) -> ScriptSource:
    def with_note(node: ast.AST) -> Change:
        row, value, other = bad.nodes[number(node)], bad.last(node), UNKNOWN
        # The good release goes on where the bad one stops, so its last value may be of a later turn.
        if good and good.runs(node) == bad.runs(node):
            other = good.last(node)
        old = note(node)
        new = Note(
            runs=bad.runs(node),
            clock=int(bad.counts[row, _CLOCK]),
            turn=int(bad.counts[row, _TURN]) - 1,
            value=value,
            steady=len(bad.values.get(row, ())) == 1,
            good_value=other,
            differs=not agree(value, other) or _goes_otherwise(node, bad, good),
            on_path=old.on_path,
            is_anchor=old.is_anchor,
            needed=old.needed,
        )
        return lambda each: changed(each, note=new)

    nodes = [each for each in walk(source.tree) if number(each) in bad.nodes]
    return replace(source, tree=edited(source.tree, {number(each): with_note(each) for each in nodes}))


def _goes_otherwise(node: ast.AST, bad: Trace, good: Trace | None) -> bool:
    if not (good and isinstance(node, ast.If | ast.For | ast.While | ast.Try)):
        return False
    return good.runs(node) == bad.runs(node) and any(
        good.runs(block[0]) != bad.runs(block[0]) for block in blocks(node)
    )


def repeated_parts(statement: ast.stmt) -> set[ast.AST]:
    """The expressions in it that may run never, or more than once, when it runs once."""
    found: set[ast.AST] = set()
    for node in walk(statement):
        parts: list[ast.AST] = []
        if isinstance(node, COMPREHENSIONS):
            found |= set(walk(node)) - {node, *walk(node.generators[0].iter)}
        elif isinstance(node, ast.Lambda):
            parts = [node.body]
        elif isinstance(node, ast.IfExp):
            parts = [node.body, node.orelse]
        elif isinstance(node, ast.BoolOp):
            parts = [*node.values[1:]]
        elif isinstance(node, ast.While):
            parts = [node.test]
        elif isinstance(node, ast.Assert) and node.msg:
            parts = [node.msg]
        found.update(each for part in parts for each in walk(part))
    return found
