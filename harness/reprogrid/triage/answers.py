"""Make a good release's outputs the expected ones, so that changed answers are a wrong result."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec import to_builtins
from msgspec.structs import asdict, replace

from reprogrid.execution.host import Host
from reprogrid.execution.runs import compare_runs
from reprogrid.execution.side_by_side import derandomised
from reprogrid.execution.two_builds import Compared
from reprogrid.formats.arrays import write_npz
from reprogrid.formats.workload import Workload
from reprogrid.reduce.self_checking import wrapped
from reprogrid.reduce.unverified import save_model
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure, Subject
from reprogrid.scenario.sdk import Release
from reprogrid.search.runs import How, Runs
from reprogrid.support.errors import BadInput, Blocked, did_you_mean
from reprogrid.support.text import one_line
from reprogrid.verdict.arrays import Arrays
from reprogrid.verdict.behaviour import ANSWERS, PartResult
from reprogrid.verdict.compare import TOLERANCES, chunks, output_of, widened
from reprogrid.verdict.verdicts import RANDOM_ERROR
from reprogrid.workloads.case import Case
from reprogrid.workloads.registry import kind_of

_NOTICEABLE = TOLERANCES["single"][0] / 10  # relative noise, past which single values leave their tolerance


def changed_answer(cell: Cell, good: Release, than: str, wanted: str | None, host: Host) -> Cell | None:
    """With one answer that a program gives otherwise than on the good release as its failure.

    Each answer may change in releases of its own, so only one is followed: what it shows before what it only
    computes, what both give before what only one does, and the last of those, which the others lead up to.
    """
    plain = replace(cell, row=replace(cell.row, failure=None))
    with scratch() as keep:
        ran = compare_runs(
            (replace(plain, release=good), plain), host, keep=keep, tolerance=cell.row.tolerance
        )
    if ran.baseline_failure:
        host.observer.warn(f"{good.version} does not pass either: {ran.baseline_failure}")
    answers = [each for each in ran.parts if each.kind in ANSWERS]
    if wanted and answers and all(each.part != wanted for each in answers):
        raise BadInput(
            f"--part {wanted} is none of its answers", did_you_mean(wanted, [e.part for e in answers])
        )
    if not (changed := [each for each in answers if each.is_worse and wanted in (None, each.part)]):
        return None

    def rank(each: PartResult) -> tuple[bool, int, bool, bool]:
        is_bare = each.part.startswith("variable:line ")
        return not each.before, ANSWERS.index(each.kind), not each.after, not is_bare

    first = min(reversed(changed), key=rank)
    if others := one_line(", ".join(each.part for each in changed if each is not first), 300):
        host.observer.tell(f"following {first.part}; --part chooses another that changed: {others}")
    # The good release has no part for a line that only this one prints.
    part = first.part if first.before else first.part.partition(":")[0]
    failure = Failure(kind="wrong-result", than=than, part=part)
    return replace(cell, row=replace(cell.row, failure=(failure,), repeat=1))


def held_to_answers(cell: Cell, good: Release, answers: Compared, host: Host, folder: Path) -> Cell:
    """Only the outputs that drifted are held. A random model gives way to its copy without randomness."""
    # What goes wrong on later calls did so without the further inputs.
    workload, drifted = (not answers.calls and answers.ran) or host.workload(cell), answers.drifted
    steady = {each.name: each for each in drifted if (each.noise or 0) < RANDOM_ERROR}
    runs = [each.outputs for each in answers.untimed or answers.last]
    with scratch() as place:
        if fixed := derandomised(workload, place):
            workload, builds = fixed, (replace(cell, release=good), cell)
            runs = [Runs(host).attempt(each, fixed, How(compared=False)).outputs for each in builds]
        before, after = (
            [{key: array for key, array in step.items() if output_of(key, steady) in steady} for step in run]
            for run in runs
        )
        if workload.random or not (before and all(before)):
            raise Blocked(
                f"{drifted[0].detail}; but its values are random, so that none can be expected",
                "Seed it, or write a script that saves a statistic of them, and triage that.",
            )
        row = replace(cell.row, title=f"its outputs differ from those of {good.version}")
        is_noisy = workload.quantised or any((each.noise or 0) > _NOTICEABLE for each in steady.values())
        if is_noisy and row.tolerance is None:
            row = replace(row, tolerance=_between(before, after))
        cell = replace(cell, row=replace(row, failure=(Failure(kind="wrong-result"),)))
        if kind_of(workload).checks_itself:
            return _wrapped(cell, workload, before[0], folder)
        return with_answers(cell, workload, before, folder)


def with_answers(cell: Cell, workload: Workload, outputs: Sequence[Arrays], folder: Path) -> Cell:
    cell = with_inputs(cell, replace(workload, inputs=workload.inputs[: len(outputs)]), folder)
    write_npz(folder / "expected.npz", outputs[: len(workload.inputs)])
    return replace(cell, row=replace(cell.row, expected="expected.npz"))


def with_inputs(cell: Cell, workload: Workload, folder: Path) -> Cell:
    folder.mkdir()
    runs = cell.row.iterations and max(cell.row.iterations, len(workload.inputs))
    cell = replace(cell, row=replace(cell.row, iterations=runs))
    return _moved(cell, folder, save_model(Case(cell, replace(workload, expected=None)), folder))


def _wrapped(cell: Cell, workload: Workload, saved: Arrays, folder: Path) -> Cell:
    """A script reports its own wrong results, so another script runs it and compares what it saves."""
    rules = {"tolerance": cell.row.tolerance, "outputs": to_builtins(cell.row.outputs)}
    cell = wrapped(Case(cell, workload), {"rules": rules}, folder)
    write_npz((folder / str(cell.row.script)).with_suffix(".npz"), [saved])
    return cell


def _moved(cell: Cell, folder: Path, files: dict[str, str]) -> Cell:
    return replace(cell, folder=folder, row=replace(cell.row, **asdict(Subject()) | files))


def _between(before: Sequence[Arrays], after: Sequence[Arrays]) -> float | None:
    """Half the tolerance that would excuse the change: the sign-off found the noise to be under that."""
    errors = [0.0]
    for old, new in zip(before, after, strict=False):
        for key in old.keys() & new.keys():
            if old[key].shape == new[key].shape and {old[key].dtype.kind, new[key].dtype.kind} <= set("fiu"):
                for want, got in (map(widened, pair) for pair in chunks(old[key], new[key])):
                    with np.errstate(all="ignore"):
                        off = np.abs(got - want) / (1 + np.abs(want))
                    errors.append(float(off[np.isfinite(off)].max(initial=0)))
    return float(f"{max(errors) / 2:.2g}") or None
