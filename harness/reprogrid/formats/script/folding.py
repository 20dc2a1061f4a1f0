"""Say the same in fewer statements, as long as they stay easy to read."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from reprogrid.formats.script import literals, scopes
from reprogrid.formats.script.inlining import bound_arguments
from reprogrid.formats.script.source import Edit, ScriptSource, edit
from reprogrid.formats.script.syntax import (
    FUNCTIONS,
    Change,
    assign,
    assigned_name,
    blocks,
    dotted,
    expression,
    note,
    number,
    own_parts,
    size,
    statements,
    to,
    walk,
)
from reprogrid.formats.script.tracing import repeated_parts

_WIDEST = 130  # characters in a statement, which the formatter spreads over lines
_WIDEST_WITH_LAMBDA = 200  # which saves two statements
_MOST_QUALIFIED = 4  # uses of a name that is then spelt out


def variables(source: ScriptSource) -> Iterator[Edit]:
    for scope in [source.tree, *(each for each in statements(source.tree) if isinstance(each, FUNCTIONS))]:
        for each in statements(scope, deep=False):
            if isinstance(each, ast.Assign | ast.FunctionDef) and not note(each).is_anchor:
                yield Edit(("fold", number(each), size(each)), partial(_folded, number(scope), number(each)))


def _folded(home: int, which: int, source: ScriptSource) -> ScriptSource | None:
    scope: Any = next((e for e in [source.tree, *statements(source.tree)] if number(e) == home), None)
    nodes = [scope, *statements(scope, deep=False)] if scope else []
    found = ((b, at) for node in nodes for b in blocks(node) for at, e in enumerate(b) if number(e) == which)
    block, place = next(found, ([], 0))
    if not (block and (values := _values(block[place]))):
        return None
    used = [each for each in scopes.uses_in(scope.body) if each.name in values]
    if any(each.how == "declare" for each in used):
        return None
    whole = getattr(block[place], "value", None)
    if whole and len(values) > 1 and not (_is_trivial(whole) or isinstance(whole, ast.Tuple)):
        read = sorted({each.name for each in used if each.how == "read"})
        return source.edited({which: to(assign(read[0], values[read[0]]))}) if len(read) == 1 else None
    is_constant = isinstance(whole, ast.Constant) and _is_trivial(whole) and scope is source.tree
    if is_constant and block is scope.body and sum(each.how == "bind" for each in used) == 1:
        # Functions that stand before it read it too.
        return source.with_tree(scopes.substituted(source.tree, values)).edited({which: to(None)})
    changes, touched = {which: to(None)}, list[ast.stmt]()
    for variable, value in values.items():
        own = [each for each in used if each.name == variable]
        if (readers := _readers(variable, value, block[place + 1 :], own, block is scope.body)) is None:
            return None
        for reader in readers:
            changes[number(reader)] = partial(_put, variable, value, changes.get(number(reader)))
        touched += [] if _is_trivial(value) else readers
    folded = source.edited(changes)
    numbers = set(map(number, touched))
    widths = [_width(each, source) for each in statements(folded.tree) if number(each) in numbers]
    return folded if max(widths, default=0) <= (_WIDEST if whole else _WIDEST_WITH_LAMBDA) else None


def _put(variable: str, value: ast.expr, earlier: Change | None, statement: ast.stmt) -> ast.stmt:
    return scopes.substituted(earlier(statement) if earlier else statement, {variable: value})


def _values(statement: ast.stmt) -> dict[str, ast.expr]:
    """An expression for each name that it binds."""
    if isinstance(statement, ast.FunctionDef):
        last = statement.body[0]
        if not (isinstance(last, ast.Return) and last.value) or statement.name in scopes.reads(statement):
            return {}
        if any(getattr(each, "annotation", None) for each in walk(statement.args)):
            return {}
        value: ast.expr = ast.Lambda(statement.args, last.value)
        for decorator in reversed(statement.decorator_list):
            value = ast.Call(decorator, [value], [])
        return {statement.name: value}
    if not isinstance(statement, ast.Assign) or len(statement.targets) > 1:
        return {}
    if variable := assigned_name(statement):
        return {variable: statement.value}
    target, value = statement.targets[0], statement.value
    if not (isinstance(target, ast.Tuple) and all(isinstance(each, ast.Name) for each in target.elts)):
        return {}
    names = [dotted(each) for each in target.elts]
    if {*names} & scopes.reads(value):
        return {}
    if isinstance(value, ast.Tuple) and len(value.elts) == len(names):
        return dict(zip(names, value.elts, strict=True))
    value = ast.ListComp(value.elt, value.generators) if isinstance(value, ast.GeneratorExp) else value
    return {each: ast.Subscript(value, ast.Constant(place), ast.Load()) for place, each in enumerate(names)}


def _readers(
    variable: str, value: ast.expr, later: list[ast.stmt], used: list[scopes.Use], is_last_block: bool
) -> list[ast.stmt] | None:
    """The statements that read this very value, if it would mean the same in each of them."""
    found, places, needs, is_stale, is_killed = [], [], scopes.reads(value), False, False
    for statement in later:
        here = [each for each in scopes.uses(statement) if each.name == variable]
        reading = [each for each in here if each.how == "read"]
        is_compound = any(blocks(statement))
        bound = scopes.binds(statement)
        is_killed = variable in bound
        if (is_killed and not isinstance(statement, ast.Assign)) or (
            reading and needs & scopes.inner_names(statement)
        ):
            return None
        if reading and (is_stale or (is_compound and needs & bound)):
            return None
        once = set(own_parts(statement)) - repeated_parts(statement)
        is_function = isinstance(value, ast.Lambda)
        if not (_is_trivial(value) or is_function) and any(each.node not in once for each in reading):
            return None
        found += [statement] if reading else []
        places += [each.node for each in reading]
        is_stale |= bool(needs & bound) or (not _is_trivial(value) and _may_change(statement, needs))
        if is_killed:
            break
    others = [each for each in used if each.how == "read" and each.node not in places]
    is_rebound = sum(each.how == "bind" for each in used) > 1
    if any(each.is_later for each in (used if is_rebound else others)) or (
        others and not (is_killed or is_last_block)
    ):
        return None
    return found if _is_trivial(value) or len(places) <= 1 else None


def _may_change(statement: ast.stmt, names: set[str]) -> bool:
    is_plain = assigned_name(statement) or isinstance(statement, (*FUNCTIONS, ast.Import, ast.ImportFrom))
    return not is_plain and bool(scopes.reads(statement) & names)


def _is_trivial(value: ast.expr) -> bool:
    if isinstance(value, ast.Subscript):
        return isinstance(value.value, ast.Name) and isinstance(value.slice, ast.Constant)
    return isinstance(value, ast.Name) or (
        isinstance(value, ast.Constant) and not literals.is_recorded(value)
    )


def _width(statement: ast.stmt, source: ScriptSource) -> int:
    alone = replace(source, tree=ast.Module([statement], []), check=None)
    try:
        return max(len(line.strip()) for line in alone.text.splitlines())
    except ValueError:  # a backslash inside an f-string cannot be written
        return _WIDEST_WITH_LAMBDA + 1


def applied_lambdas(source: ScriptSource) -> Iterator[Edit]:
    """`(lambda x: f(x))(y)`, which is left once a wrapper has gone."""
    for node in walk(source.tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Lambda):
            yield edit(("apply", number(node)), {number(node): _applied})


def _applied(site: ast.Call) -> ast.expr:
    if not isinstance(site.func, ast.Lambda) or (given := bound_arguments(site.func, site)) is None:
        return site
    body = site.func.body
    used = [each.name for each in scopes.uses(body)]
    is_safe = all(
        (used.count(key) <= 1 or _is_trivial(value)) and not scopes.reads(value) & scopes.inner_names(body)
        for key, value in given.items()
    )
    return scopes.substituted(body, given) if is_safe else site


def known_items(source: ScriptSource) -> Iterator[Edit]:
    """`[layer][0]` and a loop over `[layer]`, which are left once the other layers have gone."""
    for node in walk(source.tree):
        if isinstance(node, ast.Subscript | ast.Call | ast.For) and _known_item(node) is not node:
            yield edit(("item", number(node)), {number(node): _known_item})


def _known_item(node: ast.AST) -> Any:
    match node:
        case ast.For(target=target, iter=ast.List(elts=[item]), body=body, orelse=[]):
            jumps = any(isinstance(each, ast.Break | ast.Continue) for each in statements(node))
            return node if jumps or isinstance(item, ast.Starred) else [assign(target, item), *body]
        case ast.Call(func=ast.Name("next"), args=[ast.Call(func=ast.Name("iter"), args=[ast.List(items)])]):
            place = "0"
        case ast.Subscript(value=ast.List(items), slice=index, ctx=ast.Load()):
            place = ast.unparse(index)
        case _:
            return node
    known = {str(at - shift): each for at, each in enumerate(items) for shift in (0, len(items))}
    return node if any(isinstance(each, ast.Starred) for each in items) else known.get(place, node)


def qualified_names(source: ScriptSource) -> Iterator[Edit]:
    """`jnp.exp` becomes `jax.numpy.exp`, where that saves an import."""
    imported = scopes.imports(source.tree)
    found = [each for each in source.tree.body if isinstance(each, ast.Import | ast.ImportFrom)]
    for statement in found:
        names = {each: imported[each] for each in scopes.binds(statement) if each in imported}
        tops = {each.partition(".")[0] for each in names.values()}
        count = sum(each.name in names and each.how == "read" for each in scopes.uses(source.tree))
        has_package = len(tops) == 1 and imported.get(min(tops)) == min(tops)
        if has_package and min(tops) not in names and count <= _MOST_QUALIFIED:
            yield Edit(("qualify", number(statement)), partial(_qualified, number(statement), names))


def _qualified(which: int, names: dict[str, str], source: ScriptSource) -> ScriptSource:
    tree = scopes.substituted(source.tree, {each: expression(full) for each, full in names.items()})
    return source.with_tree(tree).edited({which: to(None)})
