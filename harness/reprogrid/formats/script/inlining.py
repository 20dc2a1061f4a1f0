"""Put a function's body where it is called."""

import ast
from collections import Counter
from collections.abc import Iterator
from functools import partial

from reprogrid.formats.script import scopes
from reprogrid.formats.script.source import Edit, ScriptSource
from reprogrid.formats.script.syntax import (
    DEFINITIONS,
    FUNCTIONS,
    assign,
    assigned_name,
    changed,
    cloned,
    edited,
    name,
    note,
    noted,
    number,
    own_parts,
    parents,
    size,
    statements,
    to,
    walk,
)
from reprogrid.formats.script.tracing import repeated_parts

_MOST_ADDED = 60  # statements, by copies of one function


def functions(source: ScriptSource) -> Iterator[Edit]:
    """Outer ones first. A decorator may change what a call does, so such a function stays."""
    for each in statements(source.tree):
        if isinstance(each, ast.FunctionDef) and not each.decorator_list:
            yield Edit(("inline", number(each), size(each)), partial(_inlined_everywhere, number(each)))


def _inlined_everywhere(which: int, source: ScriptSource) -> ScriptSource | None:
    tree, added = source.tree, 0
    while True:
        above = parents(tree)
        function = next((e for e in statements(tree) if number(e) == which), None)
        if not isinstance(function, ast.FunctionDef) or isinstance(
            scope := scope_of(function, above), ast.ClassDef
        ):
            return None
        used = [each for each in scopes.uses_in(scope.body) if each.name == function.name]
        if function.name in scopes.reads(function) or sum(each.how != "read" for each in used) > 1:
            return None
        places = [each.node for each in used if each.how == "read"]
        if not places:
            return source.with_tree(edited(tree, {which: to(None)})) if added else None
        calls = [above[each] for each in places]
        if not all(isinstance(c, ast.Call) and c.func is e for c, e in zip(calls, places, strict=True)):
            return None
        added += 1 + sum(1 for _ in statements(function)) * (len(calls) > 1)
        if added > _MOST_ADDED or not (new := _inlined(tree, function, calls[0], above)):  # type: ignore[arg-type]
            return None
        tree = new


def scope_of(node: ast.AST, above: dict[ast.AST, ast.AST]) -> ast.Module | ast.FunctionDef | ast.ClassDef:
    while not isinstance(node := above[node], (ast.Module, *DEFINITIONS)):
        pass
    return node  # type: ignore[return-value]


def statement_of(node: ast.AST, above: dict[ast.AST, ast.AST]) -> ast.stmt:
    while not isinstance(node, ast.stmt):
        node = above[node]
    return node


def _inlined(
    tree: ast.Module, function: ast.FunctionDef, site: ast.Call, above: dict[ast.AST, ast.AST]
) -> ast.Module | None:
    statement, given = statement_of(site, above), bound_arguments(function, site)
    scope, parts = scope_of(statement, above), [e for each in function.body for e in walk(each)]
    if given is None or any(
        isinstance(e, ast.Yield | ast.YieldFrom | ast.Await | ast.Nonlocal) for e in parts
    ):
        return None
    own, outer = scopes.local_names(function), {e.name for e in scopes.uses(function) if e.is_later}
    declared = [each for each in statements(function, deep=False) if isinstance(each, ast.Global)]
    home, node, hiding = scope_of(function, above), statement, set[str]()
    while (node := scope_of(node, above)) is not home:  # type: ignore[assignment]
        hiding |= scopes.local_names(node) if isinstance(node, FUNCTIONS) else set()
    if outer & (hiding | scopes.inner_names(ast.Module([*own_parts(statement)], []))):  # type: ignore[list-item]
        return None
    rebound = {e.name for e in scopes.uses_in(function.body) if e.how == "bind"}
    block = ast.Module([cloned(e) for e in function.body if e not in declared or scope is not tree], [])
    captured = scopes.inner_names(block)
    direct: dict[str, ast.expr] = {
        key: value
        for key, value in given.items()
        if isinstance(value, ast.Name | ast.Constant)
        and key not in rebound
        and not scopes.reads(value) & (captured | rebound - own)
    }
    if (
        site in repeated_parts(statement)
        or isinstance(scope, ast.ClassDef)
        or isinstance(statement, DEFINITIONS)
    ):
        return _as_expression(tree, block, site, given, direct) or _as_loop(tree, statement, site, scope)
    taken = {e.name for e in scopes.uses_in(scope.body)} | outer | hiding
    names: dict[str, str] = {}
    for each in sorted(own):
        is_free = each not in taken and each not in names.values()
        names[each] = each if is_free else scopes.fresh(each, taken | own | captured | {*names.values()})
    block = scopes.substituted(scopes.renamed(block, names), {names[k]: v for k, v in direct.items()})
    start = [assign(names[key], cloned(value)) for key, value in given.items() if key not in direct]
    is_whole = getattr(statement, "value", None) is site
    result = assigned_name(statement) if is_whole else ""
    result = result or scopes.fresh(f"{function.name.strip('_')}_result", taken | {*names.values()})
    if is_whole and isinstance(statement, ast.Expr):
        result = ""
    if (body := _without_returns(block.body, result)) is None:
        return None
    rest = [edited(statement, {number(site): to(name(result))})]
    if is_whole and result in ("", assigned_name(statement)):
        rest = []
    elif body and assigned_name(body[-1]) == result and result not in scopes.binds(ast.Module(body[:-1], [])):
        rest = [edited(statement, {number(site): to(body.pop().value)})]  # type: ignore[attr-defined]
    facts = note(statement)
    if not rest and body and (facts.is_anchor or facts.needed):
        body[-1] = noted(body[-1], is_anchor=facts.is_anchor, needed=True)
    return edited(tree, {number(statement): to([*start, *body, *rest])})


def _as_expression(
    tree: ast.Module,
    block: ast.Module,
    site: ast.Call,
    given: dict[str, ast.expr],
    direct: dict[str, ast.expr],
) -> ast.Module | None:
    if len(block.body) != 1 or not isinstance(last := block.body[0], ast.Return) or not last.value:
        return None
    counts = Counter(each.name for each in scopes.uses(last.value))
    is_repeated = {each.id for each in repeated_parts(last) if isinstance(each, ast.Name)}
    for key, value in given.items():
        if key not in direct and (
            counts[key] > 1 or key in is_repeated or scopes.reads(value) & scopes.inner_names(last)
        ):
            return None
    return edited(tree, {number(site): to(scopes.substituted(last.value, given))})


def _as_loop(tree: ast.Module, statement: ast.stmt, site: ast.Call, scope: ast.AST) -> ast.Module | None:
    """A list comprehension becomes a loop, which has room for statements."""
    once = set(own_parts(statement)) - repeated_parts(statement)
    found = (
        e for e in own_parts(statement) if isinstance(e, ast.ListComp) and e in once and site in walk(e.elt)
    )
    if isinstance(scope, ast.ClassDef) or not (comprehension := next(found, None)):
        return None
    taken = {e.name for e in scopes.uses_in(scope.body)}  # type: ignore[attr-defined]
    own = sorted({each for part in comprehension.generators for each in scopes.binds(part.target)})
    items = scopes.fresh("items", taken | {*own})
    step: ast.stmt = ast.Expr(
        ast.Call(ast.Attribute(name(items), "append", ast.Load()), [comprehension.elt], [])
    )
    for part in reversed(comprehension.generators):
        for test in reversed(part.ifs):
            step = ast.If(test, [step], [])
        step = ast.For(part.target, part.iter, [step], [], lineno=0)
    step = scopes.renamed(step, {each: scopes.fresh(each, taken | {*own}) for each in own if each in taken})
    loop = [assign(items, ast.List([], ast.Load())), changed(step, iter=comprehension.generators[0].iter)]
    return edited(tree, {number(comprehension): to(name(items)), number(statement): lambda e: [*loop, e]})


def bound_arguments(function: ast.FunctionDef | ast.Lambda, site: ast.Call) -> dict[str, ast.expr] | None:
    spec = function.args
    if any(isinstance(each, ast.Starred) for each in site.args) or not all(
        each.arg for each in site.keywords
    ):
        return None
    positional = [each.arg for each in [*spec.posonlyargs, *spec.args]]
    named = [*positional, *(each.arg for each in spec.kwonlyargs)]
    given = dict(zip(positional, site.args, strict=False))
    extra, others = site.args[len(positional) :], [each for each in site.keywords if each.arg not in named]
    if spec.vararg:
        given[spec.vararg.arg] = ast.Tuple(extra, ast.Load())
    given |= {str(each.arg): each.value for each in site.keywords if each not in others}
    if spec.kwarg:
        given[spec.kwarg.arg] = ast.Dict([ast.Constant(e.arg) for e in others], [e.value for e in others])
    defaults = [*zip(positional[::-1], spec.defaults[::-1], strict=False)]
    defaults += [
        (each.arg, value) for each, value in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if value
    ]
    given |= {key: value for key, value in defaults if key not in given}
    is_right = (spec.vararg or not extra) and (spec.kwarg or not others) and given.keys() >= {*named}
    return given if is_right else None


def _without_returns(block: list[ast.stmt], result: str) -> list[ast.stmt] | None:
    """A block that assigns to `result` what this one returns. None if a `return` leaves a loop."""
    for place, each in enumerate(block):
        before, rest = block[:place], block[place + 1 :]
        if isinstance(each, ast.Return):
            value = each.value or ast.Constant(None)
            last = assign(result, value) if result else ast.Expr(value)
            return [*before, changed(last, note=note(each))] if result or each.value else before
        if not _returns(each):
            continue
        if isinstance(each, ast.If):
            tails = [rest, [cloned(part) for part in rest] if _goes_on(each.body) else rest]
            body, orelse = (
                _without_returns(b + t, result) for b, t in zip((each.body, each.orelse), tails, strict=True)
            )
            if body is not None and orelse is not None:
                return [*before, changed(each, body=body or [ast.Pass()], orelse=orelse)]
        elif isinstance(each, ast.With) and not (rest and _goes_on(each.body)):
            body = _without_returns(each.body, result)
            return None if body is None else [*before, changed(each, body=body or [ast.Pass()])]
        return None
    return [*block, assign(result, ast.Constant(None))] if result and _goes_on(block) else block


def _returns(statement: ast.stmt) -> bool:
    inside = [] if isinstance(statement, DEFINITIONS) else statements(statement, deep=False)
    return any(isinstance(each, ast.Return) for each in inside)


def _goes_on(block: list[ast.stmt]) -> bool:
    return not (block and isinstance(block[-1], ast.Return | ast.Raise))
