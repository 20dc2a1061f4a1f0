"""From a cell to the job that a runner takes, and to the question that its outcome must answer."""

import os
from typing import TYPE_CHECKING

from msgspec import to_builtins
from msgspec.structs import asdict, replace

from reprogrid.devices.device import Device
from reprogrid.environments import project_build
from reprogrid.environments.environment import Environment
from reprogrid.formats.workload import Workload
from reprogrid.runners.job import STARTUP_SECONDS, Job, Task
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row, many, mebibytes
from reprogrid.support import variables
from reprogrid.verdict.judge import Criteria
from reprogrid.verdict.symptoms import FailureSpec
from reprogrid.workloads.registry import kind_of

if TYPE_CHECKING:
    from reprogrid.verdict.compare import Rules

HOST_CPU = Device(kind="cpu", id="cpu", model="")


def criteria(row: Row) -> Criteria:
    spec = [FailureSpec(**asdict(each) | {"log": many(each.log)}) for each in row.failures]
    return Criteria(failures=spec, accept=row.accept, device=row.need.kind)


def rules(row: Row, workload: Workload) -> "Rules":
    from reprogrid.verdict.compare import Rules

    declared = tuple(map(asdict, workload.declared))
    outputs = to_builtins(row.outputs)
    return Rules(declared=declared, precision=workload.precision, tolerance=row.tolerance, outputs=outputs)


def job_for(cell: Cell, workload: Workload, environment: Environment, device: Device) -> Job:
    row, recipe = cell.row, cell.sdk.recipe
    own_probe = str(cell.sdk.probe) if recipe.probe and recipe.probe.endswith(".py") else None
    iterations = len(workload.inputs) if row.iterations is None else row.iterations
    told = {f"REPROGRID_{key.upper()}": file for key, file in workload.files.items()}
    told |= {"REPROGRID_RELEASE": cell.release.version, "REPROGRID_ITERATIONS": str(iterations or 1)}
    if any(failure.kind == "memory" for failure in row.failures):
        told["REPROGRID_NO_COMPILER_CACHE"] = "1"  # a compiler's memory counts, so it must always run
    about_import = any(failure.phase == "import" and failure.kind == "hang" for failure in row.failures)
    patterns = [many(failure.log) for failure in row.failures] + [many(row.accept)]
    patterns += [many(failure.lacks) for failure in row.failures]
    compiles = row.compile if workload.recompiles or environment.compiled != row.compile else None
    is_foreign = environment.compiled and (compiles or not row.compile)
    job = Job(
        python=environment.python,
        task=Task(
            probe=own_probe or recipe.probe,
            module=recipe.module,
            iterations=iterations,
            uses_device=row.iterations != 0,
            measures_memory=any(failure.kind == "memory" for failure in row.failures),
            watch=row.watch,
            sanitize=row.is_sanitized,
            threads=row.sdk_threads,
            options=row.options,
            compile=compiles and project_build.as_script(compiles),
            laid_over=() if is_foreign else many(environment.built),
            switches=tuple(map(asdict, cell.switches)),
        ),
        device=device,
        timeout=max(row.timeout, 2 * (row.watch or 0)),
        cores=row.cores,
        startup_timeout=row.timeout if about_import else max(STARTUP_SECONDS, row.timeout),
        env={"OPENBLAS_NUM_THREADS": str(row.cores)}
        | environment.env
        | recipe.env
        | cell.release.source.env
        | row.env
        | variables.for_params(cell.params)
        | told,
        reads=(*environment.folders, *workload.reads, *many(own_probe)),
        memory_mib=mebibytes(row.limits.memory) if row.limits.memory else None,
        stack_mib=mebibytes(row.limits.stack) if row.limits.stack else None,
        network=row.network,
        sandbox=row.sandbox,
        patterns=tuple(filter(None, patterns)),
    )
    job = kind_of(workload).job(cell, workload, job)
    if cell.in_checkout and row.command and environment.checkout:
        project = os.path.normpath(os.path.join(environment.checkout, cell.in_checkout))
        laid_over = (*job.task.laid_over, str(cell.folder))
        job = replace(job, task=replace(job.task, project=project, laid_over=laid_over))
    return job
