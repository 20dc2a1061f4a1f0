"""Lift the code that fails out of the method or callback that it stands in, whatever calls that.

Inlining cannot follow a call that the SDK makes, as of a hook or of a nested module's `forward`. But the
trace has what such a function was given, so it can run at the top of the script without its callers.
"""

import ast
from collections.abc import Iterator
from functools import partial
from typing import Any

from reprogrid.formats.script import flow, literals, scopes
from reprogrid.formats.script.inlining import scope_of, statement_of
from reprogrid.formats.script.recorded import is_writable
from reprogrid.formats.script.source import Edit, ScriptSource
from reprogrid.formats.script.syntax import (
    FUNCTIONS,
    Change,
    N,
    assign,
    assigned_name,
    blocks,
    changed,
    cloned,
    dotted,
    edited,
    note,
    noted,
    number,
    parents,
    statements,
    to,
    walk,
)

_DEEPEST = 12  # objects that are made from one another


def failing_frames(source: ScriptSource) -> Iterator[Edit]:
    """The innermost first: its failing statement alone, then its whole body."""
    failing = [each for each in statements(source.tree) if note(each).on_path and not any(blocks(each))]
    above = parents(source.tree)
    around = any(_contexts(source.tree))
    for statement in sorted(failing, key=lambda each: -note(each).clock):
        if isinstance(scope_of(statement, above), FUNCTIONS):
            for is_whole, in_context in [(False, False), (True, around)]:
                key = ("lift", number(statement), is_whole, source.weight[3])
                yield Edit(key, partial(_lifted, number(statement), is_whole, in_context))


def _contexts(tree: ast.Module) -> Iterator[ast.withitem]:
    """Settings such as `torch.no_grad()` that held when it failed."""
    imported = scopes.imports(tree)
    for each in statements(tree):
        if isinstance(each, ast.With) and note(each).on_path:
            yield from (e for e in each.items if not e.optional_vars and scopes.reads(e) <= imported.keys())


def _lifted(which: int, is_whole: bool, in_context: bool, source: ScriptSource) -> ScriptSource | None:
    tree, lifter = source.tree, _Lifter(source.tree)
    failing = next((each for each in statements(tree) if number(each) == which), None)
    function = scope_of(failing, lifter.above) if failing else None
    if not (failing and isinstance(function, FUNCTIONS)):
        return None
    body = lifter.whole(function) if is_whole else [each for each in [lifter.closed(failing)] if each]
    if not body:
        return None
    block = ast.Module([*lifter.made, *(cloned(each) for each in body)], [])
    block = edited(block, {number(each): _at_the_top for each in statements(block, deep=False)})
    if in_context:
        items = [cloned(each) for each in _contexts(tree)]
        block = ast.Module([noted(ast.With(items, block.body, lineno=0), on_path=True)], [])
    end = next((at for at, each in enumerate(tree.body) if note(each).on_path), len(tree.body))
    inner = [each for each in statements(tree) if isinstance(each, ast.Import | ast.ImportFrom)]
    start = [
        *tree.body[:end],
        *(cloned(each) for each in inner if each not in walk(ast.Module(tree.body[:end], []))),
    ]
    whole = ast.Module([*start, *block.body], [])
    kept = flow.slice_of(whole, set(statements(block, deep=False)), has_effects=False)
    gone: dict[int, Change] = {
        number(each): to(None) for each in statements(whole, deep=False) if each not in kept
    }
    return source.with_tree(edited(whole, gone))


def _at_the_top(statement: ast.stmt) -> ast.stmt | None:
    if isinstance(statement, ast.Return) and statement.value:
        return changed(ast.Expr(statement.value), note=note(statement))
    return None if isinstance(statement, ast.Return | ast.Global | ast.Nonlocal) else statement


class _Lifter:
    """Gives code that needs none of the variables of the function that it came from."""

    def __init__(self, tree: ast.Module) -> None:
        self.tree, self.above = tree, parents(tree)
        self.words = {each.value for each in walk(tree) if isinstance(each, ast.Constant)}
        self.imported = scopes.imports(tree)
        self.taken = scopes.binds(tree) | {each.id for each in walk(tree) if isinstance(each, ast.Name)}
        self.made: list[ast.stmt] = []  # the variables that it needs instead, in order
        self._names: dict[tuple[ast.AST, str], str | None] = {}
        self._depth = 0

    def whole(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.stmt] | None:
        """Up to the statement that fails. Any other that cannot do without the function is left out."""
        end = max(at for at, each in enumerate(function.body) if note(each).on_path)
        block = ast.Module(function.body[: end + 1], [])
        own = scopes.local_names(function) - {*scopes.parameters(function.args)}
        first: dict[str, ast.AST] = {}
        for use in sorted(scopes.uses(block), key=lambda each: note(each.node).clock):
            if use.name in scopes.binds(block) - own and use.how == "read" and note(use.node).runs:
                first.setdefault(use.name, use.node)
        for key, place in first.items():  # a parameter that it assigns to keeps its name
            if value := self._recorded(place):
                self.made.append(assign(key, value))
                own.add(key)
        changes: dict[int, Change] = {}
        for use in scopes.uses(block):
            if use.how == "read" and use.name not in own and not self._replace(use.node, changes):
                if note(statement := statement_of(use.node, self.above)).on_path:
                    return None
                changes[number(statement)] = to(None)
        return list(edited(block, changes).body)

    def closed(self, node: N) -> N | None:
        changes: dict[int, Change] = {}
        places = [each.node for each in scopes.uses(node) if each.how == "read"]
        return edited(node, changes) if all(self._replace(each, changes) for each in places) else None

    def _replace(self, place: ast.AST, changes: dict[int, Change]) -> bool:
        """The name gives way to a variable, or else an expression around it does, such as `self.width`."""
        if not isinstance(place, ast.Name) or place.id in self.imported:
            return True
        home, node = self._home(place), place
        while isinstance(node, ast.expr):
            if variable := self._variable(node, home):
                changes[number(node)] = to(ast.Name(variable, getattr(node, "ctx", ast.Load())))
                return True
            node = self.above[node]  # type: ignore[assignment]
            if home is self.tree and not isinstance(node, ast.Attribute):
                break
        return home is self.tree

    def _home(self, place: ast.Name) -> ast.AST:
        scope = scope_of(place, self.above)
        while scope is not self.tree and not (
            isinstance(scope, FUNCTIONS) and place.id in scopes.local_names(scope)
        ):
            scope = scope_of(scope, self.above)
        return scope

    def _variable(self, node: ast.expr, home: ast.AST) -> str | None:
        """With the value that was seen there; for an object, with the code that made it."""
        key = (home, dotted(node) or str(number(node)))
        if key in self._names or self._depth > _DEEPEST:
            return self._names.get(key)
        if value := self._recorded(node):
            return self._keep(key, node, value)
        if home is self.tree:
            return None
        self._depth += 1
        origin = self._origin(node, home)
        made = self.closed(origin) if origin else None
        self._depth -= 1
        return self._keep(key, node, cloned(made)) if made else None

    def _keep(self, key: tuple[ast.AST, str], node: ast.expr, made: Any) -> str:
        wanted = dotted(node).rpartition(".")[2].strip("_") or "value"
        is_own = isinstance(node, ast.Name) and isinstance(key[0], FUNCTIONS)
        is_free = is_own and wanted not in scopes.binds(self.tree) and wanted not in self._names.values()
        variable = self._names[key] = wanted if is_free else scopes.fresh(wanted, self.taken)
        self.taken.add(variable)
        self.made.append(
            changed(made, name=variable) if isinstance(made, FUNCTIONS) else assign(variable, made)
        )
        return variable

    def _recorded(self, node: ast.AST) -> ast.expr | None:
        """Not from an earlier run of its statement, as the value of the call that fails would be."""
        seen = note(node)
        if not seen.runs or seen.clock < note(statement_of(node, self.above)).clock:
            return None
        return (
            literals.as_node(seen.value)
            if seen.value is None or is_writable(seen.value, self.words)
            else None
        )

    def _origin(self, node: ast.expr, home: ast.AST) -> ast.AST | None:
        """The value last assigned to a variable, or to an attribute of that name. Or a method, unbound."""
        if isinstance(node, ast.Name):
            now = note(statement_of(node, self.above)).clock
            found = [
                e for e in statements(home, deep=False) if assigned_name(e) == node.id and note(e).clock < now
            ]
        elif isinstance(node, ast.Attribute) and dotted(node):
            stores = [
                each for each in statements(self.tree) if isinstance(each, ast.Assign) and note(each).runs
            ]
            found = [each for each in stores if dotted(each.targets[0]).endswith(f".{node.attr}")]
            owner = self.above[home]
            found = [each for each in found if each in walk(owner)] or found
            for each in owner.body if isinstance(owner, ast.ClassDef) and not found else ():
                if isinstance(each, ast.FunctionDef) and each.name == node.attr and not each.decorator_list:
                    return changed(each, args=changed(each.args, args=each.args.args[1:]))
        else:
            return None
        return getattr(max(reversed(found), key=lambda each: note(each).clock, default=None), "value", None)
