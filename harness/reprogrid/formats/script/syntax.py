"""Syntax trees that are never changed in place. A node keeps its number, and its note, through rewrites."""

import ast
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, TypeVar

N = TypeVar("N", bound=ast.AST)
T = TypeVar("T")
Change = Callable[[Any], Any]  # from a node to another, to a list of statements, or to None

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
UNKNOWN: Any = type("Unknown", (), {"__repr__": lambda _: "UNKNOWN"})()
_BLOCKS = ("body", "orelse", "finalbody")
_numbers = itertools.count(1)


@dataclass(frozen=True, eq=False)
class Note:
    """What the last traced run showed of a node. Edits can outdate it, so it only ever suggests."""

    runs: int | None = None  # None if it was not watched
    clock: int = 0  # when it last ran
    turn: int = 0  # of a loop, the last that began
    value: Any = UNKNOWN  # the last
    steady: bool = False  # it had no other
    good_value: Any = UNKNOWN
    differs: bool = False  # from the good release's
    on_path: bool = False  # it was running when the script failed
    is_anchor: bool = False  # the statement that fails
    needed: bool = False  # though no data flows from it
    is_reference: bool = False  # it computes what the script's check expects


_BLANK = Note()


def note(node: ast.AST) -> Note:
    return node.__dict__.get("note", _BLANK)  # type: ignore[no-any-return]


def noted(node: N, **facts: Any) -> N:
    return changed(node, note=replace(note(node), **facts))


def number(node: ast.AST) -> int:
    return node.__dict__.setdefault("number", next(_numbers))  # type: ignore[no-any-return]


def changed(node: N, **fields: Any) -> N:
    number(node)
    new = type(node).__new__(type(node))
    new.__dict__.update(node.__dict__, known={}, **fields)
    return new


def remembered(function: Callable[[ast.AST], T]) -> Callable[[ast.AST], T]:
    """A statement never changes, and most are shared by many candidates, so each is analysed once."""

    @wraps(function)
    def once(node: ast.AST) -> T:
        if not isinstance(node, ast.stmt):
            return function(node)
        if function not in (known := node.__dict__.setdefault("known", {})):
            known[function] = function(node)
        return known[function]  # type: ignore[no-any-return]

    return once


@remembered
def walk(node: ast.AST) -> list[ast.AST]:
    """Outermost first, and without operators and contexts, which trees share."""
    found = [node]
    for child in ast.iter_child_nodes(node):
        if child._fields or isinstance(child, ast.stmt):
            found += walk(child)
    return found


@remembered
def _numbers_in(node: ast.AST) -> frozenset[int]:
    return frozenset(map(number, walk(node)))


def mapped(node: Any, change: Change, skips: Callable[[ast.stmt], bool] = lambda _: False) -> Any:
    """Innermost first. What does not change is shared."""
    if isinstance(node, ast.stmt) and skips(node):
        return node
    fields = {}
    for name in node._fields:
        old = node.__dict__.get(name)
        new: Any = old
        if isinstance(old, list) and old:
            parts = [mapped(each, change, skips) if isinstance(each, ast.AST) else each for each in old]
            if any(part is not each for part, each in zip(parts, old, strict=True)):
                new = _flat(parts) if isinstance(old[0], ast.stmt) else parts
                if not new and name == "body" and not isinstance(node, ast.Module):
                    new = [ast.Pass()]
        elif isinstance(old, ast.AST) and old._fields:
            new = mapped(old, change, skips)
        if new is not old:
            fields[name] = new
    return change(changed(node, **fields) if fields else node)


def _flat(parts: Iterable[Any]) -> list[ast.stmt]:
    found = [
        each for part in parts if part is not None for each in (part if isinstance(part, list) else [part])
    ]
    return [each for each in found if not isinstance(each, ast.Pass)]


def edited(root: N, changes: Mapping[int, Change]) -> N:
    """`changes` are by the numbers of nodes."""

    def change(node: ast.AST) -> Any:
        return changes[key](node) if (key := node.__dict__.get("number", 0)) in changes else node

    return mapped(root, change, lambda each: _numbers_in(each).isdisjoint(changes))  # type: ignore[no-any-return]


def to(replacement: Any) -> Change:
    return lambda _: replacement


def cloned(node: N) -> N:
    """For a second place in the tree."""
    return mapped(node, lambda each: changed(each, number=next(_numbers)))  # type: ignore[no-any-return]


def blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for name in _BLOCKS:
        if isinstance(block := getattr(node, name, None), list) and block:
            yield block
    for part in [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]:
        yield part.body


def statements(node: ast.AST, *, deep: bool = True) -> Iterator[ast.stmt]:
    """In the order of the text. Without `deep`, only those of the node's own scope."""
    for block in blocks(node):
        for statement in block:
            yield statement
            if deep or not isinstance(statement, DEFINITIONS):
                yield from statements(statement, deep=deep)


def own_parts(node: ast.AST) -> Iterator[ast.AST]:
    """All that is in a statement but not in its blocks, outermost first."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt):
            yield child
            yield from own_parts(child)


def parents(root: ast.AST) -> dict[ast.AST, ast.AST]:
    return {child: node for node in walk(root) for child in ast.iter_child_nodes(node)}


def name(identifier: str) -> ast.Name:
    return ast.Name(identifier, ast.Load())


def assign(target: str | ast.expr, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(target, ast.Store()) if isinstance(target, str) else target], value, lineno=0)


def expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def call(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(expression(function), list(arguments), [])


def dotted(node: ast.AST) -> str:
    """Such as "torch.nn.Linear". Empty for anything but a chain of names."""
    if isinstance(node, ast.Attribute):
        return f"{start}.{node.attr}" if (start := dotted(node.value)) else ""
    return node.id if isinstance(node, ast.Name) else ""


def root_of(node: ast.AST) -> str:
    """The name at the start of a chain of attributes, subscripts and calls."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.Starred):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def assigned_name(statement: ast.AST) -> str:
    """Of `name = value`, and empty for any other statement."""
    is_single = isinstance(statement, ast.Assign) and len(statement.targets) == 1
    return target.id if is_single and isinstance(target := statement.targets[0], ast.Name) else ""  # type: ignore[attr-defined]


def size(node: ast.AST) -> int:
    return len(walk(node))
