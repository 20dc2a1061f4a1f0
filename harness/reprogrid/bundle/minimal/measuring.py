"""Put into a script's minimal.py the measuring that the harness did for it."""

import ast
import math

from reprogrid.bundle.minimal.source import AS_REPORTED
from reprogrid.bundle.timed import Timed
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import mebibytes
from reprogrid.support.formatting import formatted, parsed

_PEAK = "resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024"


def _with_time_limit(code: str, good: float, bad: float) -> str:
    check = f'assert time.perf_counter() - started < {math.sqrt(good * bad):.3g}, "too slow"'
    return _around(code, "time", "started = time.perf_counter()", f"{AS_REPORTED.format(good, bad)}\n{check}")


def measured(code: str, name: str, cell: Cell, timed: Timed | None) -> str:
    """A script that is slow, or takes too much memory, exits with 0 unless it is made to measure that."""
    row = cell.row
    if name.endswith(".sh"):
        return _in_shell(code, timed)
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


def _in_shell(code: str, timed: Timed | None) -> str:
    """A shell has a clock, but cannot tell the memory of its programs."""
    if not timed or timed.measure.phase != "run":
        return code
    (good, limit, bad), (first, _, rest) = timed.figures(), code.partition("\n")
    before, built, commands = rest.rpartition(" || exit 125\n")
    check = f'[ $(($(date +%s%3N) - started)) -lt {1000 * limit:.0f} ] || {{ echo "too slow" >&2; exit 1; }}'
    lines = [
        f"{first}\n{before}{built}started=$(date +%s%3N)",
        commands.rstrip(),
        AS_REPORTED.format(good, bad),
        check,
    ]
    return "\n".join(lines) + "\n"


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
