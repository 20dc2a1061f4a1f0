"""From a cell to the job that a runner takes, and to the question that its outcome must answer."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import to_builtins
from msgspec.structs import asdict

from reprogrid.devices.device import Device
from reprogrid.environments.environment import Environment
from reprogrid.formats.base import ModelFormat
from reprogrid.formats.registry import format_of
from reprogrid.formats.workload import Workload
from reprogrid.runners.job import STARTUP_SECONDS, Job, Task
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row, many, mebibytes
from reprogrid.support import variables
from reprogrid.support.errors import BadInput, did_you_mean
from reprogrid.support.text import count
from reprogrid.verdict.judge import Criteria
from reprogrid.verdict.symptoms import FailureSpec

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


def _iterations(cell: Cell, workload: Workload) -> int:
    return len(workload.inputs) if cell.row.iterations is None else cell.row.iterations


def require_reachable(cell: Cell, workload: Workload) -> None:
    """A failure at an inference that never runs would pass on every release.

    A control may stop short of it, as one that only compiles does: it is there to pass.
    """
    declared = [each.name for each in workload.declared]
    for name in cell.row.outputs if declared else ():
        if name not in declared and name.partition("[")[0] not in declared:
            raise BadInput(f"{cell.scenario}: the model has no output '{name}'", did_you_mean(name, declared))
    if cell.row.role == "control":
        return
    runs = _iterations(cell, workload)
    for phase in [] if workload.script else [failure.phase or "" for failure in cell.row.failures]:
        if phase.startswith("inference") and int(phase.partition(" ")[2] or 1) > runs:
            cause = (
                f"{cell.scenario}: the failure is in {phase}, but an attempt makes {count(runs, 'inference')}"
            )
            raise BadInput(cause, "Raise 'iterations', or give more 'inputs'.")


def _expected_types(workload: Workload) -> dict[str, str]:
    if not workload.expected:
        return {}
    import numpy as np

    return {name: np.load(file, mmap_mode="r").dtype.name for name, file in workload.expected[0].items()}


def _has_products(workload: Workload) -> bool:
    if workload.script or "model" not in workload.files:
        return True
    model = Path(workload.files["model"])
    state = model.stat()  # a search writes one model after another to the same path
    return _asked_once(format_of(workload), model, state.st_size, state.st_mtime_ns)


@lru_cache(64)
def _asked_once(model_format: ModelFormat, model: Path, *_: int) -> bool:
    return model_format.multiplies_matrices(model)


def job_for(cell: Cell, workload: Workload, environment: Environment, device: Device) -> Job:
    row, recipe = cell.row, cell.sdk.recipe
    own_probe = str(cell.sdk.probe) if recipe.probe and recipe.probe.endswith(".py") else None
    iterations = _iterations(cell, workload)
    if not workload.script and not workload.inputs and row.iterations != 0:
        raise BadInput(
            f"{cell.scenario}: inputs cannot be synthesised for this kind of model", "Give 'inputs'."
        )
    told = {f"REPROGRID_{key.upper()}": file for key, file in workload.files.items()}
    told |= {"REPROGRID_RELEASE": cell.release.version, "REPROGRID_ITERATIONS": str(iterations or 1)}
    if any(failure.kind == "memory" for failure in row.failures):
        told["REPROGRID_NO_COMPILER_CACHE"] = "1"  # a compiler's memory counts, so it must always run
    about_import = any(failure.phase == "import" and failure.kind == "hang" for failure in row.failures)
    patterns = [many(failure.log) for failure in row.failures] + [many(row.accept)]
    return Job(
        python=environment.python,
        task=Task(
            probe=own_probe or recipe.probe,
            module=recipe.module,
            script=workload.script,
            model=workload.files.get("model"),
            weights=workload.files.get("weights"),
            inputs=workload.inputs,
            outputs=tuple(map(asdict, workload.declared)),
            expected_types={} if workload.declared else _expected_types(workload),
            iterations=iterations,
            uses_device=row.iterations != 0,
            has_products=row.need.kind != "cuda" or _has_products(workload),
            measures_memory=any(failure.kind == "memory" for failure in row.failures),
            sanitize=row.is_sanitized,
            threads=row.sdk_threads,
            options=row.options,
            switches=tuple(map(asdict, cell.switches)),
        ),
        device=device,
        timeout=row.timeout,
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
        copy=workload.folder if workload.script else None,
        memory_mib=mebibytes(row.limits.memory) if row.limits.memory else None,
        stack_mib=mebibytes(row.limits.stack) if row.limits.stack else None,
        network=row.network,
        sandbox=row.sandbox,
        patterns=tuple(filter(None, patterns)),
    )
