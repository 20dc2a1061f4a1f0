"""The environment variables that a bundle sets. It carries nothing else of the harness's."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from reprogrid.bundle.privacy import Masker
from reprogrid.devices.device import Device
from reprogrid.execution.jobs import HOST_CPU
from reprogrid.runners import passthrough
from reprogrid.scenario.cell import Cell
from reprogrid.support import variables

HERE = "{bundle}"  # repro.py puts its own folder in this place
_ON_ANY_MACHINE = re.compile(r"/(?:(?:usr|lib\w*|s?bin|etc|opt|dev|proc|sys)(?:/.*)?|(?:var/)?tmp/?|)")


def common(cell: Cell, iterations: int, masker: Masker) -> dict[str, str]:
    """The scenario's. One that names a file which the bundle lacks is left out: verifying must notice."""
    row, kind = cell.row, cell.row.need.kind
    hidden = {"CUDA_VISIBLE_DEVICES": kind != "cuda", "ROCR_VISIBLE_DEVICES": kind != "amd-gpu"}
    own = {name: _relocated(value, cell) for name, value in row.env.items() if name not in left_out(cell)}
    return {
        **masker.data(own),
        **variables.for_params(masker.data(cell.params)),
        **{name: "" for name, is_hidden in hidden.items() if is_hidden},
        **variables.NO_TELEMETRY,
        "REPROGRID_DEVICE": kind,
        "REPROGRID_THREADS": str(row.sdk_threads),
        "REPROGRID_ITERATIONS": str(iterations or 1),
    }


def of_release(cell: Cell, masker: Masker) -> dict[str, str]:
    """What sdk.yaml gives one release, over the harness's defaults."""
    row = cell.row
    defaults = {"OMP_NUM_THREADS": str(row.sdk_threads), "OPENBLAS_NUM_THREADS": str(row.cores)}
    return {**defaults, "LANG": "C.UTF-8", **masker.data(cell.sdk.recipe.env | cell.release.source.env)}


def of_device(cell: Cell) -> dict[str, str]:
    """Only the reader knows which device to use, so these are mere defaults."""
    kind = cell.row.need.kind
    device = HOST_CPU if kind == "cpu" else Device(kind=kind, id=kind, model="")
    found = passthrough.variables(device, in_container=False)
    return {name: value for name, value in found.items() if name.startswith("REPROGRID_")}


def left_out(cell: Cell) -> list[str]:
    return [name for name, value in cell.row.env.items() if own_paths(_relocated(value, cell))]


def own_paths(value: str) -> list[str]:
    """The files and folders in a variable's value that only this machine has."""
    places = value.split(os.pathsep)
    return [each for each in places if each[:1] == "/" and os.path.exists(each) and not is_standard(each)]


def is_standard(place: str) -> bool:
    return bool(_ON_ANY_MACHINE.fullmatch(place))


def named_files(cell: Cell) -> Mapping[Path, Path]:
    """What the variables name inside the scenario's folder, and its place under the bundle's files/."""
    places = (Path(each) for value in cell.row.env.values() for each in own_paths(value))
    return {each: each.relative_to(cell.folder) for each in places if _is_inside(each, cell.folder)}


def _relocated(value: str, cell: Cell) -> str:
    inside = named_files(cell)
    return os.pathsep.join(
        f"{HERE}/files/{inside[Path(each)]}" if Path(each) in inside else each
        for each in value.split(os.pathsep)
    )


def _is_inside(place: Path, folder: Path) -> bool:
    return place.is_relative_to(folder) and ".." not in place.parts
