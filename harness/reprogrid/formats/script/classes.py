"""Flatten a class: each instance becomes a variable for each attribute, and a function for each method."""

import ast
from collections.abc import Iterator
from functools import partial
from typing import Any

from reprogrid.formats.script import scopes, torch_modules
from reprogrid.formats.script.inlining import scope_of, statement_of
from reprogrid.formats.script.source import Edit, ScriptSource
from reprogrid.formats.script.syntax import (
    Change,
    assign,
    assigned_name,
    changed,
    cloned,
    dotted,
    edited,
    mapped,
    name,
    number,
    parents,
    size,
    to,
    walk,
)
from reprogrid.formats.script.tracing import repeated_parts

# Those of torch.nn.Module that return the module, and leave what it computes as it is or nearly so.
_RETURN_SELF = ("to", "eval", "train", "cpu", "cuda", "float", "requires_grad_")
_UPKEEP = ("zero_grad", "apply", "share_memory")  # that a failure seldom needs
_CALLED = ("__call__", "forward")
_REGISTER = ("register_buffer", "register_parameter", "add_module")


def classes(source: ScriptSource) -> Iterator[Edit]:
    for each in reversed(source.tree.body):
        if isinstance(each, ast.ClassDef):
            yield Edit(("flatten", number(each), size(source.tree)), partial(_flattened, each.name))


def _flattened(which: str, source: ScriptSource) -> ScriptSource | None:
    tree = source.tree
    while True:
        known = {each.name: each for each in tree.body if isinstance(each, ast.ClassDef)}
        if which not in known:
            return None
        others = [each for each in tree.body if each is not known[which]]
        places = [each.node for each in scopes.uses_in(others) if each.name == which]
        if not places:
            return None if tree is source.tree else source.with_tree(changed(tree, body=others))
        above = parents(tree)
        site = above[places[0]]
        statement = statement_of(site, above)
        if not (isinstance(site, ast.Call) and site.func is places[0] and scope_of(statement, above) is tree):
            return None
        new = torch_modules.without_container(tree, site, above)
        if not new and site not in repeated_parts(statement):
            new = _without_instance(tree, _members(known[which], known), site, above)
        if not new:
            return None
        tree = new


def _without_instance(
    tree: ast.Module, members: dict[str, ast.stmt], site: ast.Call, above: dict[ast.AST, ast.AST]
) -> ast.Module | None:
    statement, whole = statement_of(site, above), _with_settings(site, above)
    taken = {each.id for each in walk(tree) if isinstance(each, ast.Name)} | scopes.binds(tree)
    taken |= {each.arg for each in walk(tree) if isinstance(each, ast.arg)}
    instance = assigned_name(statement) if getattr(statement, "value", None) is whole else ""
    making = ast.Expr(ast.Call(ast.Attribute(name("_"), "__init__", ast.Load()), site.args, site.keywords))
    if instance and sum(e.name == instance and e.how == "bind" for e in scopes.uses(tree)) == 1:
        rest = []
    else:
        instance = scopes.fresh("instance", taken)
        rest = [edited(statement, {number(whole): to(name(instance))})]
    making.value.func.value = name(instance)  # type: ignore[attr-defined]
    parts = {key: _unbound(cloned(each), instance) for key, each in members.items()}
    parts = {key: torch_modules.hooks_as_attributes(each, instance) for key, each in parts.items()}
    tree = torch_modules.hooks_as_attributes(tree, instance)
    parts = torch_modules.calling_hooks(parts.get("forward"), [tree, *parts.values()], instance) | parts
    starts = [making] if "__init__" in parts else []
    tree = edited(tree, {number(statement): to([*parts.values(), *starts, *rest])})
    above = parents(tree)
    places = [each.node for each in scopes.uses(tree) if each.name == instance]
    attributes = [above[each] for each in places if isinstance(above[each], ast.Attribute)]
    stored = [each.attr for each in attributes if isinstance(each.ctx, ast.Store)]  # type: ignore[attr-defined]
    names: dict[str, str] = {}
    for key in dict.fromkeys([*parts, *stored]):
        wanted = key.strip("_") if key.strip("_") not in taken else f"{instance}_{key.strip('_')}"
        names[key] = scopes.fresh(wanted, taken | {*names.values()})
    properties = {key for key, each in members.items() if _has_decorator(each, "property")}
    called = next((names[each] for each in _CALLED if each in names), None)
    changes: dict[int, Change] = {}
    for place in places:
        user = above[place]
        if isinstance(user, ast.Attribute) and user.attr in names:
            new = ast.Name(names[user.attr], user.ctx)
            changes[number(user)] = to(ast.Call(new, [], []) if user.attr in properties else new)
        elif isinstance(above[whole := _with_settings(place, above)], ast.Expr):
            changes[number(above[whole])] = to(None)
        elif isinstance(user, ast.Attribute) and user.attr == "training":
            changes[number(user)] = to(
                ast.Constant("eval" not in {getattr(e, "attr", "") for e in attributes})
            )
        elif (
            isinstance(user, ast.Attribute)
            and user.attr in _UPKEEP
            and isinstance(above[above[user]], ast.Expr)
        ):
            changes[number(above[above[user]])] = to(None)
        elif called and not isinstance(above[whole], ast.Attribute):
            changes[number(whole)] = to(name(called))
        else:
            return None
    for key, part in parts.items():
        changes[number(part)] = partial(_at_the_top, called=names[key], shared={*names.values()})
    return edited(tree, changes)


def _with_settings(node: ast.AST, above: dict[ast.AST, ast.AST]) -> ast.AST:
    """`Model()` together with its `.to(device).eval()`."""
    while isinstance(user := above[node], ast.Attribute) and user.attr in _RETURN_SELF:
        if not isinstance(above[user], ast.Call):
            break
        node = above[user]
    return node


def _members(definition: ast.ClassDef, known: dict[str, ast.ClassDef]) -> dict[str, ast.stmt]:
    """With those that it inherits from the script's other classes. An overridden one gets a longer name."""
    found: dict[str, ast.stmt] = {}
    for base in reversed(definition.bases):
        if dotted(base) in known and dotted(base) != definition.name:
            found |= _members(known[dotted(base)], {k: v for k, v in known.items() if v is not definition})
    inherited = dict(found)

    def without_super(node: Any, receiver: str) -> Any:
        user = node.value if isinstance(node, ast.Expr) else node
        method = user.func if isinstance(user, ast.Call) else None
        if not (isinstance(method, ast.Attribute) and isinstance(method.value, ast.Call)):
            return node
        if dotted(method.value.func) != "super":
            return node
        if method.attr not in inherited:
            return None if isinstance(node, ast.Expr) else node
        found[longer := f"{definition.name.lower()}_base_{method.attr.strip('_')}"] = inherited[method.attr]
        return changed(node, func=ast.Attribute(name(receiver), longer, ast.Load()))

    is_record = _has_decorator(definition, "dataclass") or "NamedTuple" in ast.unparse(definition.bases)  # type: ignore[arg-type]
    fields = [each for each in definition.body if isinstance(each, ast.AnnAssign)]
    for each in definition.body:
        if isinstance(each, ast.FunctionDef):
            receiver = next(iter(scopes.parameters(each.args)), "self")
            found[each.name] = mapped(each, partial(without_super, receiver=receiver))
        elif assigned_name(each):
            found[assigned_name(each)] = each
        elif isinstance(each, ast.AnnAssign) and each.value and not is_record:
            found[dotted(each.target)] = assign(each.target, each.value)
    if is_record and "__init__" not in found:
        found["__init__"] = _record_init(fields, "__post_init__" in found)
    return found


def _record_init(fields: list[ast.AnnAssign], has_post_init: bool) -> ast.stmt:
    lines = [f"self.{dotted(each.target)} = {dotted(each.target)}" for each in fields]
    lines += ["self.__post_init__()" if has_post_init else "pass"]
    made = ast.parse(f"def __init__(self, *{'_'}): {'; '.join(lines)}").body[0]
    assert isinstance(made, ast.FunctionDef)
    made.args.vararg = None
    made.args.args += [ast.arg(dotted(each.target)) for each in fields]
    made.args.defaults = [_default(each.value) for each in fields]
    return made


def _default(value: ast.expr | None) -> ast.expr:
    if isinstance(value, ast.Call) and dotted(value.func).endswith("field"):
        given = {each.arg: each.value for each in value.keywords}
        value = (
            ast.Call(given["default_factory"], [], []) if "default_factory" in given else given.get("default")
        )
    return value or ast.Constant(None)


def _has_decorator(node: ast.AST, wanted: str) -> bool:
    return any(wanted in ast.unparse(each) for each in getattr(node, "decorator_list", ()))


def _unbound(member: ast.stmt, instance: str) -> ast.stmt:
    """A method that names the instance where it named `self`."""
    if not isinstance(member, ast.FunctionDef):
        return member
    is_static, receiver = _has_decorator(member, "staticmethod"), member.args.args[:1]
    kept = [each for each in member.decorator_list if not dotted(each).endswith(("property", "method"))]
    if is_static or not receiver:
        return changed(member, decorator_list=kept)

    def registered(node: Any) -> Any:
        site = node.value if isinstance(node, ast.Expr) else None
        if not isinstance(site, ast.Call) or dotted(site.func) not in [f"{instance}.{e}" for e in _REGISTER]:
            return node
        key = getattr(site.args[0], "value", None) if site.args[1:] else None
        return (
            assign(ast.Attribute(name(instance), key, ast.Store()), site.args[1])
            if isinstance(key, str)
            else node
        )

    body = mapped(scopes.renamed(ast.Module(member.body, []), {receiver[0].arg: instance}), registered).body
    spec = member.args
    spec = changed(
        spec, args=spec.args[1:], defaults=spec.defaults[max(0, len(spec.defaults) - len(spec.args) + 1) :]
    )
    return changed(member, args=spec, body=body, decorator_list=kept)


def _at_the_top(member: ast.stmt, called: str, shared: set[str]) -> ast.stmt:
    if not isinstance(member, ast.FunctionDef):
        return changed(member, targets=[ast.Name(called, ast.Store())])
    stored = sorted(scopes.local_names(member) & shared)
    return changed(member, name=called, body=[ast.Global(stored)] * bool(stored) + member.body)
