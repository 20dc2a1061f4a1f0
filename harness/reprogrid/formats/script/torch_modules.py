"""What PyTorch does for a module, as plain code: once its class is flattened, it is only a function."""

import ast
from collections.abc import Mapping
from typing import Any

from reprogrid.formats.script import scopes
from reprogrid.formats.script.inlining import statement_of
from reprogrid.formats.script.syntax import (
    N,
    assign,
    call,
    cloned,
    dotted,
    edited,
    mapped,
    name,
    number,
    to,
    walk,
)

_HOOKS = {"register_forward_pre_hook": "before", "register_forward_hook": "after"}
_LISTS = {"ModuleList": ast.List([], ast.Load()), "ModuleDict": ast.Dict([], [])}


def without_container(tree: ast.Module, site: ast.Call, above: Mapping[Any, Any]) -> ast.Module | None:
    """One step towards an instance that is made once, and that no container of modules holds.

    Of the layers that a comprehension makes, only the first stays.
    """
    statement = statement_of(site, above)  # type: ignore[arg-type]
    for node in (each for each in walk(statement) if site in walk(each)):
        if isinstance(node, ast.ListComp | ast.GeneratorExp) and len(node.generators) == 1:
            loop = node.generators[0]
            first = {dotted(loop.target): call("next", call("iter", loop.iter))}
            item = scopes.substituted(node.elt, first)
            return edited(tree, {number(node): to(ast.List([item], ast.Load()))})
    # A list of layers may be put into its container much later.
    holders = scopes.binds(statement) | ({dotted(above[site].func.value)} if _appends(above[site]) else set())
    for node in (each for each in walk(tree) if isinstance(each, ast.Call)):
        kind, own = dotted(node.func).rpartition(".")[2], statement_of(node, above)  # type: ignore[arg-type]
        if not (site in walk(node) or holders & (scopes.reads(node) | scopes.binds(own))):
            continue
        if kind in _LISTS:
            return edited(tree, {number(node): to(node.args[0] if node.args else cloned(_LISTS[kind]))})
        if kind == "Sequential" and node.args:
            return _chained(tree, node, own)
    return None


def _appends(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and dotted(node.func).endswith(".append")


def _chained(tree: ast.Module, node: ast.Call, statement: ast.stmt) -> ast.Module:
    taken = {each.id for each in walk(tree) if isinstance(each, ast.Name)} | scopes.binds(tree)
    layers = [
        part
        for each in node.args
        for part in (getattr(each.value, "elts", [each]) if isinstance(each, ast.Starred) else [each])
    ]
    function, start = scopes.fresh("sequence", taken), list[ast.stmt]()
    if any(isinstance(each, ast.Starred) for each in layers):
        start.append(assign(held := scopes.fresh("layers", taken), ast.List(layers, ast.Load())))
        steps = f"for layer in {held}: x = layer(x)"
    else:
        for each in layers:
            taken.add(held := scopes.fresh("layer", taken))
            start.append(assign(held, each))
        steps = "; ".join(f"x = {dotted(each.targets[0])}(x)" for each in start)  # type: ignore[attr-defined]
    start += ast.parse(f"def {function}(x):\n {steps}\n return x").body
    return edited(tree, {number(node): to(name(function)), number(statement): lambda each: [*start, each]})


def hooks_as_attributes(node: N, instance: str) -> N:
    """`model.register_forward_hook(f)` becomes `model.after = f`."""

    def stored(each: Any) -> Any:
        site = each.value if isinstance(each, ast.Expr | ast.Assign) else None
        owner, _, method = dotted(site.func).rpartition(".") if isinstance(site, ast.Call) else ("", "", "")
        if owner != instance or method not in _HOOKS or len(site.args) != 1 or site.keywords:  # type: ignore[union-attr]
            return each
        return assign(ast.Attribute(name(instance), f"hook_{_HOOKS[method]}", ast.Store()), site.args[0])  # type: ignore[union-attr]

    return mapped(node, stored)  # type: ignore[no-any-return]


def calling_hooks(forward: ast.stmt | None, code: list[ast.AST], instance: str) -> dict[str, ast.stmt]:
    """A `__call__`, if `code` gives the instance hooks."""
    stored = {dotted(node) for each in code for node in walk(each) if isinstance(node, ast.Attribute)}
    before, after = (f"{instance}.hook_{each}" for each in _HOOKS.values())
    if not (isinstance(forward, ast.FunctionDef) and stored & {before, after}):
        return {}
    given = "".join(f"{each.arg}, " for each in forward.args.args)
    lines = [f"{before}(None, ({given}))"] * (before in stored)
    lines += [f"output = {instance}.forward({given})"]
    if after in stored:
        lines += [
            f"hooked = {after}(None, ({given}), output)",
            "output = output if hooked is None else hooked",
        ]
    made = ast.parse(f"def __call__({ast.unparse(forward.args)}): {'; '.join(lines)}; return output")
    return {"__call__": made.body[0]}
