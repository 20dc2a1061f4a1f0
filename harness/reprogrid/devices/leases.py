"""Leases are kernel file locks, so they hold across processes and users, and die with their owner."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from reprogrid.devices.device import Device
from reprogrid.support.cache import try_lock, write_atomically
from reprogrid.support.concurrency import pause


def folder() -> Path:
    """One folder for the whole machine: not under the cache or TMPDIR, which differ between CI jobs."""
    path = Path(os.environ.get("REPROGRID_LEASES") or "/tmp/reprogrid-leases")
    if not path.is_dir():
        path.mkdir(parents=True, exist_ok=True)
        with suppress(PermissionError):
            path.chmod(0o777)
    return path


def busy_file(device: Device) -> Path:
    """Locked by an attempt's supervisor until its last process is gone, even if the harness is killed."""
    return _file(_lease_name(device), "busy")


@contextmanager
def try_device(device: Device) -> Iterator[bool]:
    """Hold the device for the block if it is free, and say whether it was."""
    with _opened(_file(_lease_name(device), "lease")) as lease:
        with _opened(busy_file(device)) as busy:
            free = try_lock(lease) and try_lock(busy)
        yield free


@contextmanager
def cores(wanted: int, total: int) -> Iterator[set[int]]:
    """Wait for `wanted` of the machine's `total` cores, and give their numbers."""
    leases = folder()
    with ExitStack() as held:
        # One taker at a time, or two that each hold half of what they need would wait for ever.
        with _opened(leases / "cores.gate") as gate:
            while not try_lock(gate):
                pause(0.002)
            taken: set[int] = set()
            while True:
                for core in range(total):
                    if (
                        len(taken) < wanted
                        and core not in taken
                        and _take(leases / f"core-{core}.lease", held)
                    ):
                        taken.add(core)
                if len(taken) == wanted:
                    break
                pause(0.005)
        yield taken


def quarantine(device: Device, reason: str) -> None:
    write_atomically(_file(device.id, "quarantine"), reason.encode())


def quarantined(device: Device) -> str | None:
    try:
        return _file(device.id, "quarantine").read_text()
    except FileNotFoundError:
        return None


def restore(device: Device) -> None:
    _file(device.id, "quarantine").unlink(missing_ok=True)


def _take(path: Path, held: ExitStack) -> bool:
    with ExitStack() as trial:
        if free := try_lock(trial.enter_context(_opened(path))):
            held.enter_context(trial.pop_all())
        return free


def _lease_name(device: Device) -> str:
    # An attempt that gets one stick can reach them all, so the machine's sticks share one lease.
    return "usb" if device.on_usb else device.id


def _file(name: str, purpose: str) -> Path:
    return folder() / f"{re.sub(r'[^A-Za-z0-9.-]', '_', name)}.{purpose}"


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    # Reading is enough for a lock, and all that another user's file allows.
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    except FileNotFoundError:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_CREAT, 0o644)
        with suppress(PermissionError):
            os.fchmod(descriptor, 0o644)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
