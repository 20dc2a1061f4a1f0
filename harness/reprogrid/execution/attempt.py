"""One attempt at a cell: lease a device, run, and compare the outputs."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from msgspec.structs import replace

from reprogrid.devices.device import Device
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.jobs import job_for
from reprogrid.formats.workload import Step, Workload
from reprogrid.runners.attempt import Finished, attempt
from reprogrid.scenario.cell import Cell
from reprogrid.verdict.observation import Difference, Observation

# Asked only once there are outputs, since a reference takes time. None means there is no reference.
Expected = Callable[[], tuple[Step, ...] | None]


@dataclass(frozen=True)
class AttemptResult:
    observation: Observation
    device: Device
    notes: tuple[str, ...] = ()


def run_attempt(
    cell: Cell,
    workload: Workload,
    setup: Setup,
    host: Host,
    expected: Expected,
    *,
    compiler: Setup | None = None,
    device_model: str | None = None,
    native_stack: bool = False,
) -> AttemptResult:
    row = cell.row
    with ExitStack() as folders:
        with host.device_pool.lend(row.need, device_model or cell.device_model, row.cores) as lease:
            job = replace(job_for(cell, workload, setup.environment, lease.device), native_stack=native_stack)
            finished = None
            if compiler and cell.compiled_with:
                first = job_for(
                    replace(cell, release=cell.compiled_with), workload, compiler.environment, lease.device
                )
                first = replace(first, task=replace(first.task, compile_only=True), native_stack=native_stack)
                finished = folders.enter_context(attempt(first, compiler.runner))
                # The compiler's smoke test has checked its version, which is not the cell's release.
                finished = Finished(replace(finished.observation, sdk_version=None), finished.folder, [])
                graph = str(finished.folder / "compiled")
                job = replace(job, task=replace(job.task, compiled=graph), reads=(*job.reads, graph))
            if finished is None or (_ended_cleanly(finished.observation) and job.task.iterations):
                finished = folders.enter_context(attempt(job, setup.runner))
            lease.suspect = finished.observation.ending != "exit" or bool(finished.observation.exit_code)
        difference = (
            first_difference(finished, expected(), workload.tolerance_for(row)) if finished.dumps else None
        )
        return AttemptResult(
            replace(finished.observation, difference=difference), lease.device, tuple(lease.notes)
        )


def first_difference(
    finished: Finished, expected: tuple[Step, ...] | None, tolerance: float | None
) -> Difference | None:
    from reprogrid.formats.arrays import load_step, read_dumps
    from reprogrid.verdict.compare import compare

    for inference, outputs in read_dumps(finished.folder / "outputs", finished.dumps):
        wanted = load_step(expected[(inference - 1) % len(expected)]) if expected else None
        if difference := compare(outputs, wanted, tolerance, inference):
            return difference
    return None


def _ended_cleanly(seen: Observation) -> bool:
    return seen.finished and seen.exit_code == 0
