"""A sanitized attempt runs twice: under compute-sanitizer for its findings, and plainly for all else."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from reprogrid.devices.inventory import fitting
from reprogrid.environments import sanitizer
from reprogrid.environments.sanitizer import Sanitizer
from reprogrid.execution.host import Host, Setup
from reprogrid.runners.attempt import AttemptFolder
from reprogrid.runners.attempt import attempt as plain_attempt
from reprogrid.runners.job import Job, Runner
from reprogrid.scenario.cell import Cell
from reprogrid.verdict import memcheck


def tool(cell: Cell, setup: Setup, host: Host) -> Sanitizer:
    """Raises Blocked if there is none to be had."""
    cuda = fitting(host.device_pool.devices("cuda"), cell.row.need)[0].cuda_version
    contained = setup.runner.contained
    return host.once(("sanitizer", contained), lambda: sanitizer.find(cuda, contained, host.observer.doing))


def with_tool(job: Job, found: Sanitizer | None) -> Job:
    if found is None:
        return job
    return replace(job, env=job.env | {"REPROGRID_SANITIZER": found.command}, reads=(*job.reads, found.home))


@contextmanager
def attempt(job: Job, runner: Runner) -> Iterator[AttemptFolder]:
    slowed = replace(
        job,
        task=replace(job.task, under_sanitizer=True),
        timeout=job.timeout * memcheck.SLOWDOWN,
        memory_mib=None,
        native_stack=False,
    )
    with plain_attempt(slowed, runner) as first:
        checked = first.observation
        if refused := memcheck.refusal(checked):
            yield AttemptFolder(refused, first.folder, [])
            return
    with plain_attempt(job, runner) as plain:
        yield AttemptFolder(memcheck.merged(plain.observation, checked), plain.folder, plain.dumps)
