"""Inputs that a comparison of two builds adds: at other sizes, and for the branches that are not yet taken.

docs/reference/workloads.md describes them. Whoever changes what they are must raise `Onnx.inputs_version`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from reprogrid.formats.base import Further
from reprogrid.formats.onnx import sizes, walk
from reprogrid.formats.onnx.branches import Tracer, has_branches
from reprogrid.formats.onnx.dry_run import DryRun, DryRunner
from reprogrid.formats.onnx.synthetic_inputs import SEEDS, Step, Synthetic
from reprogrid.verdict.arrays import Array, Arrays

Change = Callable[[Arrays], Arrays]

# What these give has a size that depends on the values, and is often empty for noise.
_SELECTS = frozenset({"Compress", "NonMaxSuppression", "NonZero"})
_MOST_TRIES = 400


def further(dry_run: DryRunner, inputs: Sequence[Arrays], made: Synthetic | None) -> Further:
    """`made` is what would be synthesised, if anything can be. The `inputs` may be its steps, or given."""
    others = list(_at_other_sizes(dry_run, made)) if made else []
    is_synthetic = made is not None and inputs is made.steps
    steps: list[Arrays] = [*others] if is_synthetic else []
    if is_synthetic and any(node.op_type in _SELECTS for node in walk.nodes(dry_run.model)):
        steps += _loud(inputs[0])
    found = Further(steps)
    if has_branches(dry_run.model):
        search = _BranchSearch(Tracer(dry_run, [*inputs, *others]), inputs, steps)
        search.take_more(inputs[0], others, made)
        found = search.result(is_synthetic)
    # An SDK may keep the plan for a shape, and spoil it while it runs another.
    return replace(found, steps=[*found.steps, *(inputs[:1] if is_synthetic and others else ())])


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


class _BranchSearch:
    """For inputs that take the branches which none so far do."""

    def __init__(self, tracer: Tracer, inputs: Sequence[Arrays], steps: Sequence[Arrays]) -> None:
        self.tracer, self.steps = tracer, list[Arrays]()
        first = tracer(inputs[0])
        self.met, self.unsure = tracer.met(first), tracer.undecided(first)
        self.own, self.usual = first.taken, first.objections  # of the model's own inputs
        self.taken: list[set[str]] = []  # by each of the steps
        self.doubted: dict[str, tuple[Arrays, DryRun]] = {}  # what takes a branch, if a dry run objects to it
        for run in (tracer(each) for each in inputs[1:] if self.met - self.own):
            self.met, self.own, self.usual = (
                self.met | tracer.met(run),
                self.own | run.taken,
                self.usual | run.objections,
            )
        for step in steps:
            self._add(step, tracer(step))

    @property
    def lacking(self) -> set[str]:
        return self.met - self.own.union(*self.taken)

    def take_more(self, first: Arrays, others: Sequence[Arrays], made: Synthetic | None) -> None:
        tracer, starts, tries = self.tracer, [first], 0
        if made and (without_past := made.without_past()):
            others = [without_past, *others]
        for start in starts:  # which grows, since a condition may lie in a branch
            if not (sought := self.lacking - self.unsure):
                return
            thresholds = tracer.thresholds(sought, tracer(start))
            names = tracer.deciding_inputs(sought)
            optional = [
                e.name
                for e in tracer.model.graph.input
                if e.name in names and e.type.HasField("optional_type")
            ]
            for change in chain(
                map(_without, optional),
                _of_values(start, names, thresholds),
                _of_sizes(others, made, thresholds),
            ):
                if tracer.is_spent or (tries := tries + 1) > _MOST_TRIES or not self.lacking - self.unsure:
                    return
                if step := self._fitting(map(change, [start, *others])):
                    starts.append(step)

    def result(self, is_synthetic: bool) -> Further:
        """A dry run may be wrong, so the baseline has the last word on what it objects to."""
        tracer, notes = self.tracer, []
        for name in sorted(self.doubted.keys() & self.lacking):
            if name in self.lacking:
                self._add(*self.doubted[name])
            if tracer.is_about_sizes(name):  # no size that the model can take may lead there
                self.met.discard(name)
        # Real inputs are trusted with the one side that computes, where a size beyond our reach decides.
        for name in () if is_synthetic else sorted(self.unsure & self.lacking):
            if tracer.is_about_sizes(name) and tracer.is_only_side(name):
                self.met.discard(name)
                notes.append(f"It is not known whether the inputs take {name}")
        if any(walk.within(each)[1:] for each in tracer.model.functions):  # they could not be inlined
            notes.append("It is not known which branches of the model's functions the inputs take")
        branches = {
            name: tuple(number for number, each in enumerate(self.taken) if name in each)
            for name in sorted(self.met - self.own)
        }
        return Further(self.steps, branches, notes)

    def _fitting(self, sized: Iterable[Arrays]) -> Arrays | None:
        """Adds the first that takes a new branch without an objection. Each has other sizes."""
        for step in sized:
            run = self.tracer(step)
            if not (new := run.taken & self.tracer.met(run) - self.own.union(*self.taken)):
                return None
            if run.objections <= self.usual:
                self._add(step, run)
                return step
            self.doubted = dict.fromkeys(new, (step, run)) | self.doubted
        return None

    def _add(self, step: Arrays, run: DryRun) -> None:
        new = self.tracer.met(run) - self.met
        self.met, self.unsure = self.met | new, self.unsure | (self.tracer.undecided(run) & new)
        self.steps.append(step)
        self.taken.append(run.taken)


def _without(name: str) -> Change:
    return lambda step: {
        key: array for key, array in step.items() if name not in (key, key.partition("[")[0])
    }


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
