"""Spread cells over this machine's cores and devices."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from contextlib import closing, nullcontext, suppress

from reprogrid.execution.cell import CellResult, run_cell
from reprogrid.execution.host import Host
from reprogrid.execution.needs import missing
from reprogrid.runners.fork_server import ForkServers
from reprogrid.scenario.cell import Cell
from reprogrid.schedule.batches import Batches
from reprogrid.support.concurrency import pause, workers
from reprogrid.support.errors import BadInput, ReprogridError

# Called in a worker thread with each cell's result, as soon as there is one.
Deliver = Callable[[Cell, CellResult | BadInput], None]
# What another machine does with some cells, in place of running each. It and its result are pickled.
Task = Callable[[Sequence[Cell], Host], object]


def run_here(cells: Sequence[Cell], host: Host, deliver: Deliver) -> None:
    # Each kind of device has its own queue and threads, so cells that wait for a GPU hold up no CPU cell.
    by_kind: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        by_kind[cell.row.need.kind].append(cell)

    def work(queue: Batches) -> None:
        while batch := queue.take():
            with closing(ForkServers(batch.sharing)) if batch.sharing else nullcontext() as servers:
                for cell in queue.cells_of(batch):
                    pause()
                    if servers:
                        servers.is_worthwhile = bool(batch.cells) or cell.row.repeat > 1
                    try:
                        result: CellResult | BadInput = run_cell(
                            cell, host, servers=servers, varies_heap=True
                        )
                    except BadInput as problem:
                        result = problem
                    deliver(cell, result)

    # Installs wait on the network and on each other, so a thread of their own keeps the cores busy.
    # It starts from the far end, where it does not queue behind the first cells for the same release.
    def install_ahead() -> None:
        for cell in reversed(
            {(cell.sdk.name, cell.release.version, cell.python): cell for cell in cells}.values()
        ):
            pause()
            with suppress(ReprogridError, OSError):  # the cell itself will say so
                if not missing(cell, host):
                    host.setup(cell)

    lanes = [
        queue for some in by_kind.values() for queue in [Batches(some, host)] * min(host.jobs, len(some))
    ]
    with workers(len(lanes) + 1) as pool:
        if host.jobs > 1:
            pool.submit(install_ahead)
        for done in wait([pool.submit(work, queue) for queue in lanes], return_when=FIRST_EXCEPTION).done:
            done.result()
