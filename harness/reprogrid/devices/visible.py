"""The GPUs that an inherited CUDA_VISIBLE_DEVICES leaves, as Slurm and shared CI runners set it."""

import sys
from collections.abc import Mapping, Sequence

from reprogrid.devices.device import Device
from reprogrid.support.tool import run_tool

# In a process of its own, since one that has initialised CUDA keeps the driver open and cannot fork.
_ASK_CUDA = """
import ctypes, uuid
cuda, count, raw = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.create_string_buffer(16)
assert not cuda.cuInit(0) and not cuda.cuDeviceGetCount(ctypes.byref(count))
for index in range(count.value):
    assert not cuda.cuDeviceGetUuid(raw, index)
    print("GPU-%s" % uuid.UUID(bytes=raw.raw))
"""


def visible(gpus: Mapping[str, Sequence[Device]], env: Mapping[str, str]) -> list[Device]:
    """`gpus` has each GPU, or its slices, by its UUID and in NVML's order.

    As CUDA reads the variable: indices, UUIDs or their unique beginnings, up to the first that is none.
    """
    everything = [device for parts in gpus.values() for device in parts]
    if (given := env.get("CUDA_VISIBLE_DEVICES")) is None:
        return everything
    entries, order = [each.strip() for each in given.split(",")], list(gpus)
    is_mixed = len({each.model for each in everything}) > 1 and env.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
    if is_mixed and any(map(str.isdecimal, entries)):  # CUDA counts from the fastest, and NVML by bus
        asked = run_tool([sys.executable, "-I", "-c", _ASK_CUDA], env=dict(env), timeout=60)
        entries = asked.stdout.split() if asked.ok else entries
    named = {**gpus, **{device.id: [device] for device in everything}}
    chosen: list[Device] = []
    for entry in entries:
        names = [name for name in named if entry.startswith(("GPU-", "MIG-")) and name.startswith(entry)]
        names = order[int(entry) :][:1] if entry.isdecimal() else names
        if len(names) != 1:
            break
        chosen += named[names[0]]
    return [device for device in everything if device in chosen]
