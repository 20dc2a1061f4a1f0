"""Which cells may share an import of their SDK, or a container."""

from collections.abc import Hashable, Sequence
from itertools import takewhile

from msgspec import json

from reprogrid.execution.host import Host, Setup
from reprogrid.formats.workload import Workload
from reprogrid.runners.fork_server import ForkServers, SharedRunner, Sharing
from reprogrid.runners.job import ProcessRunner
from reprogrid.scenario.cell import Cell
from reprogrid.support import cache
from reprogrid.workloads.registry import kind_of


def group_of(cell: Cell, host: Host) -> Hashable | None:
    """Equal for cells that can share something; None for a cell that can share nothing."""
    row = cell.row
    has_limits = row.limits.memory or row.limits.stack
    if row.command or cell.project:  # each attempt's supervisor makes its copy of the project
        return None
    if has_limits or row.need.kind not in ("cpu", "cuda") or row.is_sanitized or cell.compiled_with:
        return None
    imports = kind_of(row).shared_imports(cell) if _may_fork(cell, host) else None
    if imports is None and not host.in_container(cell):
        return None
    build = (cell.sdk.name, cell.release.version, cell.release.digest, cell.python, cell.image, row.requires)
    settings = json.encode([row.env, row.threads, row.need, cell.device_model, row.network], order="sorted")
    return build, settings, kind_of(row), imports


def sharing_of(cells: Sequence[Cell], host: Host) -> Sharing:
    """For cells of one group."""
    first, kind = cells[0], kind_of(cells[0].row)
    folders = {str(cell.folder) for cell in cells} | {str(cache.area(n)) for n in ("workloads", "downloads")}
    if not _may_fork(first, host) or kind.shared_imports(first) is None:
        return Sharing(folders=tuple(sorted(folders)))
    steps = zip(*{kind.first_imports(cell.folder, cell.row) for cell in cells}, strict=False)
    common = [step[0] for step in takewhile(lambda step: len(set(step)) == 1, steps)]
    return Sharing(forks=True, imports=tuple(common), folders=tuple(sorted(folders)))


def shared(setup: Setup, workload: Workload, servers: ForkServers) -> Setup:
    imports = servers.sharing.imports
    # A builder may have written another script than the one that was read for the plan.
    is_as_planned = kind_of(workload).first_imports(workload.folder, workload)[: len(imports)] == imports
    if not (is_as_planned and isinstance(setup.runner, ProcessRunner)):
        return setup
    return Setup(setup.environment, SharedRunner(setup.runner, servers), setup.image_id)


def _may_fork(cell: Cell, host: Host) -> bool:
    row = cell.row
    if host.fresh or row.repeat > 1 or cell.switches:
        return False
    # On a GPU, allocators are told before their import not to reserve a pool that would hide a leak.
    about_its_memory = row.need.kind == "cuda" and any(each.kind == "memory" for each in row.failures)
    return not (
        about_its_memory or any(each.than or each.phase in ("import", "exit") for each in row.failures)
    )
