"""Bring the script's own modules into it, and leave behind the files that it does not need."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

from reprogrid.formats.script import scopes
from reprogrid.formats.script.source import Edit, ScriptSource
from reprogrid.formats.script.syntax import (
    Change,
    assign,
    changed,
    cloned,
    dotted,
    edited,
    name,
    number,
    statements,
    to,
    walk,
)


def own_modules(source: ScriptSource) -> Iterator[Edit]:
    if source.modules:
        yield Edit("merge", _merged)


def files(source: ScriptSource) -> Iterator[Edit]:
    for each in source.files:
        yield Edit(("file", each, source.statements), partial(_without, each))


def _without(file: str, source: ScriptSource) -> ScriptSource:
    modules = {path: tree for path, tree in source.modules.items() if path != file}
    return replace(source, files=tuple(each for each in source.files if each != file), modules=modules)


def _merged(source: ScriptSource) -> ScriptSource | None:
    merger = _Merger(source)
    tree = merger.resolved(source.tree, PurePosixPath(source.path).parent, scopes.binds(source.tree))
    if not merger.done:
        return None
    future = [e for e in tree.body if isinstance(e, ast.ImportFrom) and e.module == "__future__"]
    tree = changed(tree, body=[*future[:1], *(each for each in tree.body if each not in future)])
    for path in merger.done:
        source = _without(path, source)
    return source.with_tree(tree)


class _Merger:
    def __init__(self, source: ScriptSource) -> None:
        self.modules, self.top = source.modules, PurePosixPath(source.path).parent
        self.done: dict[str, dict[str, str]] = {}  # for each file, what its names have become
        self.imported = scopes.imports(source.tree)
        self.taken: set[str] = set()
        self.inner = set().union(*map(scopes.inner_names, [source.tree, *source.modules.values()]))

    def resolved(self, tree: ast.Module, folder: PurePosixPath, own: set[str]) -> ast.Module:
        """Each import of a module of the script's gives way to that module's code, the first time."""
        changes: dict[int, Change] = {}
        known: dict[str, str] = {}  # the files of modules, by the dotted names that stand for them here
        self.taken |= own - {
            e.name
            for s in statements(tree)
            if isinstance(s, ast.ImportFrom)
            for e in s.names
            if not e.asname and self._file(folder, s.level, s.module or "")
        }
        for statement in statements(tree, deep=False):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                changes[number(statement)] = to(self._import(statement, folder, known))
        for node in walk(tree):
            if isinstance(node, ast.Attribute):
                names = self.done.get(known.get(dotted(node.value), ""), {})
                if node.attr in names:
                    changes[number(node)] = to(ast.Name(names[node.attr], node.ctx))
        return edited(tree, changes)

    def _import(
        self, statement: ast.Import | ast.ImportFrom, folder: PurePosixPath, known: dict[str, str]
    ) -> list[ast.stmt]:
        code: list[ast.stmt] = []
        left = []
        level, module = getattr(statement, "level", 0), getattr(statement, "module", None) or ""
        for each in statement.names:
            called = each.asname or each.name
            if file := self._file(folder, level, f"{module}.{each.name}"):
                code += self._code(file)
                known[called] = file
            elif isinstance(statement, ast.ImportFrom) and (file := self._file(folder, level, module)):
                code += self._code(file)
                names = self.done[file]
                pairs = names.items() if called == "*" else [(called, names.get(each.name, each.name))]
                code += [assign(here, name(there)) for here, there in pairs if here != there]
            else:
                left.append(each)
        return [changed(statement, names=left)] * bool(left) + code

    def _file(self, folder: PurePosixPath, level: int, module: str) -> str | None:
        starts = [[folder, *folder.parents][level - 1 : level]] if level else [[self.top, PurePosixPath()]]
        for start in starts[0]:
            place = start.joinpath(*filter(None, module.split(".")))
            for path in (f"{place}.py", str(place / "__init__.py")):
                if path in self.modules:
                    return path
        return None

    def _code(self, file: str) -> list[ast.stmt]:
        if file in self.done:
            return []
        tree = cloned(self.modules[file])
        body = [
            each
            for each in tree.body
            if "__name__ == '__main__'" not in ast.unparse(getattr(each, "test", ast.Pass()))
        ]
        tree, names = changed(tree, body=body), self.done.setdefault(file, {})
        imported, own = scopes.imports(tree), scopes.binds(tree)
        for each in sorted(own):
            is_same = each in imported and self.imported.setdefault(each, imported[each]) == imported[each]
            names[each] = (
                each
                if is_same or each not in self.taken
                else scopes.fresh(each, self.taken | own | self.inner)
            )
        tree = scopes.renamed(tree, {old: new for old, new in names.items() if old != new})
        return self.resolved(tree, PurePosixPath(file).parent, {*names.values()}).body
