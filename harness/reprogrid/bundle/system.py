"""The part of a bug report that says where the failure was seen."""

import platform
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from reprogrid.bundle import variables
from reprogrid.bundle.privacy import Masker
from reprogrid.devices.device import Device
from reprogrid.devices.sysfs import cpu
from reprogrid.ledger.privacy import scrubber
from reprogrid.ledger.record import Hardware
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import many

_CUDA_LIBRARIES = {
    "CUDA": re.compile(r"nvidia.cuda.runtime(.cu\d+)?|cudatoolkit|cuda.cudart"),
    "cuDNN": re.compile(r"nvidia.cudnn(.cu\d+)?|cudnn"),
}


def describe(
    cell: Cell,
    python: str | None,
    packages: Mapping[str, str],
    device: Device | Hardware | None,
    threads: int,
) -> Iterator[str]:
    source, kind, processor = cell.release.source, cell.row.need.kind, cpu(Path("/"))
    versions = {name.rpartition("/")[2].lower(): each.partition(" ")[0] for name, each in packages.items()}
    origin = (
        f"wheel: {Path(cell.release.wheel).name}"
        if cell.release.wheel
        else f"released package: {source.index or source.conda}"
        if source.index or source.conda
        else "the reporter's own installation"
    )
    yield f"{name_of(cell)} ({origin})"
    asked = [*many(cell.sdk.companions.reported), "numpy"]
    others = [f"{name} {versions[name]}" for name in asked if name in versions]
    yield ", ".join([f"Python {python or 'of its image'}", *others])
    yield f"OS: {cell.image or _system()} on {platform.machine()}"
    yield f"CPU: {processor.model} ({' '.join(processor.flags)})"
    if kind == "cuda":
        yield from _gpu(device, versions)
    else:
        model = cell.device_model or (device.model if device and kind != "cpu" else None)
        driver = f", driver {device.driver}" if device and device.driver else ""
        yield f"Device: {kind}" + (f" ({model}{driver})" if model else "")
    yield f"Threads: {threads}"
    yield from _settings(cell)


def name_of(cell: Cell) -> str:
    return f"{cell.sdk.recipe.title or cell.sdk.name} {cell.release.version}"


def _system() -> str:
    try:
        return platform.freedesktop_os_release().get("PRETTY_NAME", "Linux")
    except OSError:
        return "Linux"


def _gpu(device: Device | Hardware | None, versions: Mapping[str, str]) -> Iterator[str]:
    if device:
        facts = [
            device.model,
            device.memory_mib and f"{device.memory_mib} MiB",
            device.compute_capability and f"compute capability {device.compute_capability}",
        ]
        yield f"GPU: {', '.join(str(each) for each in facts if each)}"
        supports = f", which supports CUDA up to {device.cuda_version}" if device.cuda_version else ""
        yield f"Driver: {device.driver or 'unknown'}{supports}"
    else:
        yield "GPU and driver: not recorded"
    for library, package in _CUDA_LIBRARIES.items():
        if found := [f"{each} ({name})" for name, each in versions.items() if package.fullmatch(name)]:
            yield f"{library}: {', '.join(found)}"
        elif library == "CUDA":
            yield "CUDA: no package brings it, so the SDK's own or the machine's"


def _settings(cell: Cell) -> Iterator[str]:
    masker, scrub, left_out = Masker.of([cell]), scrubber(cell.folder), variables.left_out(cell)
    for name, value in masker.data(cell.sdk.recipe.env | cell.release.source.env).items():
        own = " (a place on the reporter's machine: set your own)" if variables.own_paths(value) else ""
        yield f"{name} = {scrub(value)}{own}"
    for name, value in masker.data(cell.row.env | cell.row.options).items():
        if name not in left_out:
            yield f"{name} = {scrub(str(value))}"
    if cell.row.limits.stack:
        yield f"Stack limit: {cell.row.limits.stack}"
