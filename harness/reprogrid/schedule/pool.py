"""Spread cells over this machine's cores and devices."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from contextlib import suppress

from reprogrid.execution.cell import Outcome, run_cell
from reprogrid.execution.host import Host
from reprogrid.execution.needs import missing
from reprogrid.scenario.cell import Cell
from reprogrid.support import cache
from reprogrid.support.concurrency import pause, workers
from reprogrid.support.errors import BadInput, ReprogridError

# Called in a worker thread with each cell's result, as soon as there is one.
Deliver = Callable[[Cell, Outcome | BadInput], None]


def run_here(cells: Sequence[Cell], host: Host, deliver: Deliver) -> None:
    # Each kind of device has its own queue and threads, so cells that wait for a GPU hold up no CPU cell.
    queues: dict[str, deque[Cell]] = defaultdict(deque)
    for cell in cells:
        queues[cell.row.need.kind].append(cell)

    def work(queue: deque[Cell]) -> None:
        while True:
            pause()
            try:
                cell = queue.popleft()
            except IndexError:
                return
            try:
                result: Outcome | BadInput = run_cell(cell, host)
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

    lanes = [queue for queue in queues.values() for _ in range(min(host.jobs, len(queue)))]
    with cache.locked("in-use", shared=True), workers(len(lanes) + 1) as pool:
        if host.jobs > 1:
            pool.submit(install_ahead)
        for done in wait([pool.submit(work, queue) for queue in lanes], return_when=FIRST_EXCEPTION).done:
            done.result()
