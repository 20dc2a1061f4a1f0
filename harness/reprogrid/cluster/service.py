"""A worker's side of a run: say what this host offers, and run the cells that it is sent."""

import asyncio
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from msgspec import Struct

from reprogrid.cluster import file_transfer
from reprogrid.cluster.fit import Fit, appraise
from reprogrid.devices.device import Device
from reprogrid.devices.inventory import discover
from reprogrid.devices.pool import core_count
from reprogrid.execution.cell import run_cell
from reprogrid.execution.fingerprint import fingerprint, may_agree
from reprogrid.execution.host import Host, RunnerName
from reprogrid.execution.observer import Observer
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.lab import load_lab
from reprogrid.schedule.pool import Task
from reprogrid.support import eviction
from reprogrid.support.concurrency import workers
from reprogrid.support.errors import Broken, ReprogridError, from_os_error

_SILENCE = 1800  # seconds after which a run that never said that it ended is taken to have been killed


class Offer(Struct, frozen=True):
    version: str
    name: str
    jobs: int
    devices: tuple[Device, ...]


class RemoteRun(Struct, frozen=True):
    """One run, as a worker knows it."""

    id: str
    runner: RunnerName


@dataclass
class _Served:
    host: Host
    command: ExitStack = field(default_factory=ExitStack)  # keeps what the host remembers in the cache
    calls: int = 0
    expires: float = math.inf


class Service:
    """This host's lab file, cache and leases, put to work for others."""

    def __init__(self, project: Path, jobs: int | None, observer: Observer) -> None:
        self.jobs = jobs or core_count()
        self._project, self._observer = project, observer
        self._version = version("reprogrid")  # of the code that is loaded, whatever is installed later
        self._runs: dict[RemoteRun, _Served] = {}
        self._lock = threading.Lock()
        eviction.limit()  # a bad one is this host's to hear of
        threading.Thread(target=self._watch_for_silence, daemon=True).start()

    def offer(self) -> Offer:
        return Offer(self._version, os.uname().nodename, self.jobs, tuple(discover(load_lab(self._project))))

    def appraise(self, remote_run: RemoteRun, cells: list[Cell]) -> list[Fit]:
        with self._serving(remote_run) as host:
            return [appraise(cell, host) for cell in cells]

    def lacking(
        self, remote_run: RemoteRun, file_sets: list[file_transfer.FileSet]
    ) -> list[list[file_transfer.File]]:
        with self._serving(remote_run):
            return list(map(file_transfer.lacking, file_sets))

    def receive(self, remote_run: RemoteRun, load: list[file_transfer.Piece]) -> None:
        with self._serving(remote_run):
            file_transfer.receive(load, remote_run.id)

    def run(self, remote_run: RemoteRun, orders: list[file_transfer.Order], task: Task | None) -> object:
        with self._serving(remote_run) as host:
            cells = list(map(file_transfer.unpack, orders))
            hashes = zip(cells, orders, strict=True)
            if not all(may_agree(fingerprint(cell, host), order.hash) for cell, order in hashes):
                raise Broken(
                    "the scenario's files or the SDK's probe are not the same on the worker",
                    "Give it the same reprogrid, and the same files at any absolute path.",
                )
            if task:
                return task(cells, host)
            outcome = run_cell(cells[0], host, varies_heap=True)
        self._observer.finished(outcome.record)
        return outcome

    def finish(self, remote_run: RemoteRun | None = None) -> None:
        """A run has ended, or all have. What it used may be evicted once its last cell has stopped."""
        with self._lock:
            for each, served in self._runs.items():
                if remote_run in (None, each):
                    served.expires = 0
        self._forget_ended()

    @contextmanager
    def _serving(self, remote_run: RemoteRun) -> Iterator[Host]:
        """A host remembers what it has found, failures too, so no two runs share one."""
        with self._lock:
            if not (served := self._runs.get(remote_run)):
                served = _Served(Host(self._project, remote_run.runner, self.jobs, self._observer))
                served.command.enter_context(eviction.command())
                self._runs[remote_run] = served
            served.calls += 1
        try:
            yield served.host
        finally:
            with self._lock:
                served.calls -= 1
                served.expires = served.expires and time.monotonic() + _SILENCE
            self._forget_ended()

    def _watch_for_silence(self) -> None:
        while True:
            time.sleep(60)
            self._forget_ended()

    def _forget_ended(self) -> None:
        with self._lock:
            now = time.monotonic()
            idle = [run for run, each in self._runs.items() if not each.calls and each.expires < now]
            ended = [self._runs.pop(run) for run in idle]
        # Not in this thread, which cannot wait if its cell was told to stop.
        with workers(1) as pool:
            wait([pool.submit(each.command.close) for each in ended])


# Dask calls the two functions below. They return their errors, so whatever is raised is a lost connection.


async def answer(method: Callable[..., object], *arguments: object, dask_worker: Any) -> object:
    """Call a method of the service at once, however many cells wait."""
    if not hasattr(dask_worker, "service"):
        return Broken("it is a plain Dask worker", "Start it with `reprogrid worker`.")
    return await asyncio.to_thread(_caught, method, dask_worker.service, *arguments)


def work(remote_run: RemoteRun, orders: list[file_transfer.Order], task: Task | None) -> object:
    """Run a ticket. Dask cannot stop a task that has begun, so this one watches whether it is wanted."""
    from distributed import get_worker

    worker: Any = get_worker()
    key = worker.get_current_task()
    with workers(1) as pool:
        running = pool.submit(_caught, Service.run, worker.service, remote_run, orders, task)
        while not wait([running], timeout=0.05).done:
            own = worker.state.tasks.get(key)
            if worker.status.name != "running" or own is None or own.state != "executing":
                raise ConnectionAbortedError("the run or the worker has stopped")
        return running.result()


def _caught(function: Callable[..., object], *arguments: object) -> object:
    try:
        return function(*arguments)
    except ReprogridError as error:
        return error
    except OSError as error:
        return from_os_error(error)
    except Exception as error:
        return Broken(f"{error!r} on the worker", "This is a bug in reprogrid itself.")
