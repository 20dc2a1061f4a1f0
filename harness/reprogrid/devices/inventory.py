"""The devices that this machine offers: those discovered, as the lab file amends them."""

from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from reprogrid.devices import nvidia, sysfs
from reprogrid.devices.device import USB_KINDS, Device, describe, fits
from reprogrid.scenario.lab import Lab, LabDevice
from reprogrid.scenario.model import DeviceNeed, many
from reprogrid.support.errors import Blocked

_HOW_TO_GET = {
    "cuda": "Use a machine with such an NVIDIA GPU and its driver",
    "intel-gpu": "Use a machine with an Intel GPU and its render node in /dev/dri",
    "amd-gpu": "Use a machine with an AMD GPU and the amdgpu driver",
    "ncs": "Plug in a Movidius Neural Compute Stick (USB 03e7:2150)",
    "ncs2": "Plug in a Neural Compute Stick 2 (USB 03e7:2485)",
    "coral": "Plug in a Coral USB Accelerator (USB 1a6e:089a)",
    "cpu": "Use a machine with such a CPU",
}


def discover(lab: Lab, root: Path = Path("/"), kind: str | None = None) -> list[Device]:
    """With `kind`, only the bus on which that kind is found is looked at."""
    found: list[Device] = []
    if kind in (None, "cpu"):
        found.append(sysfs.cpu(root))
    if kind in (None, "cuda"):
        found += nvidia.gpus()
    if kind in (None, "intel-gpu", "amd-gpu"):
        found += sysfs.render_gpus(root)
    if kind in (None, *USB_KINDS):
        found += sysfs.sticks(root)
    devices = [amended for device in found if (amended := _amended(device, lab))]
    return devices + [_declared(entry) for entry in lab.devices if entry.kind and not entry.exclude]


def fitting(devices: list[Device], need: DeviceNeed, model: str | None = None) -> list[Device]:
    """The devices that meet a need. Raises Blocked if there is none."""
    if found := [device for device in devices if fits(device, need, model)]:
        return found
    others = sorted({device.model for device in devices if device.kind == need.kind})
    how = _HOW_TO_GET.get(need.kind, "Declare one in the lab file")
    if any(tag.startswith("TODO-") for tag in many(need.tags)):  # as `reprogrid new` leaves them
        raise Blocked(f"no {describe(need)}", "Finish each TODO in this draft, and delete its tag.")
    raise Blocked(
        f"no {describe(need)}" + (f" (there is: {', '.join(others)})" if others else ""),
        f"{how}; `reprogrid doctor` shows what is found.",
    )


def _amended(device: Device, lab: Lab) -> Device | None:
    names = [name.lower() for name in (device.id, device.kind, device.model, device.address) if name]
    for entry in lab.devices:
        if entry.match and any(fnmatchcase(name, entry.match.lower()) for name in names):
            if entry.exclude:
                return None
            device = _with(entry, device)
    return device


def _declared(entry: LabDevice) -> Device:
    kind = str(entry.kind).lower()
    return _with(entry, Device(kind=kind, id=f"lab-{entry.name}", model=kind))


def _with(entry: LabDevice, device: Device) -> Device:
    return replace(
        device,
        name=entry.name or device.name,
        model=entry.model or device.model,
        tags=device.tags + tuple(tag.lower() for tag in many(entry.tags)),
        nodes=device.nodes + many(entry.nodes),
        check=entry.check or device.check,
        reset=entry.reset or device.reset,
    )
