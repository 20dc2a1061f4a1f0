"""Run a cell on two builds, and compare their outputs."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.host import Host
from reprogrid.execution.jobs import rules
from reprogrid.execution.reference import outputs_by, reference_for
from reprogrid.formats.base import ReferenceSdk
from reprogrid.formats.registry import format_of
from reprogrid.formats.workload import Reference, Workload
from reprogrid.runners.arrays import load_step
from reprogrid.runners.result import AttemptResult
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row
from reprogrid.support import cache
from reprogrid.support.concurrency import Once, workers
from reprogrid.verdict.compare import is_bfloat16
from reprogrid.verdict.drift import NoiseModel, ReferenceOutput, RunOutputs, compare_outputs
from reprogrid.verdict.verdicts import OutputComparison
from reprogrid.workloads.registry import kind_of

_MOST_INFERENCES = 32  # beyond one for each input
_REPEATS = 7  # of a run that turns out to be random
_NUDGES = 3
_WITH_RANDOMNESS = "{} (with its randomness)"


# The outputs' comparisons, and the two attempts. One of those may have failed.
_Answers = tuple[tuple[OutputComparison, ...], tuple[AttemptResult, AttemptResult]]


def side_by_side(
    builds: tuple[Cell, Cell],
    workload: Workload,
    host: Host,
    *,
    kept: Once | None = None,
    rewritten: Workload | None = None,
) -> _Answers:
    """`builds` are the baseline and the candidate.

    `kept` holds the baseline's runs, for a caller that has further candidates to compare with it.
    The candidate runs the model as it was `rewritten`, if that is given. Neither may then be random.
    """
    row, kept = builds[0].row, kept or Once()
    if row.iterations:
        row = replace(row, iterations=min(row.iterations, len(workload.inputs) + _MOST_INFERENCES))
    cells = replace(builds[0], row=row), replace(builds[1], row=row)
    with scratch() as folder:
        fixed = derandomised(workload, folder)
        exact = _compared(cells, (fixed, fixed), host, kept) if fixed else None
        if exact and exact[1][0].observation.ran_through:
            if not exact[1][1].observation.ran_through:
                return exact
            # A scenario's rules are for single values, which only the copy can be held to.
            ignored = {name: rule for name, rule in row.outputs.items() if rule.ignore}
            row = replace(row, tolerance=None, outputs=ignored)
            cells = replace(cells[0], row=row), replace(cells[1], row=row)
            rough, last = _compared(cells, (workload, workload), host, kept)
            named = [
                replace(each, name=_WITH_RANDOMNESS.format(each.name))
                for each in rough
                if each.result != "ignored"
            ]
            return (*exact[0], *named), last
    return _compared(cells, (workload, rewritten or workload), host, kept)


def against_baseline(
    after: AttemptResult, builds: tuple[Cell, Cell], workload: Workload, host: Host
) -> tuple[OutputComparison, ...]:
    """For outputs that the candidate has given already."""
    return _compared(builds, (workload, workload), host, Once(), after)[0]


def _compared(
    builds: tuple[Cell, Cell],
    workloads: tuple[Workload, Workload],
    host: Host,
    kept: Once,
    given: AttemptResult | None = None,
) -> _Answers:
    (baseline, candidate), workload = builds, workloads[0]
    with workers(2) as pool:
        first = pool.submit(kept, (workload.key, "first"), lambda: _run(baseline, workload, host))
        second = pool.submit(lambda: given or _run(candidate, workloads[1], host))
        before, after = first.result(), second.result()
    if not (before.observation.ran_through and after.observation.ran_through):
        return (), (before, after)
    count = len(before.outputs)
    held_to = rules(baseline.row, workload)
    if not kind_of(workload).is_probed:
        held_to = held_to.replace(declared=list(_widened(before.outputs, after.outputs)))
    noise_model = NoiseModel(
        rules=held_to.computed_in(before.observation.precision).computed_in(after.observation.precision),
        inputs=list(map(load_step, workload.inputs)),
        coarse=workload.quantised or workload.precision == "half",
        reference=lambda: _independent(candidate, workload, host, count),
        variations=_variations(baseline, workload, host, before, kept),
    )
    return tuple(compare_outputs(after.outputs, before.outputs, noise_model)), (before, after)


def _widened(before: RunOutputs, after: RunOutputs) -> Iterator[dict[str, str]]:
    """A script declares no types, and saves bfloat16 as float32."""
    for old, new in zip(before, after, strict=False):
        for name in old.keys() & new.keys():
            if is_bfloat16(old[name]) and is_bfloat16(new[name]):
                yield {"name": name, "kind": "tensor", "rounded_to": "float16"}


def _independent(cell: Cell, workload: Workload, host: Host, inferences: int) -> ReferenceOutput | None:
    """Another release of the same SDK cannot say who is right: it may share the candidate's bug."""
    if workload.random or not (_other_sdks(cell, workload) or workload.expected):
        return None
    reference = reference_for(cell, workload, host)
    is_own = all(name.startswith(f"{cell.sdk.name} ") for name in reference.by)
    return None if is_own else _as_output(reference, inferences)


def _variations(
    cell: Cell, workload: Workload, host: Host, first: AttemptResult, kept: Once
) -> Iterator[ReferenceOutput]:
    """Never a run of the candidate, whose own bugs would then excuse it."""
    row = cell.row

    def ask(name: str, row: Row) -> list[ReferenceOutput]:
        result = kept((workload.key, name), lambda: _run(replace(cell, row=row), workload, host))
        return [ReferenceOutput(name, result.outputs)] if result.observation.ran_through else []

    def nudged_run(seed: int) -> AttemptResult | None:
        with scratch() as folder:
            nudged = _nudged(workload, folder, seed)
            return _run(cell, nudged, host) if nudged else None

    def reference_run(reference: ReferenceSdk) -> ReferenceOutput | None:
        with scratch() as folder:
            answer = outputs_by(reference, workload, host, folder)
            return _as_output(answer, len(first.outputs)) if answer else None

    for number in range(_REPEATS):
        again = kept((workload.key, "repeat", number), lambda: _run(cell, workload, host))
        if again.outputs_digest == first.outputs_digest and not workload.random:
            break
        if again.observation.ran_through:
            yield ReferenceOutput("repeats of the baseline", again.outputs, by_chance=True)
    if workload.random:
        return
    for seed in range(_NUDGES):
        moved = kept((workload.key, "nudged", seed), partial(nudged_run, seed))
        if moved and moved.observation.ran_through:
            name = "the baseline with its weights rounded differently"
            yield ReferenceOutput(name, moved.outputs, by_chance=True)
    threads = 2 if row.sdk_threads == 1 else 1
    yield from ask("the baseline on another number of threads", replace(row, threads=threads))
    if not kind_of(workload).is_probed:
        return
    if plain := cell.sdk.recipe.unoptimised:
        yield from ask("the baseline with optimisations off", replace(row, options=row.options | plain))
    for each in sorted(_other_sdks(cell, workload), key=lambda each: each.installed):
        if other_run := kept((workload.key, "reference", each.name), partial(reference_run, each)):
            yield ReferenceOutput(f"the reference ({other_run.name})", other_run.outputs)


def _other_sdks(cell: Cell, workload: Workload) -> list[ReferenceSdk]:
    return [each for each in format_of(workload).references if each.name != cell.sdk.name]


def _run(cell: Cell, workload: Workload, host: Host) -> AttemptResult:
    return run_attempt(cell, workload, host.setup(cell), host, None)


def _as_output(reference: Reference, inferences: int) -> ReferenceOutput | None:
    steps: RunOutputs = [load_step(step, mapped=True) for step in reference.expected or ()]
    return (
        ReferenceOutput(reference.name, [steps[n % len(steps)] for n in range(inferences)]) if steps else None
    )


def derandomised(workload: Workload, folder: Path) -> Workload | None:
    if workload.random:
        model = Path(workload.files["model"])
        if format_of(workload).derandomised(model, folder / model.name):
            key = cache.digest(workload.key, "derandomised")
            return replace(
                workload,
                key=key,
                random=False,
                expected=None,
                files=workload.files | {"model": str(folder / model.name)},
            )
    return None


def _nudged(workload: Workload, folder: Path, seed: int) -> Workload | None:
    """It shows how far rounding alone moves each output, whatever bugs the SDK's optimiser has."""
    model = Path(workload.files.get("model", ""))
    if not format_of(workload).nudged(model, folder / model.name, seed):
        return None
    return replace(workload, files=workload.files | {"model": str(folder / model.name)})
