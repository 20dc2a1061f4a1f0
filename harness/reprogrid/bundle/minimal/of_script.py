"""minimal.py for a script: the script itself, with whatever the harness did for it put into words."""

import ast
import math
import shutil
from collections.abc import Mapping
from pathlib import Path

from reprogrid.bundle.minimal.source import AS_REPORTED, MinimalScript
from reprogrid.bundle.timed import Timed
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import mebibytes
from reprogrid.support.encoding import decode
from reprogrid.support.folders import content_files
from reprogrid.support.formatting import formatted, parsed

_MOST_COPIED = 20 << 20  # bytes of data that the bundle then holds twice
_OURS = ("minimal.py", "README.md", "Dockerfile", "tox.ini")
_PEAK = "resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024"


def scripts(folder: Path, cell: Cell, files: Mapping[str, str], timed: Timed | None) -> list[MinimalScript]:
    """The last runs the script where it lies. The first is the script, if its files can lie beside it."""
    path = Path(files["script"])
    place = repr(str(path.relative_to("files")))
    start = "import os\nimport runpy\nimport sys\n\nos.chdir('files')\n"
    start += f"sys.argv, sys.path[0] = [{place}], os.path.dirname(os.path.abspath({place}))\n"
    indirect = MinimalScript(_checked(start + f"runpy.run_path({place}, run_name='__main__')\n", cell, timed))
    others = [each for each in content_files(folder / "files") if "files" / each != path]
    tops = {each.parts[0] for each in others}
    is_taken = any(
        each in _OURS or each.startswith("requirements") or (folder / each).exists() for each in tops
    )
    is_large = sum((folder / "files" / each).stat().st_size for each in others) > _MOST_COPIED
    if path.suffix != ".py" or is_taken or is_large or (others and len(path.parts) > 2):
        return [indirect]
    for each in others:
        (folder / each).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(folder / "files" / each, folder / each)
    code = decode((folder / path).read_bytes(), path.name)
    return [MinimalScript(_checked(code, cell, timed), standalone=not others), indirect]


def _with_time_limit(code: str, good: float, bad: float) -> str:
    check = f'assert time.perf_counter() - started < {math.sqrt(good * bad):.3g}, "too slow"'
    return _around(code, "time", "started = time.perf_counter()", f"{AS_REPORTED.format(good, bad)}\n{check}")


def _checked(code: str, cell: Cell, timed: Timed | None) -> str:
    """A script that is slow, or takes too much memory, exits with 0 unless it is made to measure that."""
    row = cell.row
    if timed:
        measure = timed.measure
        good, limit, bad = timed.figures()
        if measure.phase == "memory":
            return _around(code, "resource", "", f'assert {_PEAK} < {limit:.0f}, "MiB at the peak"')
        if measure.phase != "run":  # a GPU's memory is seen only from outside
            return code
        return _with_time_limit(code, good, bad)
    if growth := min((each.growth_mib for each in row.failures if each.growth_mib), default=None):
        return _around(
            code, "resource", f"before = {_PEAK}", f'assert {_PEAK} - before < {growth:g}, "MiB of growth"'
        )
    if row.limits.memory and any(each.kind == "memory" for each in row.failures):
        return _around(
            code, "resource", "", f'assert {_PEAK} < {mebibytes(row.limits.memory):g}, "MiB at the peak"'
        )
    return code


def _around(code: str, module: str, before: str, after: str) -> str:
    """`before` goes after the imports with which the script begins."""
    lines, end = code.splitlines(), 0
    if not (tree := parsed(code)):
        return code
    for statement in tree.body:
        is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        if not (is_text or isinstance(statement, ast.Import | ast.ImportFrom)):
            break
        end = statement.end_lineno or end
    rest = "\n".join(lines[end:]).strip("\n")
    return formatted("\n".join([*lines[:end], f"import {module}", "", *filter(None, [before, rest, after])]))
