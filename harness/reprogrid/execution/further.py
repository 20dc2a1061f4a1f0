"""Compare two builds on a model's further inputs too, and say what no inputs compared."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from reprogrid.execution.host import Host
from reprogrid.execution.side_by_side import side_by_side
from reprogrid.formats.workload import Workload
from reprogrid.runners.arrays import load_step
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.support import cache
from reprogrid.support.text import one_line
from reprogrid.verdict.compare import output_of
from reprogrid.verdict.drift import RunOutputs
from reprogrid.verdict.verdicts import OutputComparison
from reprogrid.workloads.registry import kind_of


class Answers(NamedTuple):
    outputs: tuple[OutputComparison, ...]
    attempts: tuple[AttemptResult, AttemptResult]  # one of them may have failed
    workload: Workload  # with the inputs that they ran on
    left_out: tuple[str, ...] = ()


def on_all_inputs(builds: tuple[Cell, Cell], workload: Workload, host: Host) -> Answers:
    """reprogrid chose the further inputs, so one that the baseline fails on says nothing of either build."""
    row = builds[1].row
    if not (kind_of(workload).is_probed and row.is_regression_test and row.iterations != 0):
        outputs, attempts = side_by_side(builds, workload, host)
        # One empty array among a script's may well be its answer.
        if row.is_regression_test and not any(a.size for step in attempts[0].outputs for a in step.values()):
            outputs = uncompared(replace(workload, branches={}), attempts[0].outputs, outputs)
        return Answers(outputs, attempts, workload)
    kept, left_out = list(range(len(workload.further))), list(workload.unfollowed)
    while True:
        whole = with_further(workload, kept)
        runs = row.iterations and (max(row.iterations, len(whole.inputs)) if kept else row.iterations)
        baseline, candidate = (replace(each, row=replace(each.row, iterations=runs)) for each in builds)
        outputs, attempts = side_by_side((baseline, candidate), whole, host)
        if (place := _refused(attempts[0], len(workload.inputs), len(kept))) is None:
            outputs = uncompared(workload, attempts[0].outputs, outputs, kept) if outputs else ()
            return Answers(outputs, attempts, whole, tuple(dict.fromkeys(left_out)))
        left_out.append(refusal(workload, kept.pop(place)))


def refusal(workload: Workload, place: int) -> str:
    step = load_step(workload.further[place], mapped=True)
    shapes = one_line(", ".join(f"{name} {list(array.shape)}" for name, array in step.items()), 120)
    return f"The baseline fails on the synthetic inputs {shapes}, so those were left out"


def with_further(workload: Workload, kept: Sequence[int]) -> Workload:
    """Those of its further inputs become ordinary ones, of which no outputs are expected."""
    steps = tuple(workload.further[each] for each in kept)
    return replace(
        workload,
        key=cache.digest(workload.key, kept) if steps else workload.key,
        inputs=workload.inputs + steps,
        expected=workload.expected and (*workload.expected, *({} for _ in steps)),
        further=(),
        branches={},
    )


def uncompared(
    workload: Workload,
    baseline: RunOutputs,
    outputs: Sequence[OutputComparison],
    kept: Collection[int] | None = None,
) -> tuple[OutputComparison, ...]:
    """`outputs`, with each that never had a value and each branch that was never taken as `no-numbers`.

    `kept` are the further inputs that both builds ran, if not all.
    """
    declared = {each.name: each for each in workload.declared}
    filled = {output_of(key, declared) for step in baseline for key, array in step.items() if array.size}
    filled |= {key for step in baseline for key, array in step.items() if array.size}
    # Nothing may be the right answer, if the model or its expected outputs say so.
    filled |= {output_of(key, declared) for step in workload.expected or () for key in step}
    filled |= {name for name, each in declared.items() if 0 in (each.shape or ())}
    found = {each.name: each for each in outputs}
    for name in {*declared, *(output_of(key, declared) for step in baseline for key in step)} - filled:
        if name in found and found[name].result == "identical":
            found[name] = OutputComparison(
                name=name, result="no-numbers", detail="it is empty on both builds"
            )
    for name, takers in workload.branches.items():
        if not any(kept is None or each in kept for each in takers):
            found[name] = OutputComparison(
                name=name, result="no-numbers", detail="no inputs were seen to take it"
            )
    return tuple(found.values())


def _refused(baseline: AttemptResult, own: int, further: int) -> int | None:
    """The place of the further input at which it failed. A failure on the way out counts for the last."""
    seen = baseline.observation
    if seen.ran_through or not further or seen.ending in ("blocked", "broken", "machine"):
        return None
    number = re.fullmatch(r"inference (\d+)", seen.phase)
    place = (
        (int(number[1]) - 1) % (own + further) - own
        if number
        else further - 1
        if seen.phase == "exit"
        else -1
    )
    return place if place >= 0 else None
