"""Inputs that a comparison of two builds adds: at other sizes, and for the branches that are not yet taken.

docs/reference/workloads.md describes them. Whoever changes what they are must raise `Onnx.inputs_version`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice

import numpy as np

from reprogrid.formats.base import Further
from reprogrid.formats.onnx import sizes, walk
from reprogrid.formats.onnx.branches import Tracer, has_branches
from reprogrid.formats.onnx.dry_run import DryRunner
from reprogrid.formats.onnx.synthetic_inputs import SEEDS, Step, Synthetic
from reprogrid.verdict.arrays import Array, Arrays

Change = Callable[[Arrays], Arrays]

# What these give has a size that depends on the values, and is often empty for noise.
_SELECTS = frozenset({"Compress", "NonMaxSuppression", "NonZero"})
_MOST_BRANCH_STEPS = 16
_MOST_TRIES = 400


def further(dry_run: DryRunner, inputs: Sequence[Arrays], made: Synthetic | None) -> Further:
    """`made` is what would be synthesised, if anything can be. The `inputs` may be its steps, or given."""
    others = list(_at_other_sizes(dry_run, made)) if made else []
    is_synthetic = made is not None and inputs is made.steps
    steps: list[Arrays] = [*others] if is_synthetic else []
    if is_synthetic and any(node.op_type in _SELECTS for node in walk.nodes(dry_run.model)):
        steps += _loud(inputs[0])
    branches: dict[str, tuple[int, ...]] = {}
    notes: list[str] = []
    if has_branches(dry_run.model):
        tracer = Tracer(dry_run, [*inputs, *others])
        branches, unsure = _take_branches(tracer, inputs, steps, others, made)
        # Real inputs are trusted with the one side that computes, where a size beyond our reach decides.
        for name in () if is_synthetic else sorted(unsure):
            if tracer.is_about_sizes(name) and tracer.is_only_side(name):
                del branches[name]
                notes.append(f"It is not known whether the inputs take {name}")
    # An SDK may keep the plan for a shape, and spoil it while it runs another.
    again = [inputs[0]] if is_synthetic and others else []
    return Further([*steps, *again], branches, notes)


def _at_other_sizes(dry_run: DryRunner, made: Synthetic) -> Iterator[Step]:
    """Each with as many of its sizes changed as a dry run lets through."""
    seen = [made.shapes]

    def fitting(changes: Mapping[str, int], seed: int) -> Step | None:
        step = made.resized(changes, seed)
        return step if step and dry_run(step).objections <= made.objections else None

    for seed, (together, by_group) in enumerate(
        sizes.variations(made.tensors, made.shapes, made.needed), len(SEEDS)
    ):
        found = next(filter(None, (fitting(each, seed) for each in together)), None)
        kept: dict[str, int] = {}
        for choices in () if found else by_group:
            for changes in choices:
                if step := fitting(kept | changes, seed):
                    found, kept = step, kept | changes
                    break
        if found and (shapes := {name: each.shape for name, each in found.items()}) not in seen:
            seen.append(shapes)
            yield found


def _take_branches(
    tracer: Tracer,
    inputs: Sequence[Arrays],
    steps: list[Arrays],
    others: Sequence[Arrays],
    made: Synthetic | None,
) -> tuple[dict[str, tuple[int, ...]], set[str]]:
    """Adds to `steps`. Returns which of them take each branch that the inputs do not, and the unsure."""
    met, unsure, usual, own = set[str](), set[str](), set[str](), set[str]()
    taken: list[set[str]] = []
    for number, step in enumerate([*inputs, *steps]):
        if not number or met - own.union(*taken) or number >= len(inputs):
            run = tracer(step)
        met, unsure, usual = met | tracer.met(run), unsure | tracer.undecided(run), usual | run.objections
        if number < len(inputs):
            own |= run.taken
        else:
            taken.append(run.taken)
    starts, tries = [inputs[0]], 0
    others = [*filter(None, [made and made.without_past()]), *others]
    for start in starts:  # which grows, since a condition may lie in a branch
        if not (lacking := met - own.union(*taken) - unsure):
            break
        thresholds = tracer.thresholds(lacking, tracer(start))
        changes = chain(
            _of_values(start, tracer.deciding_inputs(lacking), thresholds),
            _of_sizes(others, made, thresholds),
        )
        for change in islice(changes, _MOST_TRIES - tries):
            tries += 1
            if tracer.is_spent or len(starts) > _MOST_BRANCH_STEPS or not met - own.union(*taken) - unsure:
                break
            run = tracer(step := change(start))
            if not (new := run.taken & tracer.met(run) - own.union(*taken)):
                continue
            # The branch may need other sizes. If none suit the dry run, the baseline has the last word.
            for other in map(change, others if run.objections - usual else ()):
                if (its := tracer(other)).objections <= usual and new <= its.taken:
                    step, run = other, its
                    break
            met, unsure = met | tracer.met(run), unsure | tracer.undecided(run)
            steps.append(step)
            starts.append(step)
            taken.append(run.taken)
    found = {name: tuple(n for n, each in enumerate(taken) if name in each) for name in sorted(met - own)}
    return found, {name for name in unsure if found.get(name) == ()}


def _of_sizes(
    others: Sequence[Arrays], made: Synthetic | None, thresholds: Sequence[float]
) -> Iterator[Change]:
    near = [int(each) + by for each in thresholds if abs(each) < 2**20 for by in (1, -1, 0, int(each) + 1)]
    groups = sizes.groups(made.tensors, made.shapes, made.needed).values() if made else ()
    resized = (
        made.resized(dict.fromkeys(symbols, size), len(SEEDS))
        for size in dict.fromkeys(near)
        for symbols in groups
        if made and size > 0
    )
    for step in chain(others, filter(None, resized)):
        yield lambda _, step=step: step  # type: ignore[misc]


def _of_values(start: Arrays, names: set[str], thresholds: Sequence[float]) -> Iterator[Change]:
    """Of each input alone, and then of several at once."""
    ways = {
        key: _ways(array, thresholds)
        for key, array in start.items()
        if array.dtype.kind in "biuf" and array.size and names & {key, key.partition("[")[0]}
    }

    def change(chosen: Mapping[str, Callable[[Array], object]]) -> Change:
        def changed(step: Arrays) -> Step:
            with np.errstate(all="ignore"):
                values = {
                    key: np.broadcast_to(np.asarray(way(step[key])), step[key].shape)
                    for key, way in chosen.items()
                    if key in step
                }
                return {
                    **step,
                    **{key: each.astype(step[key].dtype, order="C") for key, each in values.items()},
                }

        return changed

    for place in range(max(map(len, ways.values()), default=0)):
        yield from (change({key: own[place]}) for key, own in ways.items() if place < len(own))
    rng = np.random.default_rng(0)
    for _ in range(64 * (len(ways) > 1)):
        yield change({key: own[rng.integers(len(own))] for key, own in ways.items() if rng.random() < 0.75})


def _ways(array: Array, thresholds: Sequence[float]) -> list[Callable[[Array], object]]:
    """Values stay varied for as long as can be, and come to lie right on a threshold last."""
    if array.dtype.kind == "b":
        return [np.logical_not, np.ones_like, np.zeros_like]
    finite = [each for each in thresholds if abs(each) < 2**31]
    fills = [*(each + by for each in finite for by in (1, -1, each + 1)), 0, 1, 2, -1, *finite]
    ways: list[Callable[[Array], object]] = []
    if array.dtype.kind == "f":
        factors = [1, 8, 64, 1 / 8, 1 / 1024, 1024, *(4 * abs(each) for each in finite if abs(each) > 256)]
        ways += [np.negative, *(lambda x, k=k * sign: np.abs(x) * k for k in factors for sign in (1, -1))]
        ways += [lambda x, k=k: x * k for k in factors[1:]]
        ways += [lambda x, by=by, k=k: by + x * k for by in finite for k in (1 / 8, -1 / 8)]
        special = [each for each in thresholds if not np.isfinite(each)]
        ways += [lambda x, v=v: np.where(np.arange(x.size).reshape(x.shape), x, v) for v in special]
    elif array.size > 4:
        ways += [lambda x: x // 2, lambda x: x // 16]
    is_signed = array.dtype.kind != "u"
    return ways + [lambda _, v=v: v for v in dict.fromkeys(fills) if v >= 0 or is_signed]


def _loud(step: Arrays) -> list[Arrays]:
    """With its noise as large as the pixels of an image that nobody has normalised."""
    noise = {
        name: a for name, a in step.items() if a.dtype.kind == "f" and a.size > 4 and np.abs(a).max() > 1
    }
    return [{**step, **{name: np.abs(a) * 64 for name, a in noise.items()}}] if noise else []
