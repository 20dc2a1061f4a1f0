"""Send a run's cells to the workers, and bring their outcomes back."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from msgspec.structs import replace

from reprogrid.cluster import parcels
from reprogrid.cluster.bench import Bench, Visit
from reprogrid.cluster.board import Board, Host, Ticket
from reprogrid.cluster.endpoint import Endpoint
from reprogrid.cluster.link import Link, Peer, WorkerLost, connected
from reprogrid.devices.device import Device
from reprogrid.ledger.privacy import scrubber
from reprogrid.scenario.cell import Cell
from reprogrid.schedule import recording
from reprogrid.schedule.fingerprint import fingerprint
from reprogrid.schedule.pool import Deliver
from reprogrid.schedule.run_cell import Outcome
from reprogrid.schedule.station import Station
from reprogrid.support.concurrency import Once
from reprogrid.support.errors import BadInput, Broken, ReprogridError, from_os_error
from reprogrid.verdict.judge import Judgement


@dataclass(frozen=True)
class Cluster:
    """Stands in for this machine when a run is planned and executed."""

    place: Endpoint
    limit: int | None = None  # of cells at once, over all hosts
    _once: Once = field(default_factory=Once)

    def devices(self, kind: str) -> list[Device]:
        everything = self._once("devices", lambda: connected(self.place, _all_devices))
        return [device for device in everything if device.kind == kind]

    def execute(self, cells: Sequence[Cell], station: Station, deliver: Deliver) -> None:
        if cells:
            board = Board(cells, self.limit)
            connected(self.place, lambda link: _Dispatch(link, board, station, deliver).run())


async def _all_devices(link: Link) -> list[Device]:
    devices: list[Device] = []
    for peer in link.peers:
        with suppress(WorkerLost, ReprogridError):  # the dispatch warns of these
            devices += (await link.ask(peer, Bench.offer)).devices
    return devices


class _Dispatch:
    def __init__(self, link: Link, board: Board, station: Station, deliver: Deliver) -> None:
        self._link, self._board, self._station, self._deliver = link, board, station, deliver
        self._visit = Visit(secrets.token_hex(8), station.runner)
        self._tasks: set[asyncio.Task[None]] = set()
        self._peers: dict[Host, Peer] = {}
        self._greetings: dict[Peer, asyncio.Task[None]] = {}
        self._sending: dict[tuple[Peer, str], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._sent: set[tuple[Peer, str]] = set()

    async def run(self) -> None:
        board = self._board
        try:
            self._take_roll()
            await asyncio.gather(*self._tasks)  # the first to answer must not get what another has ready
            while board.waiting or self._tasks - set(self._greetings.values()):
                self._take_roll()
                all_known = all(greeting.done() for greeting in self._greetings.values())
                if all_known and (hopeless := board.hopeless()):
                    self._start(self._give_up(hopeless))
                for host, ticket in board.place():
                    self._start(self._see_through(host, ticket))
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

    def _start(self, step: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(step))
        return task

    def _take_roll(self) -> None:
        for peer in self._link.peers:
            if peer not in self._greetings:
                self._greetings[peer] = self._start(self._greet(peer))
        for host in list(self._board.hosts):
            if (peer := self._peers[host]).gone.is_set():
                self._station.observer.warn(f"lost the worker on {host.name} ({peer.address}).")
                self._board.remove(host)

    async def _greet(self, peer: Peer) -> None:
        samples = self._board.samples
        try:
            offer = await self._link.ask(peer, Bench.offer)
            if offer.version != (own := version("reprogrid")):
                raise Broken(f"it has reprogrid {offer.version}", f"Install {own} there.")
            fits = await self._link.ask(peer, Bench.appraise, self._visit, list(samples.values()))
        except (WorkerLost, ReprogridError) as error:
            why = str(error) or "it gave no answer. Check its port, and that it has the same reprogrid."
            self._station.observer.warn(f"the worker at {peer.address} is left out: {why}")
        else:
            host = Host(offer.name, offer.jobs, dict(zip(samples, fits, strict=True)))
            self._peers[host] = peer
            self._board.hosts.append(host)

    async def _see_through(self, host: Host, ticket: Ticket) -> None:
        try:
            result = await self._on(host, ticket.cell)
        except WorkerLost:
            self._take_roll()
            if verdict := self._board.lose(host, ticket):
                await self._give_up([(ticket, verdict)])
        else:
            self._board.finish(host, ticket)
            await asyncio.to_thread(self._record, ticket.cell, result)

    async def _on(self, host: Host, cell: Cell) -> Outcome | BadInput | Judgement:
        try:
            order = await asyncio.to_thread(parcels.pack, cell, self._station)
            for parcel in order.parcels:
                await self._send(parcel, self._peers[host])
            return await self._link.run(self._peers[host], self._visit, order)
        except BadInput as problem:
            return problem
        except ReprogridError as error:
            return Judgement("error", f"worker {host.name}: {error}")
        except OSError as error:
            return Judgement("error", str(from_os_error(error)))

    async def _send(self, parcel: parcels.Parcel, peer: Peer) -> None:
        async with self._sending[peer, parcel.id]:
            if (peer, parcel.id) in self._sent:
                return
            for load in parcels.loads(parcel, await self._link.ask(peer, Bench.lacking, parcel)):
                await self._link.ask(peer, Bench.receive, self._visit, parcel, load)
            self._sent.add((peer, parcel.id))

    async def _give_up(self, verdicts: list[tuple[Ticket, Judgement]]) -> None:
        for ticket, verdict in verdicts:
            await asyncio.to_thread(self._record, ticket.cell, verdict)

    def _record(self, cell: Cell, result: Outcome | BadInput | Judgement) -> None:
        try:
            result = _unmeasured(cell, result, self._station) if isinstance(result, Judgement) else result
        except BadInput as problem:
            result = problem
        self._deliver(cell, result)


def _unmeasured(cell: Cell, judgement: Judgement, station: Station) -> Outcome:
    record = replace(
        recording.blank_record(cell),
        hash=fingerprint(cell, station),
        runner="docker" if station.in_container(cell) else "local",
        verdict=judgement.verdict,
        summary=scrubber(cell.folder)(judgement.summary),
    )
    return Outcome(recording.stamped(recording.described(record, cell)))
