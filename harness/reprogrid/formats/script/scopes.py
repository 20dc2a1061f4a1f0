"""Which names a piece of code reads and binds in the scope that it stands in."""

import ast
import builtins
import keyword
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from reprogrid.formats import notebook
from reprogrid.formats.script.syntax import (
    COMPREHENSIONS,
    FUNCTIONS,
    N,
    changed,
    cloned,
    edited,
    number,
    remembered,
    statements,
    walk,
)

_ALWAYS = {*dir(builtins), "__file__"}
_EXPANDED = re.compile(r"\$\w+|\{.*?\}")
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")


class Use(NamedTuple):
    name: str
    node: ast.AST
    how: Literal["read", "bind", "declare"]
    is_later: bool = False  # it is in a function, which runs whenever it is called


@remembered
def uses(node: ast.AST) -> list[Use]:
    """Of names of the scope around `node`; of a module, of its own."""
    return list(_uses(node))


def _uses(node: ast.AST) -> Iterator[Use]:
    if isinstance(node, ast.Name):
        yield Use(node.id, node, "bind" if isinstance(node.ctx, ast.Store) else "read")
    elif isinstance(node, ast.alias):
        yield Use(node.asname or node.name.partition(".")[0], node, "bind")
    elif isinstance(node, ast.Global | ast.Nonlocal):
        yield from (Use(each, node, "declare") for each in node.names)
    elif isinstance(node, (*FUNCTIONS, ast.Lambda)):
        outside = [node.args, *getattr(node, "decorator_list", ()), getattr(node, "returns", None)]
        yield from uses_in(filter(None, outside))
        inside = list(uses_in(node.body if isinstance(node.body, list) else [node.body]))
        own = _own(node, inside)
        yield from (each._replace(is_later=True) for each in inside if each.name not in own)
    elif isinstance(node, ast.ClassDef):
        yield from uses_in([*node.bases, *node.keywords, *node.decorator_list])
        inside = list(uses_in(node.body))
        own = {each.name for each in inside if each.how == "bind"}
        yield from (each for each in inside if each.is_later or each.name not in own)
    elif isinstance(node, COMPREHENSIONS):
        first = node.generators[0]
        yield from uses(first.iter)
        own = {use.name for each in node.generators for use in uses(each.target)}
        rest = [part for part in ast.iter_child_nodes(node) if part is not first]
        yield from (each for each in uses_in([*first.ifs, *rest]) if each.name not in own)
    else:
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            yield Use(node.target.id, node.target, "read")
        yield from _uses_in_text(node)
        yield from uses_in(ast.iter_child_nodes(node))
    if not isinstance(node, ast.alias) and isinstance(bound := getattr(node, "name", None), str):
        yield Use(bound, node, "bind")


def _uses_in_text(node: ast.AST) -> Iterator[Use]:
    """Those of a notebook's shell command or magic. No edit reaches into its text, so these names stay."""
    if given := notebook.given_to_ipython(node):
        for field in _EXPANDED.findall(given[1]):
            yield from (Use(each, node, "read") for each in _NAME.findall(field))
        yield from (each._replace(node=node) for each in uses_in(notebook.code_within(node)))


def uses_in(nodes: Iterable[ast.AST]) -> Iterator[Use]:
    for node in nodes:
        if node._fields:
            yield from uses(node)


def reads(node: ast.AST) -> set[str]:
    return {each.name for each in uses(node) if each.how == "read"}


def binds(node: ast.AST) -> set[str]:
    return {each.name for each in uses(node) if each.how == "bind"}


def parameters(arguments: ast.arguments) -> list[str]:
    every = [
        *arguments.posonlyargs,
        *arguments.args,
        arguments.vararg,
        *arguments.kwonlyargs,
        arguments.kwarg,
    ]
    return [each.arg for each in every if each]


def local_names(function: ast.FunctionDef | ast.AsyncFunctionDef) -> set[str]:
    return _own(function, list(uses_in(function.body)))


def _own(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, inside: list[Use]) -> set[str]:
    here = [each for each in inside if not each.is_later]
    bound = {each.name for each in here if each.how == "bind"}
    return (bound | {*parameters(function.args)}) - {each.name for each in here if each.how == "declare"}


def undefined(tree: ast.Module) -> set[str]:
    """Names that are read before anything can have bound them."""
    found, known = set(), set(_ALWAYS)
    every = [list(uses(statement)) for statement in tree.body]
    known |= {use.name for each in every for use in each if use.how == "bind" and use.is_later}
    for statement, used in zip(tree.body, every, strict=True):
        bound = {use.name for use in used if use.how == "bind"}
        is_simple = isinstance(statement, ast.Assign | ast.AugAssign)
        before = known if is_simple else known | bound
        found |= {use.name for use in used if use.how == "read" and not use.is_later} - before
        known |= bound
    return found | {use.name for each in every for use in each if use.how == "read"} - known


def _editable(node: ast.AST) -> list[Use]:
    return [use for use in uses(node) if not isinstance(use.node, ast.Call)]


def renamed(node: N, names: Mapping[str, str]) -> N:
    def rename(each: Any) -> Any:
        if isinstance(each, ast.Name):
            return changed(each, id=names[each.id])
        if isinstance(each, ast.alias):
            return changed(each, asname=names[each.asname or each.name.partition(".")[0]])
        if isinstance(each, ast.Global | ast.Nonlocal):
            return changed(each, names=[names.get(one, one) for one in each.names])
        return changed(each, name=names[each.name])

    return edited(node, {number(use.node): rename for use in _editable(node) if use.name in names})


def substituted(node: N, values: Mapping[str, ast.expr]) -> N:
    """With an expression wherever one of these names is read."""
    places = [use.node for use in _editable(node) if use.name in values and use.how == "read"]
    return edited(node, {number(each): lambda old: cloned(values[old.id]) for each in places})


def inner_names(node: ast.AST) -> set[str]:
    """Those that functions and comprehensions inside it bind, and that would capture a name put there."""
    found: set[str] = set()
    for each in walk(node):
        if isinstance(each, FUNCTIONS):
            found |= local_names(each)
        elif isinstance(each, ast.Lambda):
            found |= {*parameters(each.args)}
        elif isinstance(each, ast.comprehension):
            found |= binds(each.target)
    return found


def fresh(wanted: str, taken: Collection[str]) -> str:
    names = (wanted if n == 1 else f"{wanted}{n}" for n in range(1, len(taken) + 3))
    return next(
        each for each in names if each not in taken and each not in _ALWAYS and not keyword.iskeyword(each)
    )


def imports(tree: ast.Module) -> dict[str, str]:
    """What each imported name stands for, such as "torch.nn.functional" for F."""
    found = {}
    for statement in statements(tree):
        if isinstance(statement, ast.Import):
            for each in statement.names:
                top = each.name.partition(".")[0]
                found[each.asname or top] = each.name if each.asname else top
        elif isinstance(statement, ast.ImportFrom):
            found |= {each.asname or each.name: f"{statement.module}.{each.name}" for each in statement.names}
    return found
