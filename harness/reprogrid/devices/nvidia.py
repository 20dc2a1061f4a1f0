"""NVIDIA GPUs through NVML. They are keyed on UUIDs, since indices change and differ from CUDA's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from reprogrid.devices.device import Device


def gpus() -> list[Device]:
    """Every GPU, or its slices where MIG is on. Without a driver there are none."""
    with _session() as nvml:
        if nvml is None:
            return []
        found = []
        for index in range(_ask(nvml.nvmlDeviceGetCount) or 0):
            if (gpu := _ask(nvml.nvmlDeviceGetHandleByIndex, index)) is not None:
                found += [device for part in _parts(nvml, gpu) if (device := _describe(nvml, part, gpu))]
        return found


def trouble(device: Device) -> str | None:
    with _session() as nvml:
        if nvml is None:
            return "NVML cannot be initialised"
        try:
            gpu = nvml.nvmlDeviceGetHandleByUUID(device.id)
            nvml.nvmlDeviceGetMemoryInfo(gpu)
        except nvml.NVMLError as error:
            return f"NVML says: {error}"
        kind = (nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC)
        errors = _ask(nvml.nvmlDeviceGetTotalEccErrors, gpu, *kind)
        return f"{errors} uncorrected ECC errors since the driver was loaded" if errors else None


@contextmanager
def _session() -> Iterator[Any]:
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        yield None
        return
    try:
        yield pynvml
    finally:
        _ask(pynvml.nvmlShutdown)


def _ask(query: Callable[..., Any], *arguments: object) -> Any:
    """Any one query may be unsupported by this GPU or driver."""
    import pynvml

    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None


def _parts(nvml: Any, gpu: Any) -> list[Any]:
    mode = _ask(nvml.nvmlDeviceGetMigMode, gpu)
    if not mode or not mode[0]:
        return [gpu]
    indices = range(_ask(nvml.nvmlDeviceGetMaxMigDeviceCount, gpu) or 0)
    slices = [_ask(nvml.nvmlDeviceGetMigDeviceHandleByIndex, gpu, index) for index in indices]
    return [each for each in slices if each is not None]


def _describe(nvml: Any, part: Any, gpu: Any) -> Device | None:
    if not (uuid := _ask(nvml.nvmlDeviceGetUUID, part)):
        return None
    capability = _ask(nvml.nvmlDeviceGetCudaComputeCapability, gpu)
    memory = _ask(nvml.nvmlDeviceGetMemoryInfo, part)
    pci = _ask(nvml.nvmlDeviceGetPciInfo, gpu)
    cuda = _ask(nvml.nvmlSystemGetCudaDriverVersion)
    return Device(
        kind="cuda",
        id=uuid,
        model=_ask(nvml.nvmlDeviceGetName, part) or "NVIDIA GPU",
        driver=_ask(nvml.nvmlSystemGetDriverVersion),
        memory_mib=memory.total >> 20 if memory else None,
        compute_capability=f"{capability[0]}.{capability[1]}" if capability else None,
        cuda_version=f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None,
        address=f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}" if pci else None,
    )
