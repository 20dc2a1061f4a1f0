"""Synthetic inputs for a model of which little more is known than their types and shapes.

Whoever changes what they are must raise `inputs_version` in the formats that use them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from reprogrid.formats.base import Further
from reprogrid.support.errors import BadInput
from reprogrid.verdict.arrays import Array

SEEDS = (0, 1, 2)


@dataclass(frozen=True)
class Input:
    name: str
    dtype: str | None  # None for one that numpy lacks
    shape: tuple[int, ...]
    entries: int | None = None  # of the smallest table that it is looked up in
    quantised: bool = False
    free: tuple[int, ...] = ()  # the axes that may have another size


def synthesise(inputs: Sequence[Input], shown: str) -> list[dict[str, Array]]:
    for each in inputs:
        if each.dtype in (None, "str"):
            raise BadInput(f"{shown}: cannot synthesise values for the input '{each.name}'", "Give 'inputs'.")
    steps = [
        {each.name: np.array(_values(each, rng), order="C").astype(str(each.dtype)) for each in inputs}
        for rng in map(np.random.default_rng, SEEDS)
    ]
    return list({tuple(array.tobytes() for array in step.values()): step for step in steps}.values())


def further(inputs: Sequence[Input], shown: str, *, has_branches: bool) -> Further:
    unfollowed = ["It is not known which of the model's branches the inputs take"] * has_branches
    return Further(_at_other_sizes(inputs, shown), unfollowed=unfollowed)


def _at_other_sizes(inputs: Sequence[Input], shown: str) -> list[dict[str, Array]]:
    """Odd sizes, smaller and then larger, and at last the first again. Equal sizes stay equal."""
    inner = {each.shape[axis] for each in inputs for axis in each.free if axis}

    def step(inner_size: Callable[[int], int], batch: Callable[[int], int]) -> dict[str, Array]:
        def size(own: int) -> int:
            return inner_size(own) if own in inner else batch(own)

        shapes = [tuple(size(n) if axis in e.free else n for axis, n in enumerate(e.shape)) for e in inputs]
        return synthesise([replace(e, shape=s) for e, s in zip(inputs, shapes, strict=True)], shown)[0]

    if not any(each.free for each in inputs):
        return []
    return [
        step(lambda size: max(size * 9 // 16, 2) | 1, lambda size: 5 if size == 3 else 3),
        step(lambda size: (size + 2) | 1, lambda size: size if inner else 2 * size + 7),
        step(int, int),
    ]


def _values(wanted: Input, rng: np.random.Generator) -> Array:
    dtype, shape = np.dtype(str(wanted.dtype)), wanted.shape
    if "mask" in wanted.name.lower() and not wanted.quantised:
        return np.ones(shape)
    if dtype.kind in "fc":
        return np.asarray(rng.standard_normal(shape))
    if dtype.kind == "b":
        return np.asarray(rng.integers(0, 2, shape))
    limits = np.iinfo(dtype)
    if wanted.entries:
        return np.asarray(rng.integers(0, min(wanted.entries, limits.max), shape))
    if wanted.quantised or dtype.itemsize == 1:
        return np.asarray(rng.integers(limits.min, limits.max, shape, endpoint=True))
    return np.ones(shape)  # it may be an index, a size or a divisor
