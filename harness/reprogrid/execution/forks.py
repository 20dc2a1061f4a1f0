"""A search makes many attempts with one release, and forks them from one import of it."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from msgspec import structs

from reprogrid.execution.host import Setup
from reprogrid.execution.jobs import HOST_CPU, job_for
from reprogrid.formats.workload import Workload
from reprogrid.runners.fork_server import ForkServers, SharedRunner, Sharing
from reprogrid.runners.local import LocalRunner
from reprogrid.scenario.cell import Cell


def can_fork(cell: Cell, setup: Setup) -> bool:
    """A fork cannot use a GPU, is in no container, and has neither its own stack size nor its own memory."""
    row = cell.row
    about_memory = any(each.kind == "memory" or each.phase in ("import", "exit") for each in row.failures)
    is_plain = row.need.kind == "cpu" and not (row.limits.stack or about_memory or cell.releases[1:])
    return is_plain and not (row.command or cell.project) and isinstance(setup.runner, LocalRunner)


def forked(
    cell: Cell,
    setup: Setup,
    servers: ExitStack,
    workload: Workload | None = None,
    modules: Sequence[str] = (),
) -> Setup:
    """For one workload, or else for any model. `modules` are a script's. The import begins at once."""
    if workload is None:
        cell = structs.replace(cell, row=structs.replace(cell.row, iterations=0))
    job = job_for(cell, workload or Workload(key="", folder=cell.folder), setup.environment, HOST_CPU)
    sharing = Sharing(forks=True, imports=tuple((name, ()) for name in modules), quick=True)
    base, own = LocalRunner(), servers.enter_context(closing(ForkServers(sharing)))
    own.server_for(job, base, forks=True)
    return replace(setup, runner=SharedRunner(base, own))
