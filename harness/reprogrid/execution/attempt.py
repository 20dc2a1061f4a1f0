"""One attempt at a cell: lease a device, run, compare, and judge."""

import dataclasses
from collections.abc import Callable, Iterable
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from reprogrid.devices.pool import Lease
from reprogrid.execution import sanitizing
from reprogrid.execution.gpu_fit import gpu_model
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.jobs import criteria, job_for, rules
from reprogrid.formats.workload import Reference, Workload
from reprogrid.runners.attempt import AttemptFolder, attempt
from reprogrid.runners.job import Job, Observe
from reprogrid.runners.outputs import outputs_digest, read_outputs
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.support import versions
from reprogrid.support.errors import Broken
from reprogrid.support.secrets import without_secrets
from reprogrid.verdict.judge import Judgement, error, judge
from reprogrid.verdict.observation import Observation

_GPU_TRIES = 3
_SHORTEST_USE = 0.05  # seconds. Making a CUDA context takes longer
_SHARED = "the GPU is shared ({}), so nothing can be timed on it"


def run_attempt(
    cell: Cell,
    workload: Workload,
    setup: Setup,
    host: Host,
    reference: Callable[[], Reference] | None,
    *,
    device_model: str | None = None,
    native_stack: bool = False,
    timed: tuple[str, ...] = (),
    timed_threads: tuple[int, ...] = (),
    shared: tuple[Lease, Callable[[int], int]] | None = None,
    own_sanitizer: bool = False,
    heap: dict[str, str] | None = None,
    with_outputs: bool = False,
    sees_all_files: bool = False,
    observed: tuple[Observe, Path] | None = None,
) -> AttemptResult:
    """`reference` takes time, so it is asked only once there are outputs. Without it, they are returned.

    `with_outputs` returns them in any case.
    A script's observation names the files that it read of its own. `sees_all_files` adds those that any
    workload read elsewhere, which slows each open.
    One of a pair that takes turns is given the `shared` lease, and the way to wait for its turn.
    A script with its `own_sanitizer`, such as a bundle's, is only told where the tool is.
    One that is `observed` returns its behaviour in place of outputs, with its files kept in that folder.
    """
    row = cell.row
    compiler = host.setup(cell, cell.compiled_with) if cell.compiled_with else None
    model = gpu_model(cell, setup, host, device_model)
    tool = sanitizing.tool(cell, setup, host) if row.is_sanitized and not timed else None
    for tries_left in reversed(range(_GPU_TRIES)):
        with ExitStack() as folders:
            lent = nullcontext(shared[0]) if shared else host.device_pool.lend(row.need, model, row.cores)
            with lent as lease:
                if timed and lease.neighbour:
                    raise Broken(_SHARED.format(lease.neighbour), "Free it, or use another.")
                job = job_for(cell, workload, setup.environment, lease.device)
                task = replace(
                    job.task, timed=timed, timed_threads=timed_threads, core=lease.core if shared else None
                )
                task = replace(task, notes_files="all" if sees_all_files else "given" if job.copy else "")
                job = sanitizing.with_tool(
                    replace(job, task=task, native_stack=native_stack, heap=heap or {}), tool
                )
                if observed:
                    seeded = {"PYTHONHASHSEED": str((observed[0].seed or 0) % 2**32)} | job.inherited
                    job = replace(job, task=replace(job.task, observe=observed[0]), inherited=seeded)
                finished = None
                if compiler:
                    finished = _compile(cell, workload, compiler, job, folders)
                    graph = str(finished.folder / "compiled")
                    job = replace(job, task=replace(job.task, compiled=graph), reads=(*job.reads, graph))
                if finished is None or (finished.observation.ran_through and job.task.iterations):
                    run = (
                        sanitizing.attempt
                        if tool and not own_sanitizer
                        else partial(attempt, turn=shared[1] if shared else None)
                    )
                    finished = folders.enter_context(run(job, setup.runner))
                lease.suspect = finished.observation.ending != "exit" or bool(finished.observation.exit_code)
            result = _judged(finished, job, cell, workload, lease, reference, with_outputs)
            if observed:
                from reprogrid.runners.observed import read_behaviour

                did = read_behaviour(finished.folder, job, observed[1] / str(tries_left))
                result = dataclasses.replace(result, behaviour=did)
        seen = result.observation
        if read := [*(seen.opened or ()), *(seen.opened_elsewhere or ())]:
            host.opened(workload).update(read)
        if not (tries_left and _was_unlucky(result, lease)):
            break
    if timed and (gpu := result.observation.gpu) and gpu.neighbour:
        raise Broken(_SHARED.format(gpu.neighbour), "Free it, or use another.")
    return result


def _judged(
    finished: AttemptFolder,
    job: Job,
    cell: Cell,
    workload: Workload,
    lease: Lease,
    reference: Callable[[], Reference] | None,
    with_outputs: bool,
) -> AttemptResult:
    seen = without_secrets_in(finished.observation)
    is_observed = job.task.observe is not None and job.task.observe.seed is not None
    wants_outputs = with_outputs or (reference is None and not is_observed)
    outputs = read_outputs(finished, job.task) if wants_outputs else ()
    digest = outputs_digest(finished) if seen.ran_through else ""
    if reference is not None and finished.dumps:
        from reprogrid.runners.arrays import read_dumps

        seen = held_to(reference(), seen, read_dumps(finished.folder, finished.dumps), cell, workload)
    judgement = other_release(seen, cell) or judge(seen, criteria(cell.row))
    return AttemptResult(seen, judgement, lease.device, tuple(lease.notes), outputs, digest, heap=job.heap)


def held_to(
    known: Reference, seen: Observation, outputs: Iterable[tuple[int, Any]], cell: Cell, workload: Workload
) -> Observation:
    """With how the outputs of each numbered inference differ from the reference."""
    from reprogrid.runners.arrays import differences

    asked = rules(cell.row, workload).computed_in(seen.precision)
    wrong = differences(outputs, workload.inputs, known.expected, asked)
    return seen.replace(differences=wrong, uncompared=None if known.expected else known.why_none)


def _was_unlucky(result: AttemptResult, lease: Lease) -> bool:
    """Another process came to the GPU, or the sampler was held up long enough to miss a short program."""
    gpu = result.observation.gpu
    if not gpu or result.judgement.verdict != "error" or lease.neighbour:
        return False
    may_be_missed = result.observation.ran_through and not gpu.evidence and gpu.longest_gap > _SHORTEST_USE
    return bool(gpu.neighbour) or may_be_missed


def _compile(cell: Cell, workload: Workload, compiler: Setup, job: Job, folders: ExitStack) -> AttemptFolder:
    assert cell.compiled_with
    first = job_for(replace(cell, release=cell.compiled_with), workload, compiler.environment, job.device)
    first = replace(
        first, task=replace(first.task, compile_only=True, uses_device=False), native_stack=job.native_stack
    )
    finished = folders.enter_context(attempt(first, compiler.runner))
    # The compiler's smoke test has checked its version, which is not the cell's release.
    return AttemptFolder(finished.observation.replace(sdk_version=None), finished.folder, [])


def without_secrets_in(seen: Observation) -> Observation:
    """Before the verdict, since a signature cuts a message up so that a password could no longer be found."""
    names = ("log", "exception", "reason", "phase", "python_stack", "native_stack")
    texts = {name: without_secrets(getattr(seen, name)) for name in names}
    return seen.replace(**texts, causes=tuple(map(without_secrets, seen.causes)))


def other_release(seen: Observation, cell: Cell) -> Judgement | None:
    # Nobody has checked that a package's module says the same as its wheel, or a commit's as its tag.
    if cell.sdk.is_package or cell.release.checkout:
        return None
    ran, asked = (seen.sdk_version or "").partition("-")[0], cell.release.version
    if versions.is_version(ran) and versions.is_version(asked) and not versions.agree(ran, asked):
        return error(f"asked for release {asked}, but {ran} ran. Check the SDK's source in sdk.yaml.")
    return None
