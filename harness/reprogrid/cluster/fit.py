"""Whether a host can run a cell, and whether it has the cell's environment already."""

import glob
import os
from collections.abc import Iterator

from msgspec import Struct

from reprogrid.environments import images, interpreters
from reprogrid.execution.host import Host
from reprogrid.execution.needs import missing
from reprogrid.ledger.privacy import scrubber
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Download
from reprogrid.scenario.sdk import Sdk, Source
from reprogrid.support import cache
from reprogrid.support.errors import ReprogridError
from reprogrid.workloads.sources import KEYS


class Fit(Struct, frozen=True):
    lacks: tuple[str, ...] = ()
    warm: bool = False


def environment_of(cell: Cell) -> str:
    return cache.digest(cell.sdk.name, cell.release, cell.python, cell.image, cell.row.requires)


def demand_of(cell: Cell) -> str:
    """The same for cells that ask the same of a host, so that each host is asked about only one of them."""
    row = cell.row
    outside = (_downloads(cell), _absolute_paths(cell), cell.releases[1:])
    return cache.digest(environment_of(cell), row.need, cell.device_model, row.cores, outside)


def appraise(cell: Cell, host: Host) -> Fit:
    """Runs on the worker, before any of the cell's files are there."""
    try:
        lacks = [*map(str, missing(cell, host)), *_not_on_this_disk(cell, host)]
        return Fit(tuple(map(scrubber(cell.folder), lacks)), not lacks and _is_warm(cell, host))
    except ReprogridError as error:
        return Fit((scrubber(cell.folder)(str(error)),))


def _not_on_this_disk(cell: Cell, host: Host) -> Iterator[str]:
    for path in _absolute_paths(cell):
        if not os.path.isfile(path):
            yield f"{path} is missing. Name it relative to the scenario's folder, and it is sent along."
    for release in cell.releases:
        if not (python := release.source.interpreter):
            continue
        if not os.path.isfile(python):
            yield f"there is no interpreter at {python}. Install it, or give the release as a wheel."
        elif release.digest and release.digest != _installed_build(cell.sdk, release.source, host):
            # The record would name one build, and another would have run.
            yield f"{python} holds another build of {cell.sdk.name}. Give the release as a wheel."


def _installed_build(sdk: Sdk, source: Source, host: Host) -> str:
    key = ("installed", sdk.name, sdk.folder, source.interpreter)
    return host.once(key, lambda: interpreters.installed_release(source, sdk).digest)


def _is_warm(cell: Cell, host: Host) -> bool:
    if name := images.image_name(cell.release):
        return images.present(cell.image or name, host.lab) is not None
    pattern = glob.escape(f"{cell.sdk.file_name}-{cell.release.version}") + f"-*/{cache.ENTRY_FILE}"
    return any(cache.area("environments").glob(pattern))


def _downloads(cell: Cell) -> list[Download]:
    return [file for key in KEYS if isinstance(file := getattr(cell.row, key), Download)]


def _absolute_paths(cell: Cell) -> list[str]:
    return [file for key in KEYS if isinstance(file := getattr(cell.row, key), str) and os.path.isabs(file)]
