"""A script as the passes see it, and as it is written."""

import ast
import math
import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from reprogrid.formats.notebook import only_measured
from reprogrid.formats.script import literals, scopes
from reprogrid.formats.script.syntax import (
    DEFINITIONS,
    Change,
    assign,
    assigned_name,
    call,
    edited,
    expression,
    mapped,
    note,
    noted,
    remembered,
    statements,
    walk,
)
from reprogrid.formats.script.values import RecordedTensor
from reprogrid.verdict.site import python_lines

_FITS_IN_A_CALL = 40  # characters


@dataclass(frozen=True)
class MovedCheck:
    """Holds the value that the anchor assigns to what the good release gives for it."""

    message: str
    relative: float
    absolute: float
    is_finite: bool  # what the good release gave at first
    raises: str | None = "AssertionError"  # as the script's own check did. None if that exited instead
    exit_status: int = 1
    plain: type | None = None  # of the value, unless that is a tensor


@dataclass(frozen=True, eq=False)
class ScriptSource:
    tree: ast.Module
    path: str  # relative to the working folder
    files: tuple[str, ...] = ()  # the others that it runs with
    modules: Mapping[str, ast.Module] = field(default_factory=dict)  # among those, by their paths
    check: MovedCheck | None = None
    # By the check, and a plain value as its code. None until the good release has run this very script.
    expected: RecordedTensor | str | None = None
    verbatim: bytes | None = None  # the text, where that is not made from the tree

    def with_tree(self, tree: ast.Module) -> "ScriptSource":
        return self if tree is self.tree else replace(self, tree=tree, expected=None, verbatim=None)

    def edited(self, changes: Mapping[int, Change]) -> "ScriptSource":
        return self.with_tree(edited(self.tree, changes))

    @cached_property
    def anchor(self) -> ast.stmt | None:
        return next((each for each in statements(self.tree) if note(each).is_anchor), None)

    @cached_property
    def written(self) -> tuple[ast.Module, dict[str, RecordedTensor]]:
        """With code for each recorded value; and the tensors that it loads, by their digests."""
        return _written(self)

    @cached_property
    def text(self) -> str:
        return ast.unparse(self.written[0]) + "\n"

    @cached_property
    def statements(self) -> int:
        return sum(1 for _ in statements(self.written[0]))

    @cached_property
    def weight(self) -> tuple[float, ...]:
        """Every edit lowers this, so a reduction ends. A definition outweighs all that inlining it adds."""
        nodes = walk(self.tree)
        constants = [each.value for each in nodes if isinstance(each, ast.Constant)]
        return (
            len(self.files) + sum(map(_magics_around, nodes)),
            sum(isinstance(each, ast.ClassDef) for each in nodes),
            sum(isinstance(each, DEFINITIONS) for each in nodes),
            sum(isinstance(each, ast.For | ast.While) for each in nodes),
            sum(isinstance(each, ast.stmt) and not isinstance(each, ast.Pass) for each in nodes),
            sum(not isinstance(each, ast.Constant) for each in nodes),
            len(nodes),
            sum(map(_cost, constants)),
        )


@dataclass(frozen=True)
class Edit:
    """One step of a pass. It also applies to later versions of the script, for as long as it makes sense."""

    key: Hashable  # equal for edits that are not worth trying twice
    apply: Callable[[ScriptSource], ScriptSource | None]


def edit(key: Hashable, changes: Mapping[int, Change]) -> Edit:
    return Edit(key, lambda source: source.edited(changes))


def _magics_around(node: ast.AST) -> int:
    inside = only_measured(node)
    return bool(inside) + sum(_magics_around(part) for each in inside for part in ast.walk(each))


def _cost(value: Any) -> float:
    if isinstance(value, RecordedTensor):
        data = value.data
        plainness = (not np.all(data == 1)) + (not value.is_uniform) * (1 + 2 * (not value.counts_up))
        digits = len(str(data.ravel()[: literals.LONGEST].tolist())) / 1e4
        return 10 * plainness + math.log2(data.size) + data.ndim + value.grad + digits
    return math.log2(1 + abs(value)) if isinstance(value, int) else 0


def _written(source: ScriptSource) -> tuple[ast.Module, dict[str, RecordedTensor]]:
    tree, loaded, added = source.tree, {}, []
    modules = {module: alias for alias, module in scopes.imports(ast.Module(_leading(tree), [])).items()}
    taken = {each.id for each in walk(tree) if isinstance(each, ast.Name)} | scopes.binds(tree)

    def known_as(module: str) -> str:
        if module not in modules:
            top, _, rest = module.partition(".")
            if rest:
                return f"{known_as(top)}.{rest}"
            wanted = {"numpy": "np", "tensorflow": "tf"}.get(module, module)
            is_free = wanted not in taken or scopes.imports(tree).get(wanted) == module
            modules[module] = alias = wanted if is_free else scopes.fresh(wanted, taken)
            added.append(ast.Import([ast.alias(module, None if alias == module else alias)]))
        return modules[module]

    def code(value: Any) -> str:
        if isinstance(value, RecordedTensor) and literals.needs_file(value):
            loaded[value.digest] = value
        return literals.code(value, known_as)

    def spelt(node: Any) -> Any:
        return expression(code(node.value)) if literals.is_recorded(node) else node

    body = [mapped(each, spelt, _is_plain) for each in tree.body]
    if source.check and source.expected and source.anchor:
        got, check, expected = assigned_name(source.anchor), source.check, source.expected
        want = expected if isinstance(expected, str) else code(expected)
        if len(want) > _FITS_IN_A_CALL:
            body.append(assign(variable := scopes.fresh("expected", taken), expression(want)))
            want = variable
        if isinstance(expected, RecordedTensor):
            library = known_as("torch" if expected.library == "torch" else "numpy")
            keywords = f"rtol={check.relative:g}, atol={check.absolute:g}"
            keywords += ", equal_nan=True" * (not check.is_finite)
            test = expression(f"{library}.allclose({got}, {want}, {keywords})")
        elif check.plain in (float, complex):
            test = expression(f"abs({got} - {want}) <= {check.absolute:g}")
        else:
            test = expression(f"{got} == {want}")
        parts = [ast.Constant(f"{check.message}: got "), ast.FormattedValue(expression(got), -1)]
        body.append(noted(_failing_unless(test, ast.JoinedStr(parts), check), is_anchor=True))
    start = len(_leading(tree))
    written = ast.Module([*body[:start], *added, *body[start:]], [])
    return written, loaded


def _failing_unless(test: ast.expr, message: ast.expr, check: MovedCheck) -> ast.stmt:
    if check.raises == "AssertionError":
        return ast.Assert(test, message)
    body: list[ast.stmt] = [ast.Raise(call(check.raises or "SystemExit", message))]
    if check.exit_status != 1:
        body = [
            ast.Expr(call("print", message)),
            ast.Raise(call("SystemExit", ast.Constant(check.exit_status))),
        ]
    return ast.If(ast.UnaryOp(ast.Not(), test), body, [])


@remembered
def _is_plain(statement: ast.AST) -> bool:
    return not any(map(literals.is_recorded, walk(statement)))


def _leading(tree: ast.Module) -> list[ast.stmt]:
    """All up to the last import that nothing but settings precedes."""
    end = 0
    for place, statement in enumerate(tree.body):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            end = place + 1
        elif not _is_plain(statement):
            break
    return tree.body[:end]


def failing_statements(tree: ast.Module, text: str | bytes, stack: str, script: str) -> list[ast.stmt]:
    """Those of `tree`, which was written as `text`, that a stack of the script has. Outermost first."""
    frame = re.compile(rf' *File "{re.escape(script)}", line (\d+)')
    lines = [int(each[1]) for each in map(frame.match, python_lines(stack, script)) if each]
    pairs = list(zip(statements(tree), statements(ast.parse(text)), strict=False))
    found = []
    for line in reversed(lines):
        found += [ours for ours, its in pairs if its.lineno <= line <= (its.end_lineno or 0)][-1:]
    return found
