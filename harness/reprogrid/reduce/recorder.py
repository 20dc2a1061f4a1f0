"""The reference during a reduction: it computes every tensor of a candidate."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from msgspec import structs

from reprogrid.environments.environment import Environment
from reprogrid.execution.host import Host
from reprogrid.execution.jobs import job_for
from reprogrid.execution.reference import HOST_CPU, voters
from reprogrid.formats.arrays import read_dumps
from reprogrid.formats.case import Case
from reprogrid.formats.registry import format_of
from reprogrid.formats.workload import Workload
from reprogrid.runners.attempt import attempt
from reprogrid.runners.forking import forking
from reprogrid.runners.job import Runner
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.verdict.compare import Arrays, compare


@dataclass(frozen=True)
class Recorder:
    cell: Cell
    environment: Environment
    runner: Runner

    @property
    def name(self) -> str:
        return self.environment.label

    def record(self, case: Case) -> Case | None:
        """The case with its tensors, or None if the reference cannot run it."""
        with scratch() as folder:
            workload = case.editor.write_for_recording(case.model, case.workload, folder)
            job = job_for(self.cell, workload, self.environment, HOST_CPU)
            with attempt(job, self.runner) as finished:
                values = tuple(
                    arrays for _, arrays in read_dumps(finished.folder / "outputs", finished.dumps)
                )
        if not finished.observation.finished:
            return None
        usable = tuple({name: a for name, a in step.items() if a.dtype.kind in "biufcU"} for step in values)
        return replace(case, model=case.editor.with_tensors(case.model, usable))


def recorders(cell: Cell, host: Host, servers: ExitStack) -> Iterator[Recorder]:
    """Fastest first, and never the release under test. Each starts importing as it is yielded."""
    for voter in voters(host, format_of(host.workload(cell)).recorders, avoid=cell):
        if voter:
            reference, environment = voter
            idle = structs.replace(reference, row=structs.replace(reference.row, iterations=0))
            runner = servers.enter_context(
                forking(job_for(idle, Workload(key="", folder=cell.folder), environment, HOST_CPU))
            )
            yield Recorder(reference, environment, runner)


def agrees(case: Case, trusted: Sequence[Arrays], tolerance: float | None) -> bool:
    values = case.tensors
    return values is not None and not any(
        compare(a, b, tolerance) for a, b in zip(values, trusted, strict=True)
    )
