"""What a script and its local modules import, and the packages to install for that."""

import ast
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from reprogrid.formats import notebook
from reprogrid.scenario.model import many
from reprogrid.scenario.sdk import Sdk
from reprogrid.support.distributions import distribution_of
from reprogrid.support.encoding import decode
from reprogrid.support.formatting import parsed

_IN_EVERY_ENVIRONMENT = ("numpy",)
_CATCHES_IMPORTS = ("ImportError", "ModuleNotFoundError", "Exception", "BaseException")
_IMPORTERS = ("import_module", "__import__")
_INSTALLS = re.compile(r"(?m)(?:pip3?(?: -\S+)* install |uv add |^# dependencies = \[)(.*(?:\n# +['\"].*)*)")
_IMPORT_LINE = re.compile(r"(?m)^[ \t]*(?:import [\w., ]+|from [\w.]+ import [\w, *]+)")


@dataclass(frozen=True)
class Import:
    module: str  # dotted; `from a import b` gives a.b, though b may be no module
    optional: bool = False  # the script goes on without it
    level: int = 0  # the dots of a relative import

    @property
    def top(self) -> str:
        return self.module.partition(".")[0]


@dataclass(frozen=True)
class Needs:
    requires: tuple[str, ...] = ()  # for a row's `requires`
    optional: tuple[str, ...] = ()  # modules that it does without. They are not installed
    unknown: tuple[str, ...] = ()  # neither local nor of a known package. They are not installed either


def needs_of(sources: Iterable[str], sdk: Sdk, local: Collection[str] = ()) -> Needs:
    """`sources` is the code of a script and its modules, and `local` has those modules' names."""
    provided, sources = provided_by(sdk), list(sources)
    declared = {each for source in sources for each in _declared(source)}
    requires, optional, unknown = set(), set(), set()
    for each in (each for source in sources for each in imports_in(source)):
        if each.level or each.top in local or each.top in sys.stdlib_module_names or each.top == "__main__":
            continue
        named = canonicalize_name(each.top)
        known = distribution_of(each.module) or (named if named in declared else None)
        is_sdk = each.top == sdk.package and known in (None, distribution_of(each.top))
        if is_sdk or known in provided:
            continue
        if each.optional:
            optional.add(each.top)
        elif known:
            requires.add(known)
        else:
            unknown.add(each.top)
    optional = {each for each in optional - unknown if distribution_of(each) not in requires}
    return Needs(*(tuple(sorted(each)) for each in (requires, optional, unknown)))


def needs_in(folder: Path, sdk: Sdk) -> Needs:
    """Of a folder that holds a script and only the modules that it uses."""
    files = sorted(file for file in folder.rglob("*") if file.suffix in (".py", ".so"))
    local = {part.partition(".")[0] for file in files for part in file.relative_to(folder).parts}
    if notebook.SHELL.stem in local:  # IPython is laid over the environment, so that it moves no version
        local.add("IPython")
    own = (file for file in files if file.suffix == ".py" and file.name != notebook.SHELL.name)
    sources = (decode(file.read_bytes(), file.name) for file in own)
    return needs_of(sources, sdk, local)


def provided_by(sdk: Sdk) -> set[str]:
    """The distributions that each of its environments has anyway."""
    own = {name for source in sdk.recipe.sources if (name := source.index)}
    own |= set(filter(None, [distribution_of(sdk.package)]))
    return {*_IN_EVERY_ENVIRONMENT, *own, *many(sdk.companions.parts), *many(sdk.companions.brought)}


def imports_in(source: str | bytes) -> list[Import]:
    """Code that is too new for this Python to parse is read line by line."""
    text = os.fsdecode(source)
    trees = [tree] if (tree := parsed(source)) else map(parsed, map(str.strip, _IMPORT_LINE.findall(text)))
    return list(dict.fromkeys(each for tree in trees if tree for each in _imports(tree, optional=False)))


def _declared(source: str) -> set[str]:
    """The packages that its author names: in a `pip install` line, or in inline script metadata."""
    if "get_ipython()" in source and (tree := parsed(source)):
        given = filter(None, map(notebook.given_to_ipython, notebook.walk(tree)))
        commands = "\n".join(f"{name} {line}\n{cell}" for name, line, cell in given).replace("\\\n", " ")
        source = re.sub("[;&|]", "\n", commands) + re.sub(r".*get_ipython\(\).*", "", source)
    words = (word for text in _INSTALLS.findall(source) for word in re.findall(r"\w[\w.-]*", text))
    return set(map(canonicalize_name, words))


def _imports(tree: ast.AST, *, optional: bool) -> Iterator[Import]:
    stack = [(tree, optional)]
    while stack:
        node, optional = stack.pop()
        children = [(each, optional) for each in (*ast.iter_child_nodes(node), *notebook.code_within(node))]
        match node:
            case ast.Import(names=names):
                yield from (Import(each.name, optional) for each in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                dotted = (".".join(filter(None, (module, each.name.strip("*")))) for each in names)
                yield from (Import(each, optional, level) for each in dotted)
            case ast.Call(func=called, args=[ast.Constant(value=str(name)), *_]):
                if _name(called) in _IMPORTERS and name[:1].isidentifier():
                    yield Import(name, optional)
            case ast.If(test=test, orelse=otherwise) if _name(test) == "TYPE_CHECKING":
                children = [(each, optional) for each in otherwise]
            case ast.Try(body=body, handlers=handlers, orelse=after) if any(map(_carries_on, handlers)):
                children = [(each, optional or each in body or each in after) for each, _ in children]
            case ast.With(items=[ast.withitem(context_expr=ast.Call(func=called, args=caught))]):
                if _name(called) == "suppress" and any(_name(each) in _CATCHES_IMPORTS for each in caught):
                    children = [(each, True) for each, _ in children]
        stack += reversed(children)


def _carries_on(handler: ast.ExceptHandler) -> bool:
    """A handler that only explains what to install, and stops, makes nothing optional."""
    caught = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    if not any(each is None or _name(each) in _CATCHES_IMPORTS for each in caught):
        return False
    return not any(
        isinstance(node, ast.Raise) or (isinstance(node, ast.Call) and _name(node.func) in ("exit", "quit"))
        for node in ast.walk(handler)
    )


def _name(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
