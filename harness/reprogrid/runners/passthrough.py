"""How an attempt gets its leased device, and no other."""

import os
from pathlib import Path
from typing import Any

from reprogrid.devices.device import Device
from reprogrid.runners.engine import Traits
from reprogrid.support import cache, versions
from reprogrid.support.errors import Blocked

USB_BUS = "/dev/bus/usb"
WSL_GPU = "/dev/dxg"  # under WSL2 this one node stands for every GPU
NVIDIA_CONTROL = "/dev/nvidiactl"
_USB_RULE = "c 189:* rmw"
_UDEV_CONTROL = "/run/udev/control"
_DOCKER = Traits()


def variables(device: Device, *, in_container: bool) -> dict[str, str]:
    found = {
        "REPROGRID_DEVICE": device.kind,
        "REPROGRID_DEVICE_ID": device.id,
        "REPROGRID_DEVICE_NAME": device.label,
        "REPROGRID_DEVICE_ADDRESS": device.address or "",
        "REPROGRID_DEVICE_NODES": os.pathsep.join(device.nodes),
        "REPROGRID_COMPUTE_CAPABILITY": device.compute_capability or "",
        # An empty value hides every GPU. A UUID means the same inside a container; an index does not.
        "CUDA_VISIBLE_DEVICES": device.id if device.kind == "cuda" else "",
    }
    if device.kind == "cuda":
        found["CUDA_CACHE_PATH"] = str(_compiled_kernels())
    if device.kind != "amd-gpu":
        found["ROCR_VISIBLE_DEVICES"] = ""
    elif device.address and not in_container:
        found["ROCR_VISIBLE_DEVICES"] = device.address
    if in_container and device.kind != "cuda":
        found["NVIDIA_VISIBLE_DEVICES"] = "void"  # CUDA images say "all", which a default runtime obeys
    return found


def host_config(device: Device, gpu_passthrough: str, engine: Traits = _DOCKER) -> dict[str, Any]:
    """The engine's settings for the device. None of them needs a privileged container."""
    if device.kind == "cuda":
        return _nvidia(device, gpu_passthrough, engine)
    groups = sorted({str(os.stat(node).st_gid) for node in device.nodes if os.path.exists(node)})
    if engine.rootless:  # the machine's groups have no number in its containers
        groups = ["keep-groups"] if engine.podman and groups else []
    if device.on_usb:
        return _usb(engine) | {"GroupAdd": groups}
    return {"Devices": [_node(node) for node in device.nodes], "GroupAdd": groups}


def shared_folders(device: Device) -> list[str]:
    """Those outside its own to which an attempt on this device writes."""
    return [str(_compiled_kernels())] if device.kind == "cuda" else []


def proof(device: Device) -> list[str]:
    """The nodes that must exist inside the container if the passthrough worked."""
    return [WSL_GPU if _is_wsl() else NVIDIA_CONTROL] if device.kind == "cuda" else list(device.nodes)


def _nvidia(device: Device, gpu_passthrough: str, engine: Traits) -> dict[str, Any]:
    # Under WSL2 the toolkit describes no single GPU. CUDA_VISIBLE_DEVICES still picks the leased one.
    name = f"nvidia.com/gpu={'all' if _is_wsl() else device.id}"
    if versions.matches("<5.4", engine.podman or ""):
        raise Blocked(
            f"the API of Podman {engine.podman} drops every request for a GPU",
            "Use Podman from 5.4 or Docker, with the NVIDIA Container Toolkit; or use --runner local.",
        )
    if engine.podman or gpu_passthrough == "cdi":  # Podman drops any other request
        return {"DeviceRequests": [{"Driver": "cdi", "DeviceIDs": [name]}]}
    capabilities = [["gpu", "compute", "utility"]]
    return {"DeviceRequests": [{"Driver": "nvidia", "DeviceIDs": [device.id], "Capabilities": capabilities}]}


def _usb(engine: Traits) -> dict[str, Any]:
    """A stick comes back under a new node when it boots, so it takes the whole bus to follow it.

    libusb learns of the new node from udev, whose news reaches only the machine's own network. libudev
    does not listen unless udev's control socket seems to exist; an empty folder satisfies it.
    """
    if engine.rootless or versions.matches("<4.4", engine.podman or ""):  # that one drops the rule
        which = "a rootless engine" if engine.rootless else f"Podman {engine.podman}"
        raise Blocked(
            f"{which} cannot follow a USB stick that boots",
            "Use Docker, or Podman from 4.4, running as root; or use --runner local.",
        )
    mounts = [{"Type": "bind", "Source": USB_BUS, "Target": USB_BUS}]
    return {
        "Mounts": mounts,
        "Tmpfs": {_UDEV_CONTROL: "ro"},
        "DeviceCgroupRules": [_USB_RULE],
        "NetworkMode": "host",
    }


def _node(path: str) -> dict[str, str]:
    return {"PathOnHost": path, "PathInContainer": path, "CgroupPermissions": "rw"}


def _is_wsl() -> bool:
    return os.path.exists(WSL_GPU) and not os.path.exists(NVIDIA_CONTROL)


def _compiled_kernels() -> Path:
    """The driver keeps what it compiles from PTX under HOME, which is new for every attempt.

    For a GPU that is newer than the release, each attempt would spend minutes on that, and seem to hang.
    """
    folder = cache.area("workloads") / f"kernels-{cache.digest(os.getuid())}"
    cache.entry(folder, bool, lambda _: True)
    cache.note_growth()
    return folder
