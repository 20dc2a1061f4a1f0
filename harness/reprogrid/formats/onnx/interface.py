"""An ONNX model's interface: read it, check arrays against it, and make inputs that fit it.

The full checker is not run, since many bugs are about models that only some tool accepts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from reprogrid.formats.base import Checked
from reprogrid.formats.onnx.element_types import as_output, precision
from reprogrid.formats.onnx.external_data import locations
from reprogrid.formats.onnx.quantisation import is_quantised
from reprogrid.formats.onnx.randomness import is_random
from reprogrid.support.errors import BadInput, Blocked, did_you_mean
from reprogrid.verdict.arrays import Array, Arrays


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: np.dtype[Any] | None  # None for a sequence or a map
    shape: tuple[int | str, ...] | None


@dataclass(frozen=True)
class Interface:
    inputs: tuple[Tensor, ...]
    optional: frozenset[str]  # inputs that have an initializer
    outputs: tuple[Tensor, ...]


def check(
    path: Path, inputs: Sequence[Arrays], expected: Sequence[Arrays], shown: Mapping[str, str]
) -> Checked:
    proto = load_model(path, shown["model"])
    model = interface(proto)
    require_feedable(model, shown["model"])
    if expected and not inputs and any(each.name not in model.optional for each in model.inputs):
        raise BadInput(f"{shown['expected']}: no random inputs will give these outputs", "Give 'inputs' too.")
    given = bool(inputs)
    inputs = inputs or [random_inputs(model, shown["model"])]
    check_inputs(model, inputs, shown.get("inputs", shown["model"]))
    check_expected(model, expected, shown.get("expected", ""))
    return Checked(
        inputs,
        tuple(map(as_output, proto.graph.output)),
        precision(proto),
        made_up=not given and any(inputs),
        quantised=is_quantised(proto, path.parent),
        random=is_random(proto, path.parent),
    )


def load_model(path: Path, shown: str) -> onnx.ModelProto:
    """The model without its external data, which must exist."""
    remedy = "Export or copy it again; a Git LFS pointer needs `git lfs pull`."
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise BadInput(f"{shown}: not an ONNX model, or not a whole one", remedy) from None
    if not model.graph.output or not (model.opset_import or model.ir_version < 3):
        raise BadInput(
            f"{shown}: not an ONNX model, or not a whole one: it has no outputs or no opset", remedy
        )
    for name in locations(path):
        if not (path.parent / name).is_file():
            raise BadInput(f"{shown}: its external data '{name}' is missing", "Put it beside the model.")
    return model


def interface(model: onnx.ModelProto) -> Interface:
    graph = model.graph
    optional = frozenset(tensor.name for tensor in graph.initializer)
    return Interface(tuple(map(as_tensor, graph.input)), optional, tuple(map(as_tensor, graph.output)))


def require_feedable(model: Interface, shown: str) -> None:
    for tensor in model.inputs:
        if tensor.name not in model.optional and tensor.dtype is not None and not is_plain(tensor.dtype):
            raise Blocked(
                f"{shown}: the input '{tensor.name}' is {tensor.dtype}, which plain numpy cannot hold",
                "Give the model a float32 or integer input and a Cast, or run it from a 'script'.",
            )


def check_inputs(model: Interface, steps: Sequence[Arrays], shown: str) -> None:
    declared = {tensor.name: tensor for tensor in model.inputs}
    for number, step in enumerate(steps):
        where = f"{shown}, inference {number + 1}" if len(steps) > 1 else shown
        for name, array in step.items():
            if name not in declared:
                raise BadInput(f"{where}: the model has no input '{name}'", did_you_mean(name, declared))
            _check_fit(array, declared[name], where)
        for name in declared.keys() - model.optional - step.keys():
            raise BadInput(f"{where}: the model's input '{name}' is missing", "Add it.")


def check_expected(model: Interface, steps: Sequence[Arrays], shown: str) -> None:
    names = [tensor.name for tensor in model.outputs]
    for name in {name for step in steps for name in step}:
        if name not in names and name.partition("[")[0] not in names:
            raise BadInput(f"{shown}: the model has no output '{name}'", did_you_mean(name, names))


def random_inputs(model: Interface, shown: str) -> dict[str, Array]:
    """Seeded. Wide integers are indices, sizes or divisors, so they get 1, which suits them all."""
    rng = np.random.default_rng(0)
    sizes: dict[str, int] = {}
    inputs: dict[str, Array] = {}
    for tensor in model.inputs:
        if tensor.name in model.optional:
            continue
        if tensor.dtype is None or tensor.shape is None or not _can_make_up(tensor.dtype):
            raise BadInput(f"{shown}: cannot make up values for the input '{tensor.name}'", "Give 'inputs'.")
        shape = [
            size
            if isinstance(size, int)
            else sizes.setdefault(size or f"{tensor.name} {axis}", _open_size(tensor, axis))
            for axis, size in enumerate(tensor.shape)
        ]
        if tensor.dtype.kind == "f":
            values = rng.standard_normal(shape)
        elif tensor.dtype.kind == "O" or tensor.dtype.itemsize == 1:
            values = rng.integers(0, 2 if tensor.dtype.kind == "b" else 128, shape).astype(np.float64)
        else:
            values = np.ones(shape)
        inputs[tensor.name] = np.asarray(values).astype(str if tensor.dtype.kind == "O" else tensor.dtype)
    return inputs


def is_plain(dtype: np.dtype[Any]) -> bool:
    """onnx adds types to numpy, or dresses integers up as them. Neither survives an .npy file."""
    return dtype.isbuiltin != 2 and dtype.names is None


def _can_make_up(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biufO" and is_plain(dtype)


def _open_size(tensor: Tensor, axis: int) -> int:
    rank = len(tensor.shape or ())
    if rank >= 4:  # a batch of images
        return 1 if axis == 0 else 32 if axis >= 2 else 3
    return 4


def _check_fit(array: Array, tensor: Tensor, where: str) -> None:
    if tensor.dtype is not None:
        wanted = "str" if tensor.dtype.kind == "O" else str(tensor.dtype)
        if wanted != ("str" if array.dtype.kind == "U" else str(array.dtype)):
            raise BadInput(
                f"{where}: '{tensor.name}' is {array.dtype}, but the model takes {wanted}",
                f"Save it with .astype('{wanted}').",
            )
    if tensor.shape is None:
        return
    fixed_sizes_fit = all(
        isinstance(want, str) or want == have for want, have in zip(tensor.shape, array.shape, strict=False)
    )
    if len(tensor.shape) != array.ndim or not fixed_sizes_fit:
        raise BadInput(
            f"{where}: '{tensor.name}' has shape {list(array.shape)}, "
            f"but the model takes {list(tensor.shape)}",
            "Save it in that shape.",
        )


def as_tensor(value: onnx.ValueInfoProto) -> Tensor:
    declared = value.type.tensor_type
    try:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
    except KeyError:
        return Tensor(value.name, None, None)
    sizes = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param
        for dim in declared.shape.dim
    ]
    return Tensor(value.name, dtype, tuple(sizes) if declared.HasField("shape") else None)
