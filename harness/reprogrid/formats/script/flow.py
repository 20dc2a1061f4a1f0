"""Data flow: which statements can matter to the one that fails."""

import ast
from collections.abc import Collection, Iterator

from reprogrid.formats.script import scopes
from reprogrid.formats.script.source import Edit, ScriptSource, edit
from reprogrid.formats.script.syntax import (
    DEFINITIONS,
    FUNCTIONS,
    blocks,
    changed,
    dotted,
    edited,
    note,
    number,
    own_parts,
    root_of,
    statements,
    to,
    walk,
)

_OUTPUT = ("print", "logging", "pprint", "sys.stdout", "sys.stderr", "time.sleep", "matplotlib", "tqdm")
_CONTAINERS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp)
_JUMPS = (ast.Return, ast.Raise, ast.Break, ast.Continue)


class _Slicer:
    """Walks backwards, with the names whose values are still to be read."""

    def __init__(self, tree: ast.Module, roots: Collection[ast.stmt], *, has_effects: bool) -> None:
        self.roots, self.has_effects = roots, has_effects
        self.imported = scopes.imports(tree)
        self.kept: set[ast.stmt] = set()
        self.always: set[str] = set()  # read by a function, and so at any time
        assignments = [each for each in statements(tree) if isinstance(each, ast.Assign)]
        self.loggers = {
            dotted(each.targets[0]) for each in assignments if self._full(each.value).startswith("logging.")
        }
        self.containers = {dotted(e.targets[0]) for e in assignments if isinstance(e.value, _CONTAINERS)}
        before = None
        while before != (len(self.kept), len(self.always)):
            before = len(self.kept), len(self.always)
            self._block(tree.body, set(), None)

    def _block(self, block: list[ast.stmt], live: set[str], own: set[str] | None) -> set[str]:
        """`own` has the variables that a function makes for itself. At the top it is None."""
        for statement in reversed(block):
            live = self._statement(statement, live, own)
        return live

    def _statement(self, statement: ast.stmt, live: set[str], own: set[str] | None) -> set[str]:
        inner = [] if isinstance(statement, DEFINITIONS) else list(blocks(statement))
        if inner:
            return self._compound(statement, inner, live, own)
        used = list(scopes.uses(statement))
        bound = {each.name for each in used if each.how == "bind" and not each.is_later}
        is_outer = own is not None and isinstance(statement, ast.Assign | ast.AugAssign) and bound - own
        wanted = live | self.always
        if not (statement in self.roots or bound & wanted or is_outer or self._acts(statement, wanted, own)):
            return live
        self.kept.add(statement)
        if not isinstance(statement, DEFINITIONS):
            self.always |= {each.name for each in used if each.is_later}
            # `import a.b` after `import a` adds to it.
            rest = live if isinstance(statement, ast.Import) else live - bound
            return rest | {each.name for each in used if each.how == "read"}
        self._definition(statement)
        return live - bound | {each.name for each in used if each.how == "read" and not each.is_later}

    def _definition(self, statement: ast.stmt) -> None:
        if isinstance(statement, FUNCTIONS):
            own = scopes.local_names(statement)
            self.always |= self._block(statement.body, set(), own) - own
            return
        for each in statements(statement, deep=False):
            self.kept.add(each)
            if isinstance(each, DEFINITIONS):
                self._definition(each)

    def _compound(
        self, statement: ast.stmt, inner: list[list[ast.stmt]], live: set[str], own: set[str] | None
    ) -> set[str]:
        heads = [each for each in ast.iter_child_nodes(statement) if not isinstance(each, ast.stmt)]
        heads = [
            part
            for e in heads
            for part in (_head(e) if hasattr(e, "body") and not isinstance(e, ast.expr) else [e])
        ]
        used = list(scopes.uses_in(heads))
        before = None
        while before != live:  # a loop reads what its last turn left
            before = live
            found = [self._block(block, live, own) for block in inner]
            is_plain = isinstance(statement, ast.With)
            after = set().union(*found) if is_plain else live.union(*found)
            is_bound = any(each.how == "bind" and each.name in after | self.always for each in used)
            if statement in self.roots or is_bound or any(e in self.kept for block in inner for e in block):
                self.kept.add(statement)
                after = after - {e.name for e in used if e.how == "bind"} if is_plain else after
                after |= {each.name for each in used if each.how == "read"}
            if not isinstance(statement, ast.For | ast.While | ast.Try):
                return after
            live = after
        return live

    def _acts(self, statement: ast.stmt, wanted: set[str], own: set[str] | None) -> bool:
        """Whether it may matter in some way other than by binding a name."""
        if isinstance(statement, ast.Global | ast.Nonlocal):
            return True
        if isinstance(statement, ast.Return) or any(
            isinstance(e, ast.Yield | ast.YieldFrom) for e in own_parts(statement)
        ):
            return True
        if isinstance(statement, _JUMPS):
            is_error = isinstance(statement, ast.Raise) and "SystemExit" not in scopes.reads(statement)
            return own is not None or not is_error
        if isinstance(statement, ast.ImportFrom):
            return statement.names[0].name == "*" or statement.module == "__future__"
        targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
        parts = [part for each in targets if each for part in walk(each)]
        stores = {root_of(each) for each in parts if isinstance(each, ast.Attribute | ast.Subscript)}
        if stores & (wanted | self.imported.keys()) or (stores and own is not None):
            return True
        if not isinstance(statement, ast.Expr) or isinstance(statement.value, ast.Constant):
            return False
        value, start = statement.value, root_of(statement.value)
        if start in self.loggers or f"{self._full(value)}.".startswith(tuple(f"{e}." for e in _OUTPUT)):
            return False
        if start in self.containers and own is None:
            return start in wanted
        if start in self.imported:  # a setting; or work on its arguments, which is as good as any other
            is_setting = not scopes.reads(value) - self.imported.keys()
            return (
                self.has_effects
                or is_setting
                or "seed" in self._full(value)
                or self._full(value).endswith("_")
            )
        return self.has_effects or own is not None or start in wanted

    def _full(self, node: ast.AST) -> str:
        start, dot, rest = dotted(node.func if isinstance(node, ast.Call) else node).partition(".")
        return self.imported.get(start, start) + dot + rest


def _head(part: ast.AST) -> list[ast.AST]:
    """Of an `except` or a `case`."""
    return [each for each in ast.iter_child_nodes(part) if not isinstance(each, ast.stmt)]


def slice_of(tree: ast.Module, roots: Collection[ast.stmt], *, has_effects: bool = True) -> set[ast.stmt]:
    """With `has_effects`, any call that is made for its effect is taken to matter."""
    return _Slicer(tree, roots, has_effects=has_effects).kept


def _dead(source: ScriptSource, *, has_effects: bool) -> list[ast.stmt]:
    every = list(statements(source.tree))
    roots = {each for each in every if note(each).is_anchor or note(each).needed or note(each).on_path}
    kept = slice_of(source.tree, roots, has_effects=has_effects)
    gone = {each for each in every if each not in kept and not isinstance(each, ast.Pass)}
    inner = {part for each in gone for part in statements(each)}
    return [each for each in every if each in gone and each not in inner]


def dead_statements(source: ScriptSource) -> Iterator[Edit]:
    """Last first, so that no name loses its binding before its readers have gone."""
    for each in reversed(_dead(source, has_effects=True)):
        yield edit(("drop", number(each)), {number(each): to(None)})


def idle_calls(source: ScriptSource) -> Iterator[Edit]:
    """Calls on what nothing reads again. They could still act through an alias, as an optimiser does."""
    dead = _dead(source, has_effects=False)
    for each in dead:
        if any(isinstance(part, ast.Expr) for part in [each, *statements(each)]):
            yield edit(("drop", number(each)), {number(each): to(None)})


def swept(source: ScriptSource) -> ScriptSource:
    """Without the statements and the imported names that an edit has left unused."""
    source = source.edited({number(each): to(None) for each in _dead(source, has_effects=True)})
    read = {each.id for each in walk(source.tree) if isinstance(each, ast.Name)}

    imports = [each for each in statements(source.tree) if isinstance(each, ast.Import | ast.ImportFrom)]

    def trimmed(node: ast.AST) -> ast.AST:
        if not isinstance(node, ast.Import | ast.ImportFrom) or note(node).needed:
            return node
        names = [each for each in node.names if scopes.binds(each) & read]
        return changed(node, names=names) if 0 < len(names) < len(node.names) else node

    return source.with_tree(edited(source.tree, dict.fromkeys(map(number, imports), trimmed)))
