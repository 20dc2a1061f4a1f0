"""A stand-in H200 that processes share through files. A copy of this folder holds its state and the logs."""

import fcntl
import json
import os
import struct
import time
from pathlib import Path

HERE = Path(__file__).parent
STATE, LOGS = HERE / "state", HERE / "logs"
RECORDED = json.loads((LOGS / "nvml.json").read_text())
MEMORY = RECORDED["nvmlDeviceGetMemoryInfo"]["value"]
CONTEXT = RECORDED["while a child holds 1 GiB"]["processes"]["value"][0]["usedGpuMemory"] - 2**30
UUID = "GPU-5f1c0200-0000-0000-0000-000000000000"

held = 0
_file = None


def allocate(size):
    """False if it does not fit. The first call makes the context, which lasts as long as the process."""
    global held, _file
    if os.environ.get("CUDA_VISIBLE_DEVICES", UUID) != UUID:
        raise RuntimeError("No CUDA GPUs are available")
    if _file is None:
        _file = os.open(STATE / "context-{}".format(os.urandom(8).hex()), os.O_RDWR | os.O_CREAT)
        os.pwrite(_file, struct.pack("q", CONTEXT), 0)
        fcntl.lockf(_file, fcntl.LOCK_EX)
    if size and MEMORY["used"] + sum(others().values()) + CONTEXT + held + size > MEMORY["total"]:
        return False
    held += size
    os.pwrite(_file, struct.pack("q", CONTEXT + held), 0)
    return True


def others():
    """Each process's bytes. The kernel tells who holds a lock by the pid that the asker knows it by."""
    found = {}
    for path in STATE.glob("context-*"):
        if _file is None or not os.path.samestat(path.stat(), os.fstat(_file)):
            with path.open("rb") as file:
                asked = struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 0, 0)
                kind, *_, pid = struct.unpack("hhqqi", fcntl.fcntl(file, fcntl.F_GETLK, asked))
                if kind != fcntl.F_UNLCK:
                    found[pid] = struct.unpack("q", file.read(8))[0]
    return found


def xid(number):
    (STATE / "xid-{}-{}".format(time.monotonic_ns(), number)).touch()


def invalid_access(log):
    """Under the stand-in compute-sanitizer, have it print this log."""
    if "STANDIN_FINDING" in os.environ:
        Path(os.environ["STANDIN_FINDING"]).write_text((LOGS / log).read_text())


def error_in(log):
    """The exception with which the recorded log ends."""
    lines = (LOGS / log).read_text().rstrip().splitlines()
    name, _, message = "\n".join(
        lines[max(n for n, line in enumerate(lines) if line.startswith(" ")) + 1 :]
    ).partition(": ")
    return type(name.rpartition(".")[2], (RuntimeError,), {"__module__": "torch"})(message)
