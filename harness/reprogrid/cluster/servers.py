"""The long-running processes of a lab: one scheduler, and a worker on each host."""

import asyncio
import signal
from collections.abc import Callable
from typing import Any

from reprogrid.cluster import transport
from reprogrid.cluster.endpoint import Endpoint, bracketed
from reprogrid.cluster.service import Service
from reprogrid.support.errors import Broken

# Told the address, once the server is ready.
Announce = Callable[[str], None]


def serve_scheduler(place: Endpoint, announce: Announce) -> None:
    """Returns after Ctrl-C or SIGTERM."""

    async def serve(distributed: Any) -> None:
        scheduler = _without_http(distributed.Scheduler)(
            host=bracketed(place.host),
            port=place.port,
            protocol=place.protocol,
            security=transport.security(distributed, place),
            dashboard=False,
            allowed_failures=0,  # a run decides for itself whether a lost cell gets another host
            worker_ttl=transport.PATIENCE,
        )
        await _start(scheduler, lambda: Broken(f"cannot listen on {place}", _LISTEN_REMEDY))
        await _until_stopped(scheduler, lambda: announce(scheduler.address))

    with transport.dask() as distributed:
        asyncio.run(serve(distributed))


def serve_worker(place: Endpoint, port: int, service: Service, announce: Announce) -> None:
    """Returns after Ctrl-C or SIGTERM. Raises Broken if the scheduler is lost."""

    async def serve(distributed: Any, credentials: Any, own: str) -> bool:
        worker = _without_http(distributed.Worker)(
            str(place),
            host=bracketed(own),  # left to itself, Dask listens on every interface
            port=port,
            protocol=place.protocol,
            security=credentials,
            # Threads only admit cells. The host's leases decide when each gets its cores and device.
            nthreads=service.jobs * len({device.kind for device in service.offer().devices} | {"cpu"}),
            memory_limit=0,
            death_timeout=transport.PATIENCE,
        )
        worker.service = service
        await _start(worker, lambda: Broken(f"cannot listen on port {port} of {own}", _LISTEN_REMEDY))
        return await _until_stopped(worker, lambda: announce(str(place)))

    async def greet(distributed: Any, credentials: Any) -> None:
        try:
            arguments = credentials.get_connection_args("worker")
            await (await distributed.comm.connect(str(place), transport.PATIENCE, **arguments)).close()
        except Exception:
            raise transport.refused(place) from None

    with transport.dask() as distributed:
        credentials = transport.security(distributed, place)
        own = transport.knock(place, credentials)
        asyncio.run(greet(distributed, credentials))
        if not asyncio.run(serve(distributed, credentials, own)):
            raise Broken(f"lost the scheduler at {place}", "Start this worker again once it is back.")


_LISTEN_REMEDY = "Check that the address is this machine's, and that nothing else uses the port."


def _without_http(server: type) -> Any:
    """Even with no dashboard, Dask opens an HTTP port that asks for no certificate."""
    return type(server.__name__, (server,), {"start_http_server": lambda *_, **__: None})


async def _start(server: Any, cannot_listen: Callable[[], Broken]) -> None:
    try:
        await server
    except (OSError, RuntimeError) as error:
        cause = error.__cause__ or error
        if isinstance(cause, TimeoutError):
            raise Broken("the scheduler did not answer", "Check that it still runs.") from None
        raise cannot_listen() from None


async def _until_stopped(server: Any, ready: Callable[[], None]) -> bool:
    """Whether it was a signal that ended the server."""
    asked = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, asked.set)
    ready()
    endings = [asyncio.create_task(asked.wait()), asyncio.create_task(server.finished())]
    await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
    await server.close()
    return asked.is_set()
