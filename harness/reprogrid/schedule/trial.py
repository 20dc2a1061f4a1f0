"""One attempt at a cell: lease a device, run, and compare the outputs."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from msgspec.structs import replace

from reprogrid.devices.device import Device
from reprogrid.runners.attempt import Finished, attempt
from reprogrid.scenario.cell import Cell
from reprogrid.schedule.jobs import job_for
from reprogrid.schedule.station import Setup, Station
from reprogrid.verdict.observation import Difference, Observation
from reprogrid.workloads.workload import Step, Workload

# Asked only once there are outputs, since a reference takes time. None means there is no reference.
Expected = Callable[[], tuple[Step, ...] | None]


@dataclass(frozen=True)
class Trial:
    observation: Observation
    device: Device
    notes: tuple[str, ...] = ()


def run_trial(
    cell: Cell,
    workload: Workload,
    setup: Setup,
    station: Station,
    expected: Expected,
    *,
    compiler: Setup | None = None,
    device_model: str | None = None,
    native_stack: bool = False,
) -> Trial:
    row = cell.row
    with ExitStack() as folders:
        with station.rack.lend(row.need, device_model or cell.device_model, row.cores) as loan:
            job = replace(job_for(cell, workload, setup.environment, loan.device), native_stack=native_stack)
            finished = None
            if compiler and cell.compiled_with:
                first = job_for(
                    replace(cell, release=cell.compiled_with), workload, compiler.environment, loan.device
                )
                first = replace(first, task=replace(first.task, compile_only=True), native_stack=native_stack)
                finished = folders.enter_context(attempt(first, compiler.runner))
                # The compiler's smoke test has checked its version, which is not the cell's release.
                finished = Finished(replace(finished.observation, sdk_version=None), finished.folder, [])
                graph = str(finished.folder / "compiled")
                job = replace(job, task=replace(job.task, compiled=graph), reads=(*job.reads, graph))
            if finished is None or (_ended_cleanly(finished.observation) and job.task.iterations):
                finished = folders.enter_context(attempt(job, setup.runner))
            loan.suspect = finished.observation.ending != "exit" or bool(finished.observation.exit_code)
        difference = (
            first_difference(finished, expected(), workload.tolerance_for(row)) if finished.dumps else None
        )
        return Trial(replace(finished.observation, difference=difference), loan.device, tuple(loan.notes))


def first_difference(
    finished: Finished, expected: tuple[Step, ...] | None, tolerance: float | None
) -> Difference | None:
    from reprogrid.verdict.compare import compare
    from reprogrid.workloads.arrays import load_step, read_dumps

    for inference, outputs in read_dumps(finished.folder / "outputs", finished.dumps):
        wanted = load_step(expected[(inference - 1) % len(expected)]) if expected else None
        if difference := compare(outputs, wanted, tolerance, inference):
            return difference
    return None


def _ended_cleanly(seen: Observation) -> bool:
    return seen.finished and seen.exit_code == 0
