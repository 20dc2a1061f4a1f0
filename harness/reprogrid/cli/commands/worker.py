"""reprogrid scheduler and worker"""

from pathlib import Path
from typing import Annotated

import typer

from reprogrid.cli import options, output

Tls = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER", help="The folder of ca.pem, cert.pem and key.pem. Needed beyond loopback."
    ),
]


def scheduler(
    address: Annotated[
        str, typer.Argument(metavar="[ADDRESS]", help="Where to listen. Port 0 takes a free one.")
    ] = "127.0.0.1:8786",
    tls: Tls = None,
) -> None:
    """Be the meeting point of workers and `run --cluster`, until stopped.

    Prints its address once it listens.
    """
    from reprogrid.cluster.endpoint import endpoint, require_dask
    from reprogrid.cluster.servers import serve_scheduler

    place = endpoint(address, tls)
    require_dask()
    serve_scheduler(place, output.say)


def worker(
    address: Annotated[str, typer.Argument(metavar="ADDRESS", help="The scheduler's.")],
    tls: Tls = None,
    jobs: options.Jobs = None,
    port: Annotated[
        int,
        typer.Option(
            min=0, max=65535, metavar="N", help="Where the scheduler calls back. 0 takes a free port."
        ),
    ] = 0,
) -> None:
    """Offer this host's cores and devices to a scheduler, until stopped.

    It runs any code that the scheduler sends. Exits with 3 if the scheduler is lost.
    """
    from reprogrid.cli.progress import LineProgress
    from reprogrid.cluster.endpoint import endpoint, require_dask
    from reprogrid.cluster.servers import serve_worker
    from reprogrid.cluster.service import Service
    from reprogrid.scenario.project import Project
    from reprogrid.support.text import count

    place = endpoint(address, tls)
    require_dask()
    service = Service(Project().root, jobs, LineProgress(as_json=False))
    kinds = ", ".join(device.kind for device in service.offer().devices)
    offer = f"{count(service.jobs, 'job')} at once on: {kinds}"
    try:
        serve_worker(place, port, service, lambda joined: output.say(f"Joined {joined}, with {offer}."))
    finally:
        service.finish()


COMMANDS = {"scheduler": scheduler, "worker": worker}
