"""How an attempt gets its leased device, and no other."""

import os
from typing import Any

from reprogrid.devices.device import Device

USB_BUS = "/dev/bus/usb"
_USB_RULE = "c 189:* rmw"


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
    if device.kind != "amd-gpu":
        found["ROCR_VISIBLE_DEVICES"] = ""
    elif device.address and not in_container:
        found["ROCR_VISIBLE_DEVICES"] = device.address
    if in_container and device.kind != "cuda":
        found["NVIDIA_VISIBLE_DEVICES"] = "void"  # CUDA images say "all", which a default runtime obeys
    return found


def host_config(device: Device, gpu_passthrough: str) -> dict[str, Any]:
    """The engine's settings for the device. None of them needs a privileged container."""
    if device.kind == "cuda":
        by_request = {
            "Driver": "nvidia",
            "DeviceIDs": [device.id],
            "Capabilities": [["gpu", "compute", "utility"]],
        }
        by_cdi = {"Driver": "cdi", "DeviceIDs": [f"nvidia.com/gpu={device.id}"]}
        return {"DeviceRequests": [by_cdi if gpu_passthrough == "cdi" else by_request]}
    groups = sorted({str(os.stat(node).st_gid) for node in device.nodes if os.path.exists(node)})
    if device.on_usb:
        # A stick comes back under a new node when it boots, so it takes the whole bus to follow it.
        bus = {"Type": "bind", "Source": USB_BUS, "Target": USB_BUS}
        return {"Mounts": [bus], "DeviceCgroupRules": [_USB_RULE], "GroupAdd": groups}
    nodes = [
        {"PathOnHost": node, "PathInContainer": node, "CgroupPermissions": "rw"} for node in device.nodes
    ]
    return {"Devices": nodes, "GroupAdd": groups}


def proof(device: Device) -> list[str]:
    """The nodes that must exist inside the container if the passthrough worked."""
    return ["/dev/nvidiactl"] if device.kind == "cuda" else list(device.nodes)
