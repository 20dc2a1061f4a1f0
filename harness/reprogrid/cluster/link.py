"""A run's connection to the scheduler. No call through it outlasts the worker, the scheduler or Ctrl-C."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from reprogrid.cluster import service, transport
from reprogrid.cluster.endpoint import Endpoint
from reprogrid.cluster.file_transfer import Order
from reprogrid.schedule.pool import Task
from reprogrid.support.concurrency import pause, workers
from reprogrid.support.errors import Broken, ReprogridError

T = TypeVar("T")
P = ParamSpec("P")

ROLL_CALL = 0.5


class WorkerLost(Exception):
    """It died, left, or can no longer be reached."""


class SchedulerLost(Exception):
    """Apart from Broken, so that it is never taken for the fault of one cell."""


@dataclass(frozen=True, eq=False)
class Peer:
    """One worker process. Another that later takes its address is another peer."""

    address: str
    gone: asyncio.Event = field(default_factory=asyncio.Event)


class Link:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._peers: dict[str, Peer] = {}
        self._calling = asyncio.Lock()

    @property
    def peers(self) -> list[Peer]:
        return [peer for peer in self._peers.values() if not peer.gone.is_set()]

    async def ask(
        self,
        peer: Peer,
        method: Callable[Concatenate[service.Service, P], T],
        *arguments: P.args,
        **_: P.kwargs,
    ) -> T:
        async def call() -> object:
            answers = await self._client.run(service.answer, method, *arguments, workers=[peer.address])
            return answers[peer.address]

        return cast(T, await self._from(peer, call()))

    async def run(
        self, peer: Peer, remote_run: service.RemoteRun, orders: list[Order], task: Task | None
    ) -> object:
        # Were the task pure, Dask would answer a rerun with the earlier result.
        key = f"cell-{secrets.token_hex(16)}"
        work = partial(service.work, remote_run, orders, task)  # or Dask would search the orders for its keys
        running = self._client.submit(work, key=key, pure=False, workers=[peer.address], retries=0)
        try:
            return await self._from(peer, running)
        finally:
            running.release()

    async def call_roll(self) -> None:
        async with self._calling:
            try:
                present = await asyncio.wait_for(self._client.nthreads(), transport.PATIENCE)
            except OSError:
                raise SchedulerLost from None
            for address in set(self._peers) - set(present):
                self._peers.pop(address).gone.set()
            for address in present:
                self._peers.setdefault(address, Peer(address))

    async def _from(self, peer: Peer, call: Awaitable[object]) -> object:
        """Dask would keep a task for a worker that has left until one with its address comes."""
        answer, gone = asyncio.ensure_future(call), asyncio.create_task(peer.gone.wait())
        try:
            await asyncio.wait([answer, gone], return_when=asyncio.FIRST_COMPLETED)
            answered = answer.done() and not answer.cancelled() and answer.exception() is None
        finally:
            answer.cancel()
            gone.cancel()
        if not answered:
            await self.call_roll()  # the fault may be the scheduler's
            peer.gone.set()
            raise WorkerLost
        if isinstance(result := answer.result(), ReprogridError):
            raise result
        return result


def connected(place: Endpoint, use: Callable[[Link], Coroutine[Any, Any, T]]) -> T:
    """The event loop has its own thread: the caller may run another, and Ctrl-C stops it in order."""
    with transport.dask() as distributed:
        credentials = transport.security(distributed, place)
        transport.knock(place, credentials)
        try:
            with workers(1) as pool:
                return pool.submit(asyncio.run, _session(distributed, place, credentials, use)).result()
        except SchedulerLost:
            raise Broken(
                f"lost the scheduler at {place}",
                "Finished cells are in the ledger; once it is back, --resume runs the rest.",
            ) from None


async def _session(
    distributed: Any, place: Endpoint, credentials: Any, use: Callable[[Link], Coroutine[Any, Any, T]]
) -> T:
    client = distributed.Client(
        str(place),
        asynchronous=True,
        security=credentials,
        timeout=transport.PATIENCE,
        set_as_default=False,
        direct_to_workers=False,
    )
    link, joined = Link(client), asyncio.Event()

    async def join_and_use() -> T:
        try:
            await client
        except Exception:
            raise transport.refused(place) from None
        joined.set()
        await link.call_roll()
        return await use(link)

    async def keep_roll() -> None:
        await joined.wait()
        while True:
            await asyncio.sleep(ROLL_CALL)
            await link.call_roll()

    work, roll = asyncio.create_task(join_and_use()), asyncio.create_task(keep_roll())
    try:
        while not work.done():
            pause()
            if roll.done() or (joined.is_set() and client.status != "running"):
                raise SchedulerLost
            await asyncio.wait([work], timeout=0.05)
        return work.result()
    finally:
        work.cancel()
        roll.cancel()
        await asyncio.wait([work, roll], timeout=2)
        # The scheduler drops a departed client's tasks, which is what stops its cells on the workers.
        with suppress(Exception):
            await asyncio.wait_for(client.close(), 2)
