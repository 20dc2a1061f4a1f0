"""A simulated NVML. Tests change GPUS."""

from types import SimpleNamespace

NVML_MEMORY_ERROR_TYPE_UNCORRECTED, NVML_VOLATILE_ECC = 1, 0


def gpu(uuid, name, capability, mib, bus, slices=()):
    return SimpleNamespace(
        uuid=uuid, name=name, capability=capability, mib=mib, bus=bus, slices=slices, ecc=None, lost=False
    )


GPUS = [
    gpu("GPU-aaaa", "Quadro P6000", (6, 1), 24576, 1),
    gpu("GPU-bbbb", "Quadro GP100", (6, 0), 16384, 2),
    gpu("GPU-cccc", "Quadro GP100", (6, 0), 16384, 3),
]


class NVMLError(Exception):
    pass


class NVMLError_NotSupported(NVMLError):
    pass


def _supported(value):
    if value is None:
        raise NVMLError_NotSupported("Not Supported")
    return value


def nvmlDeviceGetHandleByUUID(uuid):
    found = next(each for each in GPUS if each.uuid == uuid)
    if found.lost:
        raise NVMLError("GPU is lost")
    return found


_QUERIES = {
    "nvmlInit": lambda: None,
    "nvmlShutdown": lambda: None,
    "nvmlSystemGetDriverVersion": lambda: "580.65.06",
    "nvmlSystemGetCudaDriverVersion": lambda: 13000,
    "nvmlDeviceGetCount": lambda: len(GPUS),
    "nvmlDeviceGetHandleByIndex": lambda index: GPUS[index],
    "nvmlDeviceGetUUID": lambda gpu: gpu.uuid,
    "nvmlDeviceGetName": lambda gpu: gpu.name,
    "nvmlDeviceGetCudaComputeCapability": lambda gpu: _supported(gpu.capability),
    "nvmlDeviceGetMemoryInfo": lambda gpu: SimpleNamespace(total=_supported(gpu.mib) << 20, used=0),
    "nvmlDeviceGetPciInfo": lambda gpu: SimpleNamespace(domain=0, bus=gpu.bus, device=0),
    "nvmlDeviceGetTotalEccErrors": lambda gpu, *_: _supported(gpu.ecc),
    "nvmlDeviceGetMigMode": lambda gpu: _supported([1, 1] if gpu.slices else None),
    "nvmlDeviceGetMaxMigDeviceCount": lambda gpu: len(gpu.slices),
    "nvmlDeviceGetMigDeviceHandleByIndex": lambda gpu, index: _supported(gpu.slices[index]),
}
globals().update(_QUERIES)
