"""Put into a script's minimal.py the measuring that the harness did for it."""

import ast
import math
import shlex

from reprogrid.bundle.minimal.source import AS_REPORTED
from reprogrid.bundle.timed import Timed
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import mebibytes
from reprogrid.support.formatting import formatted, parsed

_PEAK = "resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024"
_SAMPLING = """\
sizes = []  # resident MiB, fifty times a second

def check():
    signal.setitimer(signal.ITIMER_REAL, 0)
    grown = max(sizes[len(sizes) // 2 :]) - sizes[len(sizes) // 2] if sizes else 0
    assert grown < {limit:.3g}, "leaked %.0f MiB in the second half of the run" % grown

def sample(*_):
    with open("/proc/self/statm") as file:
        sizes.append(int(file.read().split()[1]) * resource.getpagesize() / 2**20)
{ending}
signal.signal(signal.SIGALRM, sample)
signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
"""
_ENDING = """\
    if len(sizes) == {samples}:  # it may never end by itself
        check()
        raise SystemExit
"""
_PRINTING = """\
if "CHECKED" not in os.environ:  # it runs itself, to see what it prints
    command, env = [sys.executable, __file__], dict(os.environ, CHECKED="1")
    ran = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    print(ran.stdout.decode(errors="replace"))
    ran.check_returncode()
    assert re.search({pattern!r}, ran.stdout.decode(errors="replace"), re.M), "it prints another answer"
    sys.exit()
"""


def _with_time_limit(code: str, good: float, bad: float) -> str:
    check = f'assert time.perf_counter() - started < {math.sqrt(good * bad):.3g}, "too slow"'
    return _around(code, "time", "started = time.perf_counter()", f"{AS_REPORTED.format(good, bad)}\n{check}")


def measured(code: str, name: str, cell: Cell, timed: Timed | None) -> str:
    """A script that is slow, or takes too much memory, exits with 0 unless it is made to measure that."""
    row = cell.row
    if name.endswith(".sh"):
        return _printing(code, row.failures[0].lacks) if row.failures[0].lacks else _in_shell(code, timed)
    if timed:
        measure = timed.measure
        good, limit, bad = timed.figures()
        if measure.phase == "memory":
            return _around(code, "resource", "", f'assert {_PEAK} < {limit:.0f}, "MiB at the peak"')
        if measure.phase != "run":  # a GPU's memory is seen only from outside
            return code
        return _with_time_limit(code, good, bad)
    if leak := min((each.leak_mib for each in row.failures if each.leak_mib), default=None):
        # Twice the watch, which does not count the time that other work takes.
        ending = _ENDING.format(samples=math.ceil(100 * row.watch)) if row.watch else ""
        return _around(
            code, "resource\nimport signal", _SAMPLING.format(limit=leak / 3, ending=ending), "check()"
        )
    for pattern in filter(None, (each.lacks for each in row.failures)):
        return _around(
            code, "\nimport ".join(("os", "re", "subprocess", "sys")), _PRINTING.format(pattern=pattern), ""
        )
    if growth := min((each.growth_mib for each in row.failures if each.growth_mib), default=None):
        return _around(
            code, "resource", f"before = {_PEAK}", f'assert {_PEAK} - before < {growth:g}, "MiB of growth"'
        )
    if row.limits.memory and any(each.kind == "memory" for each in row.failures):
        return _around(
            code, "resource", "", f'assert {_PEAK} < {mebibytes(row.limits.memory):g}, "MiB at the peak"'
        )
    return code


def _printing(code: str, pattern: str) -> str:
    first, _, rest = code.partition("\n")
    before, built, commands = rest.rpartition(" || exit 125\n")
    check = f"grep -qP {shlex.quote(pattern)} <<EOF || {{ echo 'it prints another answer' >&2; exit 1; }}"
    start = f"{first}\n{before}{built}printed=$({{"
    return "\n".join(
        [start, commands.rstrip(), "} 2>&1)", 'printf "%s\\n" "$printed"', check, "$printed", "EOF\n"]
    )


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
