"""Smoke tests that take too long to run for every row, such as that of torch.compile."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from reprogrid.execution.host import Host
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Subject
from reprogrid.support.encoding import encoding_of
from reprogrid.support.folders import content_files


def further_smoke_tests(cell: Cell, host: Host) -> Iterator[Cell]:
    """The cell with each that its scripts or options call for, as its SDK's only one."""
    recipe = cell.sdk.recipe
    if not recipe.smoke_for:
        return
    text = "\n".join(f"{name}: {value}".lower() for name, value in cell.row.options.items())
    if cell.row.script:
        workload = host.workload(cell)
        text = host.once(("code", workload.key), lambda: _code(workload.folder, str(workload.script)))
    for pattern, script in recipe.smoke_for.items():
        if re.search(pattern, text, re.MULTILINE):
            only = replace(recipe, smoke=Subject(script=script), smoke_for={})
            yield replace(cell, sdk=replace(cell.sdk, recipe=only))


def _code(folder: Path, script: str) -> str:
    files = {Path(script), *(name for name in content_files(folder) if Path(name).suffix == ".py")}
    contents = ((folder / name).read_bytes() for name in files)
    return "\n".join(data.decode(encoding_of(data), "replace") for data in contents)
