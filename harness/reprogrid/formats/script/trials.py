"""Edits that change what a script does, so that only a trial can tell whether it still fails."""

import ast
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

from reprogrid.formats.script import scopes
from reprogrid.formats.script.path import one_turn
from reprogrid.formats.script.source import Edit, ScriptSource, edit
from reprogrid.formats.script.syntax import (
    DEFINITIONS,
    UNKNOWN,
    Change,
    assigned_name,
    changed,
    dotted,
    name,
    note,
    number,
    own_parts,
    root_of,
    size,
    statements,
    to,
    walk,
)
from reprogrid.formats.script.tracing import repeated_parts
from reprogrid.formats.script.values import has_tensor


def fewer_statements(source: ScriptSource) -> Iterator[Edit]:
    for each in reversed(list(statements(source.tree))):
        if not any(note(part).is_anchor for part in [each, *statements(each)]) and not isinstance(
            each, ast.Return
        ):
            yield edit(("without", number(each)), {number(each): to(None)})


def flatter_statements(source: ScriptSource) -> Iterator[Edit]:
    for each in statements(source.tree):
        key = number(each)
        if note(each).is_anchor:
            continue
        if isinstance(each, ast.For | ast.While):
            yield edit(("once", key), {key: partial(one_turn, turn=0)})
        elif isinstance(each, ast.If | ast.With | ast.Try):
            yield edit(("body", key), {key: lambda node: node.body})
            if getattr(each, "orelse", None):
                yield edit(("else", key), {key: lambda node: node.orelse})
        elif isinstance(each, DEFINITIONS):
            for decorator in each.decorator_list:
                yield _without(each, "decorator_list", decorator)


def messages(source: ScriptSource) -> Iterator[Edit]:
    """A value that only the message of a check shows would keep all that computes it."""
    anchor = source.anchor
    if isinstance(anchor, ast.Assert) and isinstance(anchor.msg, ast.JoinedStr):
        for part in anchor.msg.values:
            if isinstance(part, ast.FormattedValue) and scopes.reads(part) - scopes.reads(anchor.test):
                yield edit(("message", number(part)), {number(part): to(ast.Constant("..."))})


def earlier_results(source: ScriptSource) -> Iterator[Edit]:
    """A function returns, or the anchor computes, one of the values on its way there. Earliest first."""
    imported = scopes.imports(source.tree)
    for function in [each for each in statements(source.tree) if isinstance(each, ast.FunctionDef)]:
        if isinstance(last := function.body[-1], ast.Return) and last.value:
            steps = [each for each in function.body[:-1] if assigned_name(each) and _computes(each, imported)]
            for step in steps:
                yield edit(("return", number(step)), {number(last.value): to(name(assigned_name(step)))})
    anchor = source.anchor
    if isinstance(anchor, ast.Assign | ast.Expr) and not source.check:
        whole = (
            anchor.value.args[0]
            if isinstance(anchor.value, ast.Call) and note(anchor.value).needed
            else anchor.value
        )
        inner = set(own_parts(whole)) - repeated_parts(anchor)
        for part in sorted((e for e in own_parts(whole) if e in inner and isinstance(e, ast.Call)), key=size):
            yield edit(("part", number(whole), number(part)), {number(whole): partial(_part, number(part))})


def _computes(statement: ast.stmt, imported: Collection[str]) -> bool:
    return any(isinstance(each, ast.BinOp) or root_of(each) in imported for each in own_parts(statement))


def simpler_expressions(source: ScriptSource) -> Iterator[Edit]:
    """An operation gives way to one of its operands."""
    imported = scopes.imports(source.tree)
    for statement in reversed(list(statements(source.tree))):
        is_check = note(statement).is_anchor and not isinstance(statement, ast.Assign)
        whole = getattr(statement, "test", getattr(statement, "value", None))
        callees = [each.func for each in own_parts(statement) if isinstance(each, ast.Call)]
        for node in own_parts(statement):
            must_stay = node in callees and isinstance(node, ast.Attribute)
            must_stay |= node is whole and (isinstance(statement, ast.Expr) or is_check)
            if must_stay or note(node).needed or not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
                continue
            for part in _operands(node):
                values = [note(each).value for each in (node, part)]
                is_unlike = not any(e is UNKNOWN for e in values) and len(set(map(has_tensor, values))) > 1
                is_setting = isinstance(part, ast.Constant) and not has_tensor(part.value)
                is_setting &= not (isinstance(node, ast.Call) and "int" in dotted(node.func))  # a mere cast
                if not (is_unlike or is_setting or (root_of(part) in imported and dotted(part))):
                    yield edit(
                        ("operand", number(node), number(part)), {number(node): partial(_part, number(part))}
                    )


def _operands(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        return [each for each in [*receiver, *node.args[:2]] if not isinstance(each, ast.Starred | ast.Tuple)]
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    if isinstance(node, ast.Compare):
        return [node.left]
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.BoolOp):
        return node.values
    if isinstance(node, ast.UnaryOp):
        return [node.operand]
    if isinstance(node, ast.Subscript):
        return [node.value, *([node.slice] if isinstance(node.slice, ast.Call | ast.Name) else [])]
    return [node.value] if isinstance(node, ast.Attribute) else []


def _part(wanted: int, node: ast.AST) -> ast.AST:
    return next((each for each in walk(node) if number(each) == wanted), node)


def fewer_arguments(source: ScriptSource) -> Iterator[Edit]:
    for node in walk(source.tree):
        if isinstance(node, ast.Call) and not note(node).needed:
            yield from (_without(node, "keywords", each) for each in node.keywords)
            are_layers = len(node.args) > 1 and all(isinstance(each, ast.Call) for each in node.args)
            yield from (
                _without(node, "args", each) for each in (node.args if are_layers else node.args[1:][-1:])
            )
        elif isinstance(node, ast.List) and len(node.elts) > 1 and isinstance(node.ctx, ast.Load):
            yield from (
                _without(node, "elts", each) for each in node.elts if not isinstance(each, ast.Constant)
            )
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            yield from _narrower_function(node, source.tree)


def _without(node: ast.AST, field: str, item: ast.AST) -> Edit:
    return edit((field, number(item)), {number(node): partial(_dropped, field, number(item))})


def _dropped(field: str, item: int, node: ast.AST) -> ast.AST:
    return changed(node, **{field: [each for each in getattr(node, field) if number(each) != item]})


def _narrower_function(function: ast.FunctionDef | ast.Lambda, tree: ast.Module) -> Iterator[Edit]:
    """Without a parameter that it ignores, or results that nobody takes. A wrapper may call it."""
    called = getattr(function, "name", None)

    def reaches(site: ast.AST) -> bool:
        parts = walk(site.func) if isinstance(site, ast.Call) else ()
        return any(each is function or (isinstance(each, ast.Name) and each.id == called) for each in parts)

    sites: list[Any] = list(filter(reaches, walk(tree)))
    body = function.body if isinstance(function.body, list) else [function.body]
    read = {each.name for each in scopes.uses_in(body)}
    for place, parameter in enumerate(function.args.args if sites and not function.args.defaults else ()):
        if parameter.arg not in read and all(place < len(each.args) for each in sites):
            changes: dict[int, Change] = {
                number(e): partial(_dropped, "args", number(e.args[place])) for e in sites
            }
            changes[number(function.args)] = partial(_dropped, "args", number(parameter))
            yield edit(("parameter", number(parameter)), changes)
    results = body[-1].value if isinstance(body[-1], ast.Return) else body[-1]
    picks = [each for each in walk(tree) if isinstance(each, ast.Subscript) and each.value in sites]
    if isinstance(results, ast.Tuple) and len(picks) == len(sites) == 1:
        place = getattr(picks[0].slice, "value", None)  # type: ignore[assignment]
        if isinstance(place, int) and place < len(results.elts):
            changes = {number(results): partial(_part, number(results.elts[place]))}
            yield edit(("result", number(results)), changes | {number(picks[0]): lambda node: node.value})
