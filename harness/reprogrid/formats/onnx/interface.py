"""An ONNX model's interface: read it, check arrays against it, and make inputs that fit it.

The full checker is not run, since many bugs are about models that only some tool accepts.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from msgspec import structs

from reprogrid.formats.base import Checked, Further
from reprogrid.formats.onnx.branches import has_branches
from reprogrid.formats.onnx.declared import Tensor, as_tensor, is_plain
from reprogrid.formats.onnx.dry_run import DryRunner
from reprogrid.formats.onnx.edges import carrier, narrow_edges
from reprogrid.formats.onnx.element_types import as_output, dtype_name, precision
from reprogrid.formats.onnx.external_data import locations
from reprogrid.formats.onnx.further_inputs import further
from reprogrid.formats.onnx.quantisation import is_quantised
from reprogrid.formats.onnx.randomness import is_random
from reprogrid.formats.onnx.storage import load_outline
from reprogrid.formats.onnx.synthetic_inputs import can_synthesise, elements, synthesise
from reprogrid.support.errors import BadInput, Blocked, did_you_mean
from reprogrid.verdict.arrays import Array, Arrays
from reprogrid.verdict.compare import output_of

_KEYS = {"sequence": r"\[\d+\]", "int map": r"\[-?\d+\]", "string map": r"\[.*\]"}


@dataclass(frozen=True)
class Interface:
    inputs: tuple[Tensor, ...]
    optional: frozenset[str]  # inputs that have an initializer, or are of an optional type
    outputs: tuple[Tensor, ...]


def check(
    path: Path, inputs: Sequence[Arrays], expected: Sequence[Arrays], shown: Mapping[str, str]
) -> Checked:
    proto = load_model(path, shown["model"])
    graph, narrow = proto.graph, narrow_edges(proto)
    weights = _weights(graph)
    needed = to_feed(proto)
    _require_feedable(
        [value for value in graph.input if value.name not in {*weights, *narrow}], shown["model"]
    )
    if expected and not inputs and needed:
        raise BadInput(f"{shown['expected']}: no random inputs will give these outputs", "Give 'inputs' too.")
    is_synthetic, given = bool(needed and not inputs), inputs
    dry_run = cache(lambda: DryRunner(proto, path.parent))
    made = cache(lambda: synthesise(dry_run(), needed))
    if is_synthetic:
        if lacking := [each.name for each in needed if not can_synthesise(each)]:
            raise BadInput(
                f"{shown['model']}: cannot synthesise values for the input '{lacking[0]}'", "Give 'inputs'."
            )
        inputs = list(map(carried, made().steps))

    def more() -> Further:
        if not (is_synthetic or has_branches(proto)):
            return Further()
        own = made().steps if is_synthetic else [_as_declared(step, narrow) for step in given or [{}]]
        found = further(dry_run(), own, made() if needed and all(map(can_synthesise, needed)) else None)
        return replace(found, steps=list(map(carried, found.steps)))

    model = interface(proto)
    check_inputs(model, inputs or [{}], shown.get("inputs", shown["model"]))
    _check_ranges(narrow, inputs, shown.get("inputs", ""))
    check_expected(model, expected, shown.get("expected", ""))
    declared = [
        structs.replace(each, dtype=carrier(str(each.dtype)).name, rounded_to=each.dtype)
        if each.name in narrow
        else each
        for each in map(as_output, graph.output)
    ]
    return Checked(
        inputs or [{}],
        tuple(declared),
        precision(proto),
        synthetic=is_synthetic,
        quantised=is_quantised(proto, path.parent),
        random=is_random(proto, path.parent),
        needs_widening=bool(narrow),
        further=more,
    )


def to_feed(model: onnx.ModelProto) -> list[Tensor]:
    """The arrays that an inference needs, with a few elements for each sequence and map."""
    weights = _weights(model.graph)
    needed = [as_tensor(value) for value in model.graph.input if value.name not in weights]
    return [each for tensor in needed for each in elements(tensor, model)]


def carried(step: Arrays) -> dict[str, Array]:
    return {name: a if is_plain(a.dtype) else a.astype(carrier(a.dtype.name)) for name, a in step.items()}


def _as_declared(step: Arrays, narrow: Mapping[str, int]) -> dict[str, Array]:
    types = {name: onnx.helper.tensor_dtype_to_np_dtype(each) for name, each in narrow.items()}
    return {name: array.astype(types[name]) if name in types else array for name, array in step.items()}


def load_model(path: Path, shown: str) -> onnx.ModelProto:
    """The model without its external data, which must exist."""
    remedy = "Export or copy it again; a Git LFS pointer needs `git lfs pull`."
    try:
        model = load_outline(path)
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
    """As arrays must fit it: a narrow type's carrier stands for it."""
    graph, narrow = model.graph, narrow_edges(model)

    def wide(value: onnx.ValueInfoProto) -> Tensor:
        tensor = as_tensor(value)
        return replace(tensor, dtype=carrier(str(tensor.dtype))) if value.name in narrow else tensor

    optional = _weights(graph) | {value.name for value in graph.input if value.type.HasField("optional_type")}
    return Interface(tuple(map(wide, graph.input)), frozenset(optional), tuple(map(wide, graph.output)))


def _weights(graph: onnx.GraphProto) -> set[str]:
    return {each.name for each in graph.initializer} | {each.values.name for each in graph.sparse_initializer}


def _require_feedable(values: Sequence[onnx.ValueInfoProto], shown: str) -> None:
    """An SDK would refuse whatever else it was given, and that would look like its failure."""
    for value in values:
        dtype, kind = as_tensor(value).dtype, value.type.WhichOneof("value")
        if dtype is not None and not is_plain(dtype):
            raise Blocked(
                f"{shown}: the input '{value.name}' is {dtype}, which plain numpy cannot hold",
                "Give the model a float32 or integer input and a Cast, or run it from a 'script'.",
            )
        if dtype is None and kind not in ("tensor_type", None):
            what = kind.removesuffix("_type").replace("_", " ")
            raise Blocked(
                f"{shown}: the input '{value.name}' is a {what}, not an array", "Run it from a 'script'."
            )


def check_inputs(model: Interface, steps: Sequence[Arrays], shown: str) -> None:
    declared = {tensor.name: tensor for tensor in model.inputs}
    for number, step in enumerate(steps):
        where = f"{shown}, inference {number + 1}" if len(steps) > 1 else shown
        for key, array in step.items():
            if (name := output_of(key, declared)) not in declared or not (
                name == key or declared[name].layers
            ):
                raise BadInput(f"{where}: the model has no input '{key}'", did_you_mean(key, declared))
            if declared[name].layers:
                _check_element(step, key, declared[name], where)
            else:
                _check_fit(array, declared[name], where)
        for name in declared.keys() - model.optional - {output_of(key, declared) for key in step}:
            raise BadInput(f"{where}: the model's input '{name}' is missing", "Add it.")


def _check_element(step: Arrays, key: str, tensor: Tensor, where: str) -> None:
    name, array = tensor.name, step[key]
    if key.endswith("[]") and not array.size:
        return
    if not re.fullmatch("".join(map(_KEYS.__getitem__, tensor.layers)), key.removeprefix(name), re.DOTALL):
        example = name + "".join("[KEY]" if each == "string map" else "[0]" for each in tensor.layers)
        what = tensor.layers[0].split()[-1]
        raise BadInput(
            f"{where}: '{key}' is no element of the input '{name}', which is a {what}",
            f"Save one array for each, as in numpy.savez(file, **{{'{example}': array}}).",
        )
    number = int(key[len(name) + 1 : -1]) if tensor.layers == ("sequence",) else 0
    if number and (previous := f"{name}[{number - 1}]") not in step:
        raise BadInput(f"{where}: '{previous}' is missing", "Number a sequence from [0], without gaps.")
    is_one_value = tensor.layers[-1] != "sequence" and array.size == 1
    _check_fit(array.reshape(()) if is_one_value else array, replace(tensor, name=key), where)


def _check_ranges(narrow: Mapping[str, int], steps: Sequence[Arrays], shown: str) -> None:
    for name, array in ((name, step[name]) for step in steps for name in narrow if name in step):
        element = narrow[name]
        if (
            array.dtype.kind in "iu"
            and (array.astype(onnx.helper.tensor_dtype_to_np_dtype(element)) != array).any()
        ):
            raise BadInput(
                f"{shown}: '{name}' has values that {dtype_name(element)} cannot hold",
                "Save one value in each element, unpacked.",
            )


def check_expected(model: Interface, steps: Sequence[Arrays], shown: str) -> None:
    names = [tensor.name for tensor in model.outputs]
    for name in {name for step in steps for name in step}:
        if name not in names and name.partition("[")[0] not in names:
            raise BadInput(f"{shown}: the model has no output '{name}'", did_you_mean(name, names))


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
