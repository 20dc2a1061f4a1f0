"""The optional lab file: what one machine knows about its devices, images and vendor files."""

import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from reprogrid.scenario.model import Format, Text, Texts
from reprogrid.support import yaml_file


class LabDevice(Format, frozen=True, kw_only=True):
    """Describes the discovered devices that `match` names, or declares one by its `kind`."""

    match: Text | None = None
    kind: str | None = None
    name: Text | None = None
    model: Text | None = None
    nodes: Texts | None = None
    tags: Texts | None = None
    exclude: bool = False
    check: Text | None = None
    reset: Text | None = None


class Lab(Format, frozen=True, kw_only=True):
    """Settings of one machine."""

    format: Annotated[int, Meta(ge=1, le=1)] = 1
    devices: tuple[LabDevice, ...] = ()
    base_image: str = "debian:12"
    images: dict[str, str] = {}
    pull: bool = True
    gpu_passthrough: Literal["request", "cdi"] = "request"
    gpu_wait: Annotated[float, Meta(ge=0)] = 30  # seconds, for a GPU that others are using
    vendor: str | None = None
    checksums: dict[str, Text] = {}


def load_lab(project_root: Path) -> Lab:
    """Read REPROGRID_LAB, or else the project's lab.yaml. Variables override the file."""
    chosen = os.environ.get("REPROGRID_LAB")
    own = [path for name in ("lab.yaml", "lab.yml") if (path := project_root / name).is_file()]
    lab = _read(Path(chosen) if chosen else own[0]) if chosen or own else Lab()
    return replace(
        lab,
        vendor=os.environ.get("REPROGRID_VENDOR") or lab.vendor,
        base_image=os.environ.get("REPROGRID_BASE_IMAGE") or lab.base_image,
        pull=lab.pull and os.environ.get("REPROGRID_PULL") != "0",
    )


def _read(path: Path) -> Lab:
    document = yaml_file.read(path, Lab)
    lab = msgspec.convert(document.data, Lab)
    for number, device in enumerate(lab.devices):
        if bool(device.match) == bool(device.kind) or (device.kind and not device.name):
            document.fail(
                ("devices", number),
                "neither describes nor declares a device",
                "Give 'match' for a discovered device, or 'kind' and 'name' for one of your own.",
            )
    if lab.vendor and "://" not in lab.vendor:
        return replace(lab, vendor=str(path.parent.resolve() / Path(lab.vendor).expanduser()))
    return lab
