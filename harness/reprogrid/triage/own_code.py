"""The user's own code in an attempt's traceback."""

import ast
import os
import re
from dataclasses import dataclass
from pathlib import Path

from reprogrid.formats import notebook
from reprogrid.formats.workload import Workload
from reprogrid.support.formatting import parsed
from reprogrid.verdict.observation import Observation

_FRAME = re.compile(r'(?m)^  File "(.*)", line (\d+)')
_IN_IPYTHON = re.compile(r"<(?:ipython-input-.*|unknown)>")
_CHECKER = re.compile(r"/(?:\w*testing|unittest|\w*test_util\w*|chex|_pytest)[/.]")


@dataclass(frozen=True)
class Frame:
    file: str  # as the traceback has it
    line: int
    own: Path | None  # that file in the workload's folder, if it is the user's
    inner: int | None = None  # the line within the code that `line` gave to IPython

    @property
    def is_check(self) -> bool:
        """Whether it is in a helper that compares values for its caller."""
        return bool(_CHECKER.search(self.file))

    def verdict(self) -> ast.Assert | ast.Raise | None:
        """The user's statement, if it is one by which the script itself decides that it has failed."""
        tree = parsed(self.own.read_bytes()) if self.own else None
        nodes = list(ast.walk(tree)) if tree else []
        if self.inner:
            calls = [each for each in nodes if isinstance(each, ast.Call) and _has(each, self.line)]
            nodes = [
                node for each in calls for code in notebook.code_within(each) for node in notebook.walk(code)
            ]
        checks = (each for each in nodes if isinstance(each, ast.Assert | ast.Raise))
        return next((each for each in checks if _has(each, self.inner or self.line)), None)


def _has(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or 0)


def frames_of(seen: Observation, workload: Workload) -> list[Frame]:
    """Of the exception that ended the attempt, innermost last."""
    stack = seen.python_stack.rpartition("Traceback (most recent call last)")[2]
    frames: list[Frame] = []
    for file, line in _FRAME.findall(stack):
        caller = next((each for each in reversed(frames) if each.own), None)
        if caller and _IN_IPYTHON.fullmatch(file):
            frames.append(Frame(file, caller.line, caller.own, int(line)))
        else:
            frames.append(Frame(file, int(line), _own(file, seen, workload)))
    return frames


def in_copy(path: str, seen: Observation, workload: Workload) -> Path | None:
    """Where a path lies within the attempt's copy of the folder, if it does."""
    top = str(seen.script).removesuffix(str(workload.script))
    if not os.path.isabs(path):
        return Path(os.path.normpath(path))
    return Path(os.path.normpath(path[len(top) :])) if top and path.startswith(top) else None


def _own(file: str, seen: Observation, workload: Workload) -> Path | None:
    inside = Path(str(workload.script)) if file == seen.script else in_copy(file, seen, workload)
    is_users = inside and inside.name != notebook.SHELL.name and (workload.folder / inside).is_file()
    return workload.folder / inside if inside and is_users else None
