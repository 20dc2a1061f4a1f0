"""The way that a run took to its failure: cut what follows, and keep one branch and one turn of each loop."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from reprogrid.formats.notebook import only_measured
from reprogrid.formats.script.identity import stack_of
from reprogrid.formats.script.source import Edit, ScriptSource, edit
from reprogrid.formats.script.syntax import (
    DEFINITIONS,
    FUNCTIONS,
    Change,
    assign,
    blocks,
    call,
    changed,
    dotted,
    edited,
    mapped,
    name,
    note,
    noted,
    number,
    parents,
    statements,
    to,
    walk,
)
from reprogrid.verdict.observation import Observation

_ENDLESS = ("count", "cycle", "itertools.count", "itertools.cycle")
_EXITS = ("sys.exit", "exit", "quit", "os._exit")


def is_exit(statement: ast.stmt) -> bool:
    value = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(value, ast.Call) and dotted(value.func) in _EXITS


def is_endless(source: ScriptSource, stopped: Observation | None) -> bool:
    """Whether the run stood in a loop that only an interrupt or an error ends. With none, if any does."""

    def has_no_end(loop: ast.AST) -> bool:
        if isinstance(loop, ast.While):
            goes_on = isinstance(loop.test, ast.Constant)
        else:
            counter = loop.iter if isinstance(loop, ast.For) else None
            goes_on = isinstance(counter, ast.Call) and dotted(counter.func) in _ENDLESS
        ways_out = (ast.Return, ast.Yield)
        return goes_on and not (
            any(isinstance(each, ast.Break) for each in _jumps(loop))
            or any(isinstance(each, ways_out) for each in walk(loop))
            or any(map(is_exit, statements(loop)))
        )

    loops = filter(has_no_end, statements(source.written[0]))
    inside = {each for loop in loops for each in walk(loop)}
    return not inside.isdisjoint(stack_of(source, stopped)) if stopped else bool(inside)


def anchored(
    source: ScriptSource, stack: Sequence[ast.stmt], whole: tuple[type[ast.stmt], ...] = ()
) -> ScriptSource:
    """With notes on the statements of this stack. The last gives way to the nearest `whole` around it."""
    above, path = parents(source.tree), set[ast.AST]()

    def around(node: ast.AST) -> Iterator[ast.AST]:
        while not isinstance(node := above[node], (ast.Module, *DEFINITIONS)):
            yield node

    anchor = next((each for each in around(stack[-1]) if isinstance(each, whole)), stack[-1])
    for statement in [*stack[:-1], anchor]:
        path.update([statement, *around(statement)])
    inside = set(statements(anchor)) if whole else set()

    def with_note(old: ast.stmt) -> Change:
        needed = note(old).needed or (old in inside and bool(note(old).runs))
        return lambda new: noted(new, on_path=old in path, is_anchor=old is anchor, needed=needed)

    tree = edited(source.tree, {number(each): with_note(each) for each in statements(source.tree)})
    return replace(source, tree=tree)


def after_the_failure(source: ScriptSource) -> Iterator[Edit]:
    for node in [source.tree, *statements(source.tree)]:
        for block in blocks(node):
            places = [place for place, each in enumerate(block) if note(each).on_path]
            if places and (rest := block[places[-1] + 1 :]):
                yield edit(("cut", number(rest[0])), {number(each): to(None) for each in rest})


def branches_taken(source: ScriptSource) -> Iterator[Edit]:
    inside = set(walk(source.anchor)) if source.anchor and isinstance(source.anchor, ast.If | ast.Try) else ()
    for node in walk(source.tree):
        if node in inside or not note(node).runs or (note(node).differs and not note(node).on_path):
            continue
        part = None
        if isinstance(node, ast.If):
            on_path = [
                part for part in ("body", "orelse") if any(note(e).on_path for e in getattr(node, part))
            ]
            runs = note(node.body[0]).runs
            part = on_path[0] if on_path else {0: "orelse", note(node).runs: "body"}.get(runs)
        elif (
            isinstance(node, ast.IfExp) and note(node.test).steady and isinstance(note(node.test).value, int)
        ):
            part = "body" if note(node.test).value else "orelse"
        elif isinstance(node, ast.For | ast.While) and note(node.body[0]).runs == 0:
            part = "orelse"
        elif isinstance(node, ast.Try) and all(note(each.body[0]).runs == 0 for each in node.handlers):
            yield edit(("branch", number(node)), {number(node): lambda e: e.body + e.orelse + e.finalbody})
        if part and not note(node).is_anchor:
            yield edit(("branch", number(node)), {number(node): attrgetter(part)})


def failing_turns(source: ScriptSource, *, keep_conditions: bool = False) -> Iterator[Edit]:
    for loop in statements(source.tree):
        seen = note(loop)
        if keep_conditions and (isinstance(loop, ast.While) or any(_jumps(loop))):
            continue
        if isinstance(loop, ast.For | ast.While) and seen.on_path and seen.turn >= 0 and not seen.is_anchor:
            yield edit(("turn", number(loop)), {number(loop): lambda e: one_turn(e, note(e).turn)})


def one_turn(loop: ast.For | ast.While, turn: int) -> list[ast.stmt]:
    own = {number(each) for each in _jumps(loop)}
    body = edited(loop, dict.fromkeys(own, to(None))).body
    if isinstance(loop, ast.While):
        return body
    items, known = loop.iter, note(loop.iter).value
    value: ast.expr
    if isinstance(items, ast.Call) and dotted(items.func) == "range" and len(items.args) == 1:
        value = ast.Constant(turn)
    elif isinstance(known, list | tuple):
        value = ast.Subscript(items, ast.Constant(turn), ast.Load())
    elif turn:
        value = ast.Subscript(call("list", items), ast.Constant(turn), ast.Load())
    else:
        value = call("next", call("iter", items))
    return [assign(loop.target, value), *body]


def _jumps(node: ast.AST) -> Iterator[ast.stmt]:
    for block in blocks(node):
        for each in block:
            if isinstance(each, ast.Break | ast.Continue):
                yield each
            elif not isinstance(each, (ast.For, ast.While, *DEFINITIONS)):
                yield from _jumps(each)


def printed(source: ScriptSource, value: ast.expr | None = None) -> ScriptSource | None:
    """The anchor prints its value, or this part of it, and so waits for any work in the background."""
    anchor = source.anchor
    value = value or getattr(anchor, "value", None)
    if anchor is None or value is None or not isinstance(anchor, ast.Assign | ast.Expr | ast.Assert):
        return None
    is_bare = isinstance(anchor, ast.Expr) and value is anchor.value and not note(value).runs
    if is_bare or any(isinstance(each, ast.Call) and dotted(each.func) == "print" for each in walk(anchor)):
        return None
    waiting = noted(ast.Call(name("print"), [value], []), needed=True)
    return source.edited({number(anchor): to(noted(ast.Expr(waiting), on_path=True, is_anchor=True))})


def plain(source: ScriptSource) -> Iterator[Edit]:
    """Without what only speaks to readers, and with the main block and timed cells at the top."""

    def untyped(node: Any) -> Any:
        if isinstance(node, ast.arg) and node.annotation:
            return changed(node, annotation=None)
        if not isinstance(node, (ast.Module, *FUNCTIONS)):
            return node
        typed = [each for each in statements(node, deep=False) if isinstance(each, ast.AnnAssign)]
        node = edited(node, {number(each): lambda e: e.value and assign(e.target, e.value) for each in typed})
        return changed(node, returns=None) if getattr(node, "returns", None) else node

    yield Edit("untyped", lambda each: each.with_tree(mapped(each.tree, untyped)))
    for each in source.tree.body:
        if isinstance(each, ast.If) and ast.unparse(each.test) == "__name__ == '__main__'":
            yield edit("main", {number(each): lambda e: e.body})
        elif only_measured(each):
            yield edit(("magic", number(each)), {number(each): only_measured})
