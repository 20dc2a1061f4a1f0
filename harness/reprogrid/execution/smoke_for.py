"""Smoke tests that take too long to run for every row, such as that of torch.compile."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from reprogrid.execution.host import Host
from reprogrid.formats.workload import Workload
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Subject
from reprogrid.support.encoding import encoding_of
from reprogrid.workloads.registry import kind_of


def further_smoke_tests(cell: Cell, host: Host) -> Iterator[Cell]:
    """The cell with each that its scripts or options call for, as its SDK's only one."""
    recipe = cell.sdk.recipe
    if not recipe.smoke_for:
        return
    text = "\n".join(f"{name}: {value}".lower() for name, value in cell.row.options.items())
    if kind_of(cell.row).is_code:
        workload = host.workload(cell)
        text = host.once(("code", workload.key), lambda: _code(workload))
    for pattern, script in recipe.smoke_for.items():
        if re.search(pattern, text, re.MULTILINE):
            only = replace(recipe, smoke=Subject(script=script), smoke_for={})
            yield replace(cell, sdk=replace(cell.sdk, recipe=only))


def _code(workload: Workload) -> str:
    files = kind_of(workload).code_files(workload)
    contents = ((workload.folder / name).read_bytes() for name in files if name.suffix != ".ipynb")
    return "\n".join(data.decode(encoding_of(data), "replace") for data in contents)
