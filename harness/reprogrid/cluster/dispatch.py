"""Send a run's cells to the workers, and bring their outcomes back."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from msgspec.structs import replace

from reprogrid.cluster import file_transfer
from reprogrid.cluster.endpoint import Endpoint
from reprogrid.cluster.link import Link, Peer, WorkerLost, connected
from reprogrid.cluster.placement import Placement, Ticket, Worker
from reprogrid.cluster.service import RemoteRun, Service
from reprogrid.devices.device import Device
from reprogrid.execution import recording
from reprogrid.execution.cell import CellResult
from reprogrid.execution.host import Host
from reprogrid.ledger.privacy import scrubber
from reprogrid.scenario.cell import Cell
from reprogrid.schedule.pool import Deliver, Task
from reprogrid.support.concurrency import Once
from reprogrid.support.errors import BadInput, Broken, ReprogridError, from_os_error
from reprogrid.verdict.judge import Judgement

_Deliver = Callable[[Cell, Any], None]


@dataclass(frozen=True)
class Cluster:
    """Stands in for this machine when a run is planned and executed."""

    place: Endpoint
    limit: int | None = None  # of cells at once, over all workers
    _once: Once = field(default_factory=Once)

    def devices(self, kind: str) -> list[Device]:
        everything = self._once("devices", lambda: connected(self.place, _all_devices))
        return [device for device in everything if device.kind == kind]

    def execute(self, cells: Sequence[Cell], host: Host, deliver: Deliver) -> None:
        self._dispatch([Ticket([cell]) for cell in cells], host, deliver)

    def perform(self, tasks: Sequence[tuple[Sequence[Cell], Task]], host: Host, deliver: _Deliver) -> None:
        """Each task's result is delivered with its first cell. Without one, each cell gets a verdict."""
        self._dispatch([Ticket(*each) for each in tasks], host, deliver)

    def _dispatch(self, tickets: Sequence[Ticket], host: Host, deliver: _Deliver) -> None:
        if tickets:
            placement = Placement(tickets, self.limit)
            connected(self.place, lambda link: _Dispatch(link, placement, host, deliver).run())


async def _all_devices(link: Link) -> list[Device]:
    devices: list[Device] = []
    for peer in link.peers:
        with suppress(WorkerLost, ReprogridError):  # the dispatch warns of these
            devices += (await link.ask(peer, Service.offer)).devices
    return devices


class _Dispatch:
    def __init__(self, link: Link, placement: Placement, host: Host, deliver: _Deliver) -> None:
        self._link, self._placement, self._host, self._deliver = link, placement, host, deliver
        self._remote_run = RemoteRun(secrets.token_hex(8), host.runner)
        self._tasks: set[asyncio.Task[None]] = set()
        self._peers: dict[Worker, Peer] = {}
        self._greetings: dict[Peer, asyncio.Task[None]] = {}
        self._sending: dict[Peer, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._sent: set[tuple[Peer, str]] = set()

    async def run(self) -> None:
        placement = self._placement
        try:
            self._take_roll()
            await asyncio.gather(*self._tasks)  # the first to answer must not get what another has ready
            while placement.waiting or self._tasks - set(self._greetings.values()):
                self._take_roll()
                all_known = all(greeting.done() for greeting in self._greetings.values())
                if all_known and (hopeless := placement.hopeless()):
                    self._start(self._give_up(hopeless))
                for worker, ticket in placement.place():
                    self._start(self._see_through(worker, ticket))
                if self._tasks:
                    done, _ = await asyncio.wait(
                        self._tasks, timeout=0.2, return_when=asyncio.FIRST_COMPLETED
                    )
                    self._tasks -= done
                    for task in done:
                        task.result()
        finally:
            for task in self._tasks:
                task.cancel()
            present = [peer for peer in self._peers.values() if not peer.gone.is_set()]
            told = [self._link.ask(peer, Service.finish, self._remote_run) for peer in present]
            with suppress(TimeoutError):  # a worker trims its cache, and needs no one to wait for that
                await asyncio.wait_for(asyncio.gather(*told, return_exceptions=True), 5)

    def _start(self, step: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(step))
        return task

    def _take_roll(self) -> None:
        for peer in self._link.peers:
            if peer not in self._greetings:
                self._greetings[peer] = self._start(self._greet(peer))
        for worker in list(self._placement.workers):
            if (peer := self._peers[worker]).gone.is_set():
                self._host.observer.warn(f"lost the worker on {worker.name} ({peer.address}).")
                self._placement.remove(worker)

    async def _greet(self, peer: Peer) -> None:
        samples = self._placement.samples
        try:
            offer = await self._link.ask(peer, Service.offer)
            if offer.version != (own := version("reprogrid")):
                raise Broken(f"it has reprogrid {offer.version}", f"Install {own} there.")
            fits = await self._link.ask(peer, Service.appraise, self._remote_run, list(samples.values()))
        except (WorkerLost, ReprogridError) as error:
            why = str(error) or "it gave no answer. Check its port, and that it has the same reprogrid."
            self._host.observer.warn(f"the worker at {peer.address} is left out: {why}")
        else:
            worker = Worker(offer.name, offer.jobs, dict(zip(samples, fits, strict=True)))
            self._peers[worker] = peer
            self._placement.workers.append(worker)

    async def _see_through(self, worker: Worker, ticket: Ticket) -> None:
        try:
            result = await self._on(worker, ticket)
        except WorkerLost:
            self._take_roll()
            if verdict := self._placement.lose(worker, ticket):
                await self._give_up([(ticket, verdict)])
        else:
            self._placement.finish(worker, ticket)
            await asyncio.to_thread(self._record, ticket, result)

    async def _on(self, worker: Worker, ticket: Ticket) -> object:
        try:
            orders = await asyncio.to_thread(
                lambda: [file_transfer.pack(cell, self._host) for cell in ticket.cells]
            )
            await self._send([each for order in orders for each in order.file_sets], self._peers[worker])
            return await self._link.run(self._peers[worker], self._remote_run, orders, ticket.task)
        except BadInput as problem:
            return problem
        except ReprogridError as error:
            return Judgement(verdict="error", summary=f"worker {worker.name}: {error}")
        except OSError as error:
            return Judgement(verdict="error", summary=str(from_os_error(error)))

    async def _send(self, file_sets: list[file_transfer.FileSet], peer: Peer) -> None:
        if not (new := {each.id: each for each in file_sets if (peer, each.id) not in self._sent}):
            return
        async with self._sending[peer]:
            lacking = await self._link.ask(peer, Service.lacking, self._remote_run, list(new.values()))
            files = [(each, file) for each, some in zip(new.values(), lacking, strict=True) for file in some]
            for load in file_transfer.loads(files):
                await self._link.ask(peer, Service.receive, self._remote_run, load)
            self._sent |= {(peer, each) for each in new}

    async def _give_up(self, verdicts: list[tuple[Ticket, Judgement]]) -> None:
        for ticket, verdict in verdicts:
            await asyncio.to_thread(self._record, ticket, verdict)

    def _record(self, ticket: Ticket, result: object) -> None:
        for cell in ticket.cells if isinstance(result, Judgement) else [ticket.cell]:
            try:
                own = _unmeasured(cell, result, self._host) if isinstance(result, Judgement) else result
            except BadInput as problem:
                own = problem
            self._deliver(cell, own)


def _unmeasured(cell: Cell, judgement: Judgement, host: Host) -> CellResult:
    summary = scrubber(cell.folder)(judgement.summary)
    record = replace(recording.new_record(cell, host), verdict=judgement.verdict, summary=summary)
    return CellResult(recording.stamped(recording.described(record, cell)))
