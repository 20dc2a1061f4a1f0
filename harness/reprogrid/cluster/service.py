"""A worker's side of a run: say what this host offers, and run the cells that it is sent."""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import wait
from importlib.metadata import version
from pathlib import Path
from typing import Any

from msgspec import Struct

from reprogrid.cluster import file_transfer
from reprogrid.cluster.fit import Fit, appraise
from reprogrid.devices.device import Device
from reprogrid.devices.inventory import discover
from reprogrid.devices.pool import core_count
from reprogrid.execution.cell import Outcome, run_cell
from reprogrid.execution.fingerprint import fingerprint, may_agree
from reprogrid.execution.host import Host, RunnerName
from reprogrid.execution.observer import Observer
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.lab import load_lab
from reprogrid.support import cache
from reprogrid.support.concurrency import workers
from reprogrid.support.errors import Broken, ReprogridError, from_os_error

_RUNS_REMEMBERED = 16


class Offer(Struct, frozen=True):
    version: str
    name: str
    jobs: int
    devices: tuple[Device, ...]


class RemoteRun(Struct, frozen=True):
    """One run, as a worker knows it."""

    id: str
    runner: RunnerName


class Service:
    """This host's lab file, cache and leases, put to work for others."""

    def __init__(self, project: Path, jobs: int | None, observer: Observer) -> None:
        self.jobs = jobs or core_count()
        self._project, self._observer = project, observer
        self._version = version("reprogrid")  # of the code that is loaded, whatever is installed later
        self._hosts: dict[RemoteRun, Host] = {}
        self._lock = threading.Lock()

    def offer(self) -> Offer:
        return Offer(self._version, os.uname().nodename, self.jobs, tuple(discover(load_lab(self._project))))

    def appraise(self, remote_run: RemoteRun, cells: list[Cell]) -> list[Fit]:
        return [appraise(cell, self._host(remote_run)) for cell in cells]

    def lacking(self, file_set: file_transfer.FileSet) -> list[file_transfer.File]:
        return file_transfer.lacking(file_set)

    def receive(
        self, remote_run: RemoteRun, file_set: file_transfer.FileSet, load: list[file_transfer.Piece]
    ) -> None:
        file_transfer.receive(file_set, load, remote_run.id)

    def run(self, remote_run: RemoteRun, order: file_transfer.Order) -> Outcome:
        with cache.locked("in-use", shared=True):
            cell, host = file_transfer.unpack(order), self._host(remote_run)
            if not may_agree(fingerprint(cell, host), order.hash):
                raise Broken(
                    "the scenario's files or the SDK's probe are not the same on the worker",
                    "Give it the same reprogrid, and the same files at any absolute path.",
                )
            outcome = run_cell(cell, host, varies_heap=True)
        self._observer.finished(outcome.record)
        return outcome

    def _host(self, remote_run: RemoteRun) -> Host:
        """A host remembers what it has found, failures too, so no two runs share one."""
        with self._lock:
            host = self._hosts.pop(remote_run, None)
            self._hosts[remote_run] = host or Host(
                self._project, remote_run.runner, self.jobs, self._observer
            )
            if len(self._hosts) > _RUNS_REMEMBERED:
                del self._hosts[next(iter(self._hosts))]
            return self._hosts[remote_run]


# Dask calls the two functions below. They return their errors, so whatever is raised is a lost connection.


async def answer(question: Callable[..., object], *arguments: object, dask_worker: Any) -> object:
    """Call a method of the service at once, however many cells wait."""
    if not hasattr(dask_worker, "service"):
        return Broken("it is a plain Dask worker", "Start it with `reprogrid worker`.")
    return await asyncio.to_thread(_caught, question, dask_worker.service, *arguments)


def work(remote_run: RemoteRun, order: file_transfer.Order) -> object:
    """Run a cell. Dask cannot stop a task that has begun, so this one watches whether it is still wanted."""
    from distributed import get_worker

    worker: Any = get_worker()
    key = worker.get_current_task()
    with workers(1) as pool:
        running = pool.submit(_caught, Service.run, worker.service, remote_run, order)
        while not wait([running], timeout=0.05).done:
            task = worker.state.tasks.get(key)
            if worker.status.name != "running" or task is None or task.state != "executing":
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
