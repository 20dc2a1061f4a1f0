"""What a cell needs that this machine lacks, found without installing or running anything."""

from collections.abc import Callable, Iterator
from functools import partial

from reprogrid.devices.inventory import fitting
from reprogrid.devices.pool import core_count
from reprogrid.environments import downloads, images
from reprogrid.execution.host import Host
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.load import FILE_KEYS
from reprogrid.scenario.model import Download
from reprogrid.support.errors import Blocked


def missing(cell: Cell, host: Host) -> list[Blocked]:
    """All of it at once, so that a lab is not sent shopping one item at a time."""
    found: dict[str, Blocked] = {}
    for check in _checks(cell, host):
        try:
            check()
        except Blocked as lack:
            found[lack.cause] = lack
    return list(found.values())


def require(cell: Cell, host: Host) -> None:
    if lacks := missing(cell, host):
        raise Blocked("\n".join(map(str, lacks)))


def _checks(cell: Cell, host: Host) -> Iterator[Callable[[], object]]:
    need = cell.row.need
    yield lambda: fitting(host.device_pool.devices(need.kind), need, cell.device_model)
    yield lambda: _cores(cell.row.cores)
    if host.in_container(cell):
        yield host.require_engine
    for file in [*map(images.archive, cell.releases), *(getattr(cell.row, key) for key in FILE_KEYS)]:
        if isinstance(file, Download):
            yield partial(downloads.locate, file, host.lab)


def _cores(threads: int) -> None:
    if threads > core_count():
        raise Blocked(f"needs {threads} cores, and there are {core_count()}", "Use a machine with more.")
