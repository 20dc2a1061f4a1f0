"""A device that exists, and whether it meets a row's constraints."""

from fnmatch import fnmatchcase

from msgspec import Struct

from reprogrid.scenario.model import DeviceNeed, many, mebibytes
from reprogrid.support import versions

BOOTED_MYRIAD = "myriad"  # with firmware running, an NCS and an NCS2 look the same
USB_KINDS = ("ncs", "ncs2", "coral", BOOTED_MYRIAD)


class Device(Struct, frozen=True, kw_only=True):
    kind: str
    id: str  # survives a reboot: a UUID, a PCI address, a USB port
    model: str
    name: str | None = None
    driver: str | None = None
    memory_mib: int | None = None
    compute_capability: str | None = None
    cuda_version: str | None = None  # the highest that the driver supports, such as 13.0
    flags: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    address: str | None = None  # on its bus, as the kernel names it now
    check: str | None = None
    reset: str | None = None

    @property
    def label(self) -> str:
        return self.name or self.id

    @property
    def on_usb(self) -> bool:
        return self.kind in USB_KINDS and self.address is not None


def fits(device: Device, need: DeviceNeed, model: str | None = None) -> bool:
    """`model`, if given, must be the device's model exactly."""
    if device.kind == BOOTED_MYRIAD and need.kind in ("ncs", "ncs2"):
        return model is None  # which of the two it is shows after a reset, once it is leased
    return (
        device.kind == need.kind
        and model in (None, device.model)
        and (not need.name or need.name.lower() in (device.label.lower(), device.id.lower()))
        and (not need.model or fnmatchcase(device.model.lower(), f"*{need.model.lower()}*"))
        and all(tag.lower() in device.tags for tag in many(need.tags))
        and all(_has_flag(device, flag.lower()) for flag in many(need.flags))
        and (
            not need.compute_capability
            or versions.matches(need.compute_capability, device.compute_capability or "")
        )
        and (not need.driver or versions.matches(need.driver, device.driver or ""))
        and (not need.memory or (device.memory_mib or 0) >= mebibytes(need.memory))
    )


def describe(need: DeviceNeed) -> str:
    constraints = ", ".join(f"{key} {' '.join(values)}" for key, values in need.constraints.items())
    return f"{need.kind} device" + (f" with {constraints}" if constraints else "")


def _has_flag(device: Device, flag: str) -> bool:
    return flag[1:] not in device.flags if flag.startswith("!") else flag in device.flags
