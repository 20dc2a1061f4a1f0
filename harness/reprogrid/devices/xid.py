"""Xids are the NVIDIA driver's error reports. Most of them blame the application."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# NVIDIA's catalogue asks for a reset, or more, after each of these.
HARDWARE = {
    48: "double-bit ECC error",
    62: "microcontroller halt",
    64: "page retirement failed",
    74: "NVLink error",
    79: "GPU fell off the bus",
    95: "uncontained memory error",
    109: "context switch timeout",
    110: "security fault",
    119: "GSP timeout",
    120: "GSP error",
    136: "link training failed",
    140: "unrecovered ECC error",
    143: "initialisation failed",
}
WARNINGS = {63: "page retired", 92: "frequent single-bit errors", 94: "contained memory error"}
APPLICATION = (13, 31, 43, 45, 68)

_XID = re.compile(r"NVRM: Xid \((?:PCI:)?([0-9a-fA-F]+:[0-9a-fA-F]+:[0-9a-fA-F]+)[^)]*\): (\d+),")


def explain(xid: int) -> str:
    if xid in HARDWARE:
        return f"Xid {xid} (hardware: {HARDWARE[xid]})"
    if xid in WARNINGS:
        return f"Xid {xid} (warning: {WARNINGS[xid]})"
    return f"Xid {xid} ({'application fault' if xid in APPLICATION else 'not classified'})"


@contextmanager
def collect(root: Path, address: str | None) -> Iterator[list[int]]:
    """After the block, the list holds the Xids that this GPU raised in it, if the kernel's log may be read.

    That still speaks where NVML does not, as after the GPU has fallen off the bus.
    """
    xids: list[int] = []
    try:
        log = os.open(root / "dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        yield xids
        return
    try:
        os.lseek(log, 0, os.SEEK_END)
        yield xids
        xids += dict.fromkeys(int(xid) for gpu, xid in _XID.findall(_rest(log)) if gpu.lower() == address)
    finally:
        os.close(log)


def _rest(log: int) -> str:
    records = []
    while True:
        # A broken pipe here means that the kernel overwrote some records; the next read goes on.
        with suppress(BrokenPipeError):
            try:
                records.append(os.read(log, 1 << 16))
            except BlockingIOError:
                records.append(b"")
            if not records[-1]:
                return b"".join(records).decode(errors="replace")
