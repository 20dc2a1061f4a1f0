"""The minimal.py of a script: the script itself, with whatever it takes to fail by itself in the bundle."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from reprogrid.bundle.minimal.source import AS_REPORTED, Script, peak_under
from reprogrid.bundle.timed import Timed
from reprogrid.support.encoding import decode


def scripts(folder: Path, name: str, timed: Timed | None) -> Iterator[Script]:
    """`name` is that of the script which repro.py runs. The last one may read the bundle's files."""
    path = PurePosixPath(name)
    code = decode((folder / name).read_bytes(), name)
    if path.parts[0] != "files":  # it lies at the top, beside its data
        yield Script(_asserted(code, timed))
        return
    if path.suffix == ".py":
        yield Script(_asserted(code, timed), standalone=True)
    inside = path.relative_to("files")
    lines = [
        "import os, runpy, sys",
        "",
        'os.chdir("files")',
        f"sys.path[0], sys.argv[0] = os.path.abspath({str(inside.parent)!a}), {str(inside)!a}",
        'runpy.run_path(sys.argv[0], run_name="__main__")',
    ]
    yield Script(_asserted("\n".join(lines) + "\n", timed))


def _asserted(code: str, timed: Timed | None) -> str:
    """A script that is merely slower, or takes more memory, would exit with 0."""
    if timed is None:
        return code
    good, limit, bad = timed.figures()
    lines = code.rstrip("\n").split("\n")
    if timed.measure.phase == "memory":
        return "\n".join([*lines, *peak_under(round(limit))]) + "\n"
    imports: list[ast.stmt] = []
    with suppress(SyntaxError):  # it may be for a newer Python than ours
        imports = [each for each in ast.parse(code).body if isinstance(each, ast.Import | ast.ImportFrom)]
    place = (imports[-1].end_lineno or 0) if imports else 0
    lines[place:place] = ["from time import perf_counter", "", "started = perf_counter()"]
    check = f'assert perf_counter() - started < {limit:.3g}, "it took %.3g s" % (perf_counter() - started)'
    return "\n".join([*lines, AS_REPORTED.format(good, bad), check]) + "\n"
