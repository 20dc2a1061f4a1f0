"""Edits that keep a script from changing what lies outside its folder, so that it can run in the sandbox."""

import ast
import os
from collections.abc import Iterator

from reprogrid.formats.script import modules
from reprogrid.formats.script.identity import stack_of
from reprogrid.formats.script.source import ScriptSource
from reprogrid.formats.script.syntax import Change, changed, edited, number, to, walk
from reprogrid.verdict.observation import Observation

_FOLDER = "scratch"


def kept_inside(source: ScriptSource, refused: Observation, *, may_drop: bool) -> Iterator[ScriptSource]:
    merged = next((each.apply(source) for each in modules.own_modules(source)), None)
    for each in filter(None, (source, merged)):
        if moved := _moved_inside(each, str(refused.refused)):
            yield moved
            break
    for statement in stack_of(source, refused)[-1:] if may_drop else ():
        yield source.edited({number(statement): to(None)})


def _moved_inside(source: ScriptSource, target: str) -> ScriptSource | None:
    """Each full path that leads to the target becomes one in a new folder of the script's own."""
    changes: dict[int, Change] = {}
    for node in walk(source.tree):
        path = node.value if isinstance(node, ast.Constant) else None
        if isinstance(path, str) and path.startswith("/") and path.strip("/") and "\0" not in path:
            start, name = os.path.realpath(path), os.path.basename(path.rstrip("/"))
            if target.startswith(start):
                changes[number(node)] = to(ast.Constant(f"{_FOLDER}/{name}" + "/" * path.endswith("/")))
                folder = os.path.dirname(f"{_FOLDER}/{name}{target.removeprefix(start)}")
    if not changes:
        return None
    tree = edited(source.tree, changes)
    making = ast.parse(f"import os\nos.makedirs({folder!r}, exist_ok=True)").body
    place = next(at for at, each in enumerate(source.tree.body) if changes.keys() & map(number, walk(each)))
    return source.with_tree(changed(tree, body=[*tree.body[:place], *making, *tree.body[place:]]))
