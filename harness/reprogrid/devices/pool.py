"""Hands out healthy devices, one attempt at a time, and takes sick ones out of service."""

import math
import os
import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from reprogrid.devices import health, leases, nvidia, xid
from reprogrid.devices.device import Device, describe, fits
from reprogrid.devices.inventory import discover, fitting
from reprogrid.scenario.lab import Lab
from reprogrid.scenario.model import DeviceNeed
from reprogrid.support.concurrency import Once, pause
from reprogrid.support.errors import Broken

_XID_PATIENCE_MS = 100


@dataclass
class Lease:
    """A leased device. Its user sets `suspect` after a hang or a crash; `notes` is filled on return."""

    device: Device
    neighbour: str | None = None  # who else is using a GPU that was waited for in vain
    core: int = 0  # the number of one of its cores
    suspect: bool = False
    notes: list[str] = field(default_factory=list)


def core_count() -> int:
    return len(os.sched_getaffinity(0))


class DevicePool:
    def __init__(self, lab: Lab, jobs: int, root: Path = Path("/")) -> None:
        self._lab, self._root = lab, root
        self._cores = max(jobs, core_count())
        self._jobs = threading.Semaphore(jobs)
        self._once = Once()
        self._shared_since: dict[str, float] = {}

    def devices(self, kind: str) -> list[Device]:
        return self._once(kind, lambda: discover(self._lab, self._root, kind))

    @contextmanager
    def lend(self, need: DeviceNeed, model: str | None, threads: int) -> Iterator[Lease]:
        """Wait for a healthy device that fits, and then for cores."""
        candidates = fitting(self.devices(need.kind), need, model)
        leasing = (
            nullcontext(Lease(candidates[0])) if need.kind == "cpu" else self._lease(candidates, need, model)
        )
        with leasing as lease, self._jobs, leases.cores(min(threads, self._cores), self._cores) as cores:
            lease.core = min(cores)
            yield lease

    @contextmanager
    def _lease(self, candidates: list[Device], need: DeviceNeed, model: str | None) -> Iterator[Lease]:
        while usable := [device for device in candidates if leases.quarantined(device) is None]:
            # One that others use is taken only once all of them have been waited for in vain.
            since = [self._shared_since.get(device.id, math.inf) for device in usable]
            is_patient = time.monotonic() < max(since) + self._lab.gpu_wait
            for listed in usable:
                with leases.try_device(listed) as free:
                    if not free or leases.quarantined(listed) is not None:
                        continue
                    if (neighbour := self._neighbour(listed)) and is_patient:
                        continue
                    device, trouble = health.revive(listed, self._lab, self._root)
                    if trouble:
                        leases.quarantine(device, trouble)
                    elif fits(device, need, model):
                        with self._watched(Lease(device, neighbour)) as lease:
                            yield lease
                        return
                    else:  # a reset showed it to be the other kind of stick
                        candidates = fitting([device if d is listed else d for d in candidates], need, model)
            pause(0.25 if self._shared_since else 0.02)
        sick = "; ".join(f"{device.label}: {leases.quarantined(device)}" for device in candidates)
        raise Broken(
            f"every {describe(need)} is quarantined ({sick})",
            f"Repair it, then run `reprogrid doctor --restore {shlex.quote(candidates[0].label)}`.",
        )

    def _neighbour(self, device: Device) -> str | None:
        """The wait is counted from when it was first met, so one that stays does not hold up every cell."""
        if found := nvidia.neighbour(device) if device.kind == "cuda" else None:
            self._shared_since.setdefault(device.id, time.monotonic())
        else:
            self._shared_since.pop(device.id, None)
        return found

    @contextmanager
    def _watched(self, lease: Lease) -> Iterator[Lease]:
        device = lease.device
        xids: list[int] = []
        if device.kind == "cuda":
            with xid.collect(self._root, device.address) as logged, nvidia.xid_events(device) as raised:
                yield lease
                xids += raised(_XID_PATIENCE_MS if lease.suspect else 0)
            xids = list(dict.fromkeys(xids + logged))
        else:
            yield lease
        lease.notes += map(xid.explain, xids)
        fault = next((xid.explain(each) for each in xids if each in xid.HARDWARE), None)
        if (lease.suspect or fault) and (trouble := health.revive(device, self._lab, self._root, fault)[1]):
            leases.quarantine(device, trouble)
            lease.notes.append(f"{device.label} was quarantined after this attempt: {trouble}")
