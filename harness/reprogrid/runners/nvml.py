"""NVML without its Python package, which the reader of a bundle does not have."""

import ctypes
import os

from ..verdict.gpu_use import Sample

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .gpu_watch import Gauge

_MOST_PROCESSES = 1024
_NOT_AVAILABLE = 2**64 - 1


class _Process(ctypes.Structure):
    _fields_ = [("pid", ctypes.c_uint), ("bytes", ctypes.c_ulonglong), ("instances", ctypes.c_uint * 2)]


def gauge() -> "Gauge":
    """Of the first GPU that CUDA_VISIBLE_DEVICES leaves. Without NVML, its samples tell nothing."""
    first, gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "").partition(",")[0] or "0", ctypes.c_void_p()
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        list_processes = nvml.nvmlDeviceGetComputeRunningProcesses_v2
    except (OSError, AttributeError):
        return Sample
    if nvml.nvmlInit_v2() or (
        nvml.nvmlDeviceGetHandleByIndex_v2(int(first), ctypes.byref(gpu))
        if first.isdigit()
        else nvml.nvmlDeviceGetHandleByUUID(first.encode(), ctypes.byref(gpu))
    ):
        return Sample

    def read() -> Sample:
        sample, count = Sample(), ctypes.c_uint(_MOST_PROCESSES)
        found, memory = (_Process * _MOST_PROCESSES)(), (ctypes.c_ulonglong * 3)()  # total, free and used
        if not list_processes(gpu, ctypes.byref(count), found):
            held = {
                p.pid: None if p.bytes == _NOT_AVAILABLE else p.bytes / 2**20 for p in found[: count.value]
            }
            sample = sample.replace(processes=held)
        if not nvml.nvmlDeviceGetMemoryInfo(gpu, memory):
            sample = sample.replace(total_mib=memory[0] / 2**20, used_mib=memory[2] / 2**20)
        return sample

    return read
