"""A model's further inputs, and what no inputs compared."""

import re
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from reprogrid.formats.workload import Workload
from reprogrid.runners.arrays import load_step
from reprogrid.runners.result import AttemptResult
from reprogrid.support import cache
from reprogrid.support.text import one_line
from reprogrid.verdict.compare import output_of
from reprogrid.verdict.drift import RunOutputs
from reprogrid.verdict.verdicts import OutputComparison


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


def refused(baseline: AttemptResult, own: int, further: int) -> int | None:
    """The place of the further input at which it failed. A failure on the way out counts for the last."""
    seen = baseline.observation
    if seen.ran_through or not further or not seen.was_tested:
        return None
    if number := re.fullmatch(r"inference (\d+)", seen.phase):
        place = (int(number[1]) - 1) % (own + further) - own
    else:
        place = further - 1 if seen.phase == "exit" else -1
    return place if place >= 0 else None
