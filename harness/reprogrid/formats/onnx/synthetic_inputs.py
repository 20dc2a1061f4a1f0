"""Inputs for a model that comes without any. docs/reference/workloads.md describes them.

Whoever changes what they are must raise `Onnx.inputs_version`.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from onnx import ModelProto

from reprogrid.formats.onnx import sizes, walk
from reprogrid.formats.onnx.declared import Tensor, is_plain
from reprogrid.formats.onnx.dry_run import DryRunner
from reprogrid.formats.onnx.sizes import Shapes
from reprogrid.formats.onnx.uses import InputUse, is_conclusive, uses
from reprogrid.verdict.arrays import Array

Step = dict[str, Array]

SEEDS = (0, 1, 2)
_MOST = 1 << 24  # elements that free dimensions may give the inputs of one inference
_MASK = r"mask"
_LENGTHS = r"(^|[_.])(seq_?)?(len|lens|length|lengths)$"
_POSITIONS = r"position(_ids)?$|^pos(_ids)?$"
_FACTOR = r"scale|rate|speed|temperature|sigma|std|variance|eps|penalty|pitch|duration"
_VITS_SCALES = (0.667, 1, 0.8)  # noise, length and duration noise, as Piper's voices have them


@dataclass(frozen=True)
class Synthetic:
    """Inputs, and what it takes to make more like them."""

    tensors: Sequence[Tensor]
    shapes: Shapes
    used: Mapping[str, InputUse] | None  # None if only plain values will do
    needed: sizes.Needed
    objections: set[str]  # that a dry run has to them

    @cached_property
    def steps(self) -> list[Step]:
        made = [self._step(self.shapes, seed) for seed in SEEDS]
        return list({tuple(each.tobytes() for each in step.values()): step for step in made}.values())

    def resized(self, changes: Mapping[str, int], seed: int) -> Step | None:
        shapes = sizes.resized(self.tensors, self.shapes, changes)
        most = max(_MOST, 4 * sum(map(math.prod, self.shapes.values())))
        return self._step(shapes, seed) if sum(map(math.prod, shapes.values())) <= most else None

    def without_past(self) -> Step | None:
        """As a decoder's first inference has it."""
        past = sizes.symbols_of(self.tensors, "past")
        return self.resized(dict.fromkeys(past, 0), 0) if past else None

    def _step(self, shapes: Shapes, seed: int) -> Step:
        tensors = self.tensors
        return plain(tensors, shapes, seed) if self.used is None else _step(tensors, shapes, self.used, seed)


def can_synthesise(tensor: Tensor) -> bool:
    return tensor.shape is not None and tensor.kind in "biufO" and not tensor.layers


def elements(tensor: Tensor, model: ModelProto) -> list[Tensor]:
    """Three of a sequence, and of a map those keys that the model knows. A tensor is its only element."""
    if not tensor.layers:
        return [tensor]
    keys: list[object] = [0, 1, 2]
    if tensor.layers[0] != "sequence":
        readers = [node for node in walk.nodes(model) if tensor.name in node.input]
        lists = [each for node in readers for each in node.attribute if each.name.endswith("_vocabulary")]
        keys = [key for each in lists for key in (*each.ints, *map(bytes.decode, each.strings))][:64] or keys
    inner = [replace(tensor, name=f"{tensor.name}[{key}]", layers=tensor.layers[1:]) for key in keys]
    return [element for each in inner for element in elements(each, model)]


def synthesise(dry_run: DryRunner, tensors: Sequence[Tensor]) -> Synthetic:
    """The most realistic inputs to which a dry run has no objection."""
    least = sizes.least(tensors)
    first = dry_run(plain(tensors, least))
    used = uses(first, least)
    needed = {name: use.sizes for name, use in used.items()}
    choices = sizes.realistic(tensors, needed)
    if not (is_conclusive(first, least) or sizes.are_understood(tensors)):
        # A dry run cannot show which of these dimensions must be equal, so they all are.
        choices = [sizes.even(tensors), *(choices if first.objections else ())]
        # A list of settings is as long as some rank, and no larger size is likelier to be right.
        if any(
            len(each.dims) == 1 and isinstance(each.dims[0], str) and used[each.name].is_setting
            for each in tensors
        ):
            choices.insert(0, least)
    choices = [each for each in choices if sum(map(math.prod, each.values())) <= _MOST]
    choices += [least, *(sizes.particular(tensors, needed) if first.objections else ())]
    return _best(dry_run, Synthetic(tensors, least, None, needed, first.objections), choices)


def plain(tensors: Sequence[Tensor], shapes: Shapes, seed: int = 0) -> Step:
    """Wide integers may be indices, sizes or divisors, so they get 1, which suits them all."""
    rng = np.random.default_rng(seed)
    return {each.name: _typed(_plain(each, shapes[each.name], rng), each) for each in tensors}


def _best(dry_run: DryRunner, plainest: Synthetic, choices: Sequence[Shapes]) -> Synthetic:
    """The first shapes that get furthest, and values that add no objection.

    Where the model is invalid or the dry run is wrong, it objects to any inputs. Those are the `usual`.
    """
    tensors, usual, runs = plainest.tensors, plainest.objections, []
    for shapes in {tuple(each.values()): each for each in choices}.values():
        run = dry_run(plain(tensors, shapes))
        if not run.objections > usual:
            runs.append((shapes, run))
        if not run.objections:
            break
    if not runs:
        return plainest
    shapes, run = min(runs, key=lambda each: (-each[1].progress, len(each[1].objections)))
    used = uses(run, shapes)
    cautious = {name: replace(use, entries=None, is_setting=True) for name, use in used.items()}
    found = replace(plainest, shapes=shapes, objections=run.objections)
    for made in (replace(found, used=used), replace(found, used=cautious)):
        if all(dry_run(step).objections <= run.objections for step in made.steps):
            return made
    return found


def _plain(tensor: Tensor, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    if tensor.kind == "f":
        return np.asarray(rng.standard_normal(shape))
    if tensor.kind == "b" and "use_cache" in tensor.name.lower():
        return np.ones(shape)
    if tensor.kind == "O" or (tensor.dtype is not None and tensor.dtype.itemsize == 1):
        return np.asarray(rng.integers(0, 2 if tensor.kind == "b" else 128, shape), np.float64)
    return np.ones(shape)


def _typed(values: Array, tensor: Tensor) -> Array:
    if tensor.kind in "iu" and tensor.dtype is not None and not is_plain(tensor.dtype):
        values = np.asarray(values, np.int64)  # a packed type keeps the low bits
    return np.array(values, order="C").astype(str if tensor.kind == "O" else tensor.dtype)


def _step(tensors: Sequence[Tensor], shapes: Shapes, used: Mapping[str, InputUse], seed: int) -> Step:
    rng = np.random.default_rng(seed)
    step = {}
    for tensor in tensors:
        shape = shapes[tensor.name]
        values = _about_the_sequence(tensor, tensors, shapes, used[tensor.name], seed)
        if values is None:
            values = _values(tensor, shape, used[tensor.name], rng, len(tensors))
        step[tensor.name] = _typed(np.broadcast_to(values, shape), tensor)
    return step


def _about_the_sequence(
    tensor: Tensor, tensors: Sequence[Tensor], shapes: Shapes, use: InputUse, seed: int
) -> Array | None:
    """Masks, lengths and positions. They agree, since one rule says how much of each row is padding."""
    name, shape = tensor.name.lower(), shapes[tensor.name]
    if tensor.kind == "O":
        return None
    if re.search(_MASK, name) and len(shape) == 2:
        kept = (
            np.arange(shape[1])
            < shape[1] - _padding(shape[0], _length(tensor, tensors, shapes), seed)[:, None]
        )
        return ~kept if "padding" in name else kept
    if tensor.kind not in "iu":
        return None
    if re.search(_POSITIONS, name) and 0 < len(shape) <= 2:
        masks = [shapes[each.name] for each in tensors if re.fullmatch("attention_mask", each.name)]
        past = max(masks[0][-1] - shape[-1], 0) if masks and masks[0] else 0
        return (past + np.arange(shape[-1])) % (use.entries or 2**31)
    if re.search(_LENGTHS, name) and len(shape) <= 1 and (length := _length(tensor, tensors, shapes)):
        return (length - _padding(math.prod(shape), length, seed)).reshape(shape)
    return None


def _padding(rows: int, length: int, seed: int) -> Array:
    """None in the first inference, and none in the first row, as in a batch padded to its longest."""
    padding = np.random.default_rng(seed).integers(1, max(length // 2, 1) + 1, rows)
    return np.asarray(padding * (np.arange(rows) > 0) * (seed > 0 and length > 1))


def _length(about: Tensor, tensors: Sequence[Tensor], shapes: Shapes) -> int:
    """Of the sequence that a mask or a length describes: the input with the nearest name. Or 0."""
    words = set(re.findall("[a-z]+", about.name.lower()))
    others = [
        each
        for each in tensors
        if len(each.dims) in (2, 3) and not re.search(f"{_MASK}|past|cache", each.name.lower())
    ]
    if not others:
        return 0
    other = max(others, key=lambda each: len(words & set(re.findall("[a-z]+", each.name.lower()))))
    free = [axis for axis, dim in enumerate(other.dims) if isinstance(dim, str) and axis]
    shape, own = shapes[other.name], shapes[about.name]
    if len(own) == 2:
        return min(own[1], shape[free[-1] if free else 1])
    is_time_first = len(shape) == 3 and own == shape[1:2] != shape[:1]  # as an LSTM takes it
    return shape[0 if is_time_first else free[-1] if free else 1]


def _values(
    tensor: Tensor, shape: tuple[int, ...], use: InputUse, rng: np.random.Generator, inputs: int
) -> Array:
    name, count = tensor.name.lower(), math.prod(shape)
    if tensor.kind == "O":
        return np.asarray(rng.choice(use.words, shape)) if use.words else _plain(tensor, shape, rng)
    if tensor.kind == "b":
        return _plain(tensor, shape, rng)
    if count == 1 and re.fullmatch("sr|sampl(e|ing)_rate", name):
        return np.array(16000)
    if use.entries and not (use.is_setting and tensor.kind == "f"):
        most = 2048 if tensor.kind == "f" else int(np.iinfo(str(tensor.dtype)).max)
        is_free = not use.is_setting or name.endswith("ids")
        return np.asarray(rng.integers(0, min(use.entries, most), shape)) if is_free else np.ones(shape)
    if tensor.kind == "f":
        if use.is_zoom or (re.search(_FACTOR, name) and count <= 4):
            is_vits = name == "scales" and shape == (3,) and inputs >= 3 and not use.is_zoom
            return np.array(_VITS_SCALES if is_vits else 1)
        values = _plain(tensor, shape, rng)
        is_quiet = sizes.is_audio(tensor) or re.search("style|speaker", name)
        return np.abs(values) + 0.5 if use.is_positive else values / 10 if is_quiet else values
    if tensor.dtype == np.uint8 and len(shape) >= 3 and not use.is_positive:  # an image
        return np.asarray(rng.integers(0, 256, shape))
    if re.search(_MASK, name) or use.is_positive:
        return np.ones(shape) if use.is_setting or re.search(_MASK, name) else rng.integers(1, 17, shape)
    is_wide = tensor.dtype is not None and tensor.dtype.itemsize > 1
    return (
        rng.integers(1, 17, shape)
        if is_wide and count > 4 and not use.is_setting
        else _plain(tensor, shape, rng)
    )
