"""NVIDIA GPUs through NVML. They are keyed on UUIDs, since indices change and differ from CUDA's."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from reprogrid.devices.device import Device
from reprogrid.devices.visible import visible
from reprogrid.support.concurrency import pause

# A GPU that shares the host's memory has none to tell of, and a slice may keep it from us.
_HARMLESS = ("NVMLError_NotSupported", "NVMLError_NoPermission")
_CROWDED = 0.5  # of its memory
_BUSY = 30  # per cent of the time. A desktop alone keeps a GPU less busy
# NVML's figure is for its last whole period of up to 1 s, so the attempt before may show in it for 2 s.
_LOOKS, _BETWEEN_LOOKS = 11, 0.2
_MOST_EVENTS = 1000
_ALL_SLICES = 0xFFFFFFFF


class Reading(NamedTuple):
    """None stands for whatever NVML does not tell."""

    total_mib: float | None = None
    used_mib: float | None = None
    processes: dict[int, float | None] | None = None


def gpus() -> list[Device]:
    """Every GPU that CUDA_VISIBLE_DEVICES leaves, or its slices where MIG is on. Without a driver, none."""
    with _session() as nvml:
        if nvml is None:
            return []
        found = {}
        for index in range(_ask("nvmlDeviceGetCount") or 0):
            gpu = _ask("nvmlDeviceGetHandleByIndex", index)
            parts = [] if gpu is None else [_describe(part, gpu) for part in _parts(gpu)]
            uuid = None if gpu is None else _ask("nvmlDeviceGetUUID", gpu)
            found[uuid or f"lost {index}"] = [each for each in parts if each]
    return visible(found, os.environ)


def trouble(device: Device) -> str | None:
    with _session() as nvml:
        if nvml is None:
            return "NVML cannot be initialised"
        try:
            gpu = nvml.nvmlDeviceGetHandleByUUID(device.id)
            nvml.nvmlDeviceGetMemoryInfo(gpu)
        except nvml.NVMLError as error:
            return None if type(error).__name__ in _HARMLESS else f"NVML says: {error}"
        kind = (nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC)
        errors = _ask("nvmlDeviceGetTotalEccErrors", gpu, *kind)
        return f"{errors} uncorrected ECC errors since the driver was loaded" if errors else None


def neighbour(device: Device) -> str | None:
    """Who is using a GPU that has been leased, and on which no attempt has started yet."""
    with _opened(device) as (_, gpu):
        for looks_left in reversed(range(_LOOKS)):
            now = _read(gpu)
            if now.processes:
                return f"process {', '.join(map(str, sorted(now.processes)))}"
            if now.total_mib and (now.used_mib or 0) > _CROWDED * now.total_mib:
                return f"{now.used_mib:.0f} MiB of it are in use"
            rates = None if gpu is None else _ask("nvmlDeviceGetUtilizationRates", gpu)
            if (busy := rates.gpu if rates else 0) < _BUSY:
                return None
            pause(_BETWEEN_LOOKS * bool(looks_left))
    return f"it is {busy}% busy"


@contextmanager
def gauge(device: Device) -> Iterator[Callable[[], Reading]]:
    with _opened(device) as (_, gpu):
        yield lambda: _read(gpu)


@contextmanager
def xid_events(device: Device) -> Iterator[Callable[[int], list[int]]]:
    """Gives a function for the Xids raised so far, which waits so many milliseconds for each."""
    with _opened(device) as (nvml, gpu):
        if gpu is None or (events := _ask("nvmlEventSetCreate")) is None:
            yield lambda _: []
            return
        instance = None
        if device.id.startswith("MIG-"):  # events are the whole GPU's, and each names its slice
            instance = _ask("nvmlDeviceGetGpuInstanceId", gpu)
            gpu = _ask("nvmlDeviceGetDeviceHandleFromMigDeviceHandle", gpu)

        def raised(patience: int) -> list[int]:
            found: list[Any] = []
            while len(found) < _MOST_EVENTS and (event := _ask("nvmlEventSetWait_v2", events, patience)):
                found.append(event)
            ours = [
                each for each in found if instance is None or each.gpuInstanceId in (instance, _ALL_SLICES)
            ]
            return [each.eventData for each in ours]

        try:
            _ask("nvmlDeviceRegisterEvents", gpu, nvml.nvmlEventTypeXidCriticalError, events)
            yield raised
        finally:
            _ask("nvmlEventSetFree", events)


def _read(gpu: Any) -> Reading:
    if gpu is None:
        return Reading()
    listed = _ask("nvmlDeviceGetComputeRunningProcesses", gpu)
    if listed is None:  # a driver before 510 lacks the newest form of the query
        listed = _ask("nvmlDeviceGetComputeRunningProcesses_v2", gpu)
    processes = {each.pid: _mib(each.usedGpuMemory) for each in listed or ()}
    memory = _ask("nvmlDeviceGetMemoryInfo", gpu)
    total, used = (_mib(getattr(memory, name, None)) for name in ("total", "used"))
    return Reading(total, used if total else None, None if listed is None else processes)


def _mib(size: int | None) -> float | None:
    return None if size is None else size / 2**20


@contextmanager
def _opened(device: Device) -> Iterator[tuple[Any, Any]]:
    """NVML and the GPU's handle. A device that a lab file declares has none."""
    with _session() if device.driver else nullcontext() as nvml:
        yield nvml, nvml and _ask("nvmlDeviceGetHandleByUUID", device.id)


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
        _ask("nvmlShutdown")


def _ask(query: str, *arguments: object) -> Any:
    """Any one query may be unsupported by this GPU, this driver or this release of the bindings."""
    import pynvml

    try:
        return getattr(pynvml, query)(*arguments) if hasattr(pynvml, query) else None
    except pynvml.NVMLError:
        return None


def _parts(gpu: Any) -> list[Any]:
    mode = _ask("nvmlDeviceGetMigMode", gpu)
    if not mode or not mode[0]:
        return [gpu]
    indices = range(_ask("nvmlDeviceGetMaxMigDeviceCount", gpu) or 0)
    slices = [_ask("nvmlDeviceGetMigDeviceHandleByIndex", gpu, index) for index in indices]
    return [each for each in slices if each is not None]


def _describe(part: Any, gpu: Any) -> Device | None:
    if not (uuid := _ask("nvmlDeviceGetUUID", part)):
        return None
    capability = _ask("nvmlDeviceGetCudaComputeCapability", gpu)
    memory = _ask("nvmlDeviceGetMemoryInfo", part)
    pci = _ask("nvmlDeviceGetPciInfo", gpu)
    cuda = _ask("nvmlSystemGetCudaDriverVersion")
    return Device(
        kind="cuda",
        id=uuid,
        model=_ask("nvmlDeviceGetName", part) or "NVIDIA GPU",
        driver=_ask("nvmlSystemGetDriverVersion"),
        memory_mib=memory.total >> 20 if memory else None,
        compute_capability=f"{capability[0]}.{capability[1]}" if capability else None,
        cuda_version=f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None,
        address=f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}" if pci else None,
    )
