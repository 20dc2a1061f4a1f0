"""What the kernel says of the CPU, of Intel and AMD GPUs, and of USB sticks. `root` is "/" outside tests."""

import platform
import re
from collections.abc import Iterator
from pathlib import Path

from reprogrid.devices.device import BOOTED_MYRIAD, Device

_INSTRUCTION_SETS = re.compile(r"sse|ssse|avx|amx|fma|f16c|bmi|asimd|neon|sve|i8mm|bf16")
_GPU_VENDORS = {"0x8086": ("intel-gpu", "Intel"), "0x1002": ("amd-gpu", "AMD")}
_STICKS = {
    "03e7:2150": ("ncs", "Movidius Neural Compute Stick"),
    "03e7:2485": ("ncs2", "Intel Neural Compute Stick 2"),
    "03e7:f63b": (BOOTED_MYRIAD, "Myriad stick, firmware running"),
    "1a6e:089a": ("coral", "Coral USB Accelerator"),
    "18d1:9302": ("coral", "Coral USB Accelerator"),
}


def cpu(root: Path) -> Device:
    first = _read(root / "proc/cpuinfo").partition("\n\n")[0]
    fields = {
        key.strip(): value.strip() for key, _, value in (line.partition(":") for line in first.splitlines())
    }
    flags = (fields.get("flags") or fields.get("Features", "")).split()
    memory = re.search(r"MemTotal:\s*(\d+)", _read(root / "proc/meminfo"))
    return Device(
        kind="cpu",
        id="cpu",
        model=fields.get("model name") or platform.machine(),
        memory_mib=int(memory[1]) // 1024 if memory else None,
        flags=tuple(sorted(filter(_INSTRUCTION_SETS.match, flags))),
    )


def render_gpus(root: Path) -> Iterator[Device]:
    for node in sorted((root / "sys/class/drm").glob("renderD*")):
        card = node / "device"
        if not (known := _GPU_VENDORS.get(_read(card / "vendor"))):
            continue
        kind, vendor = known
        memory = _read(card / "mem_info_vram_total")
        yield Device(
            kind=kind,
            id=f"pci-{card.resolve().name}",
            model=_read(card / "product_name") or f"{vendor} GPU {_read(card / 'device')}",
            driver=(card / "driver").resolve().name if (card / "driver").exists() else None,
            memory_mib=int(memory) >> 20 if memory.isdigit() else None,
            nodes=(f"/dev/dri/{node.name}", *(["/dev/kfd"] if kind == "amd-gpu" else [])),
            address=f"GPU-{unique}" if (unique := _read(card / "unique_id")) else None,
        )


def sticks(root: Path) -> Iterator[Device]:
    for entry in sorted((root / "sys/bus/usb/devices").glob("*-*")):
        known = _STICKS.get(f"{_read(entry / 'idVendor')}:{_read(entry / 'idProduct')}")
        bus, number = _read(entry / "busnum"), _read(entry / "devnum")
        if ":" in entry.name or not known or not (bus.isdigit() and number.isdigit()):
            continue
        # Serials identify nothing, and booting can move a stick to the USB 3 bus of the same
        # controller. What stays is the controller and the chain of ports.
        hub = next((parent for parent in entry.resolve().parents if parent.name == f"usb{bus}"), None)
        yield Device(
            kind=known[0],
            id=f"usb-{hub.parent.name if hub else bus}-{entry.name.partition('-')[2]}",
            model=known[1],
            nodes=(f"/dev/bus/usb/{int(bus):03}/{int(number):03}",),
            address=entry.name,
        )


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
