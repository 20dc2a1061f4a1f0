"""Is a device well, and can a reset make it so?"""

import fcntl
import os
import time
from pathlib import Path

from reprogrid.devices import nvidia
from reprogrid.devices.device import BOOTED_MYRIAD, Device
from reprogrid.devices.inventory import discover
from reprogrid.scenario.lab import Lab
from reprogrid.support.concurrency import pause
from reprogrid.support.text import one_line
from reprogrid.support.tool import run_tool

COMMAND_TIMEOUT = 120
SETTLE_SECONDS = 10.0  # a stick leaves the bus for a moment after a reset, and after closing
_USBDEVFS_RESET = 0x5514


def examine(device: Device, lab: Lab, root: Path) -> tuple[Device, str | None]:
    """The device as it is now, since a stick's node changes, and what is wrong with it, if anything."""
    if device.on_usb:
        present = [each for each in discover(lab, root, device.kind) if each.id == device.id]
        if not present:
            return device, "it is no longer on the USB bus"
        device = present[0]
        if device.kind == BOOTED_MYRIAD:
            return device, "it still runs the firmware of an earlier job"
    elif device.kind == "cuda" and device.driver and (trouble := nvidia.trouble(device)):
        return device, trouble
    for node in device.nodes:
        if not os.path.exists(path := root / node.lstrip("/")):
            return device, f"{node} is missing"
        if not os.access(path, os.R_OK | os.W_OK):
            return device, f"this user may not open {node}"
    return device, _command("check", device.check, device) if device.check else None


def revive(device: Device, lab: Lab, root: Path, known: str | None = None) -> tuple[Device, str | None]:
    """Examine the device, and if it is sick (or `known` to be), reset it and examine it again."""
    device, trouble = (device, known) if known else examine(device, lab, root)
    if trouble is None or not (device.reset or device.on_usb):
        return device, trouble
    failed = _command("reset", device.reset, device) if device.reset else _reset_usb(device, root)
    if failed:
        return device, f"{trouble}; {failed}"
    deadline = time.monotonic() + (SETTLE_SECONDS if device.on_usb else 0)
    while (state := examine(device, lab, root))[1] and time.monotonic() < deadline:
        pause(0.2)
    return state[0], f"{state[1]}, even after a reset" if state[1] else None


def _command(purpose: str, command: str, device: Device) -> str | None:
    about = {"ID": device.id, "NAME": device.label, "ADDRESS": device.address or ""}
    env = {**os.environ, **{f"REPROGRID_DEVICE_{key}": value for key, value in about.items()}}
    result = run_tool(["/bin/sh", "-c", command], env=env, timeout=COMMAND_TIMEOUT)
    return None if result.ok else f"the lab's {purpose} command failed: {one_line(result.complaint(3))}"


def _reset_usb(device: Device, root: Path) -> str | None:
    try:
        with (root / device.nodes[0].lstrip("/")).open("r+b", buffering=0) as node:
            fcntl.ioctl(node, _USBDEVFS_RESET)
    except PermissionError:
        return "this user may not reset it"
    except OSError:
        pass  # a stick that is reset drops off the bus, which the kernel reports as a failure
    return None
