"""NVML's recorded answers for an H200. state/mode may name a machine where it cannot attribute processes:

host-pids   a container with an older driver, which gives pids that mean nothing here
unlisted    a container with a newer one, which lists no process of another container
wsl2        the list of processes is not supported
"""

from types import SimpleNamespace

import h200

NVML_MEMORY_ERROR_TYPE_UNCORRECTED, NVML_VOLATILE_ECC, nvmlEventTypeXidCriticalError = 1, 0, 8
_MODE = (h200.STATE / "mode").read_text() if (h200.STATE / "mode").exists() else ""


class NVMLError(Exception):
    pass


class NVMLError_NotSupported(NVMLError):
    pass


def _replay(value):
    def answer(*_):
        if value == "NVMLError_NotSupported":
            raise NVMLError_NotSupported("Not Supported")
        return SimpleNamespace(**value) if isinstance(value, dict) else value

    return answer


globals().update({name: _replay(each["value"]) for name, each in h200.RECORDED.items() if name[:4] == "nvml"})
nvmlInit = nvmlShutdown = nvmlEventSetFree = _replay(None)
nvmlDeviceGetHandleByIndex = nvmlDeviceGetHandleByUUID = nvmlDeviceGetUUID = _replay(h200.UUID)


def nvmlDeviceGetMemoryInfo(gpu):
    return SimpleNamespace(total=h200.MEMORY["total"], used=h200.MEMORY["used"] + sum(h200.others().values()))


def nvmlDeviceGetComputeRunningProcesses(gpu):
    if _MODE == "wsl2":
        raise NVMLError_NotSupported("Not Supported")
    listed = {} if _MODE == "unlisted" else h200.others()
    offset = 2**22 if _MODE == "host-pids" else 0
    return [SimpleNamespace(pid=pid + offset, usedGpuMemory=size) for pid, size in listed.items()]


def nvmlEventSetCreate():
    return SimpleNamespace(known=None)


def nvmlDeviceRegisterEvents(gpu, kinds, events):
    assert kinds & h200.RECORDED["nvmlDeviceGetSupportedEventTypes"]["value"]
    events.known = set(h200.STATE.glob("xid-*"))


def nvmlEventSetWait_v2(events, milliseconds):
    for path in sorted(set(h200.STATE.glob("xid-*")) - events.known):
        events.known.add(path)
        return SimpleNamespace(eventData=int(path.name.rpartition("-")[2]))
    raise NVMLError("Timeout")
