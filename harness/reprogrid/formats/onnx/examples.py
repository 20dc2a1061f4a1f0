"""Arrays whose files do not name them: an .npy file, or ONNX's test_data_set folders."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import MapProto, OptionalProto, SequenceProto, TensorProto, TypeProto, helper, numpy_helper

from reprogrid.formats.arrays import is_npy, read_npy, read_steps
from reprogrid.formats.example_folders import example_files
from reprogrid.formats.onnx.declared import is_plain
from reprogrid.formats.onnx.edges import carrier
from reprogrid.formats.onnx.interface import load_model
from reprogrid.support.errors import BadInput
from reprogrid.verdict.arrays import Array

_PROTOS: dict[str | None, Any] = {
    "sequence_type": SequenceProto,
    "map_type": MapProto,
    "optional_type": OptionalProto,
}


def read(model: Path, path: Path, key: str, shown: str) -> list[dict[str, Array]]:
    if not (path.is_dir() or is_npy(path)):
        named = read_steps(path, shown)
        return _as_maps_come(named, model) if key == "expected" else named
    graph = load_model(model, model.name).graph
    what, values = ("input", graph.input) if key == "inputs" else ("output", graph.output)
    declared = {value.name: value.type for value in values}
    weights = {tensor.name for tensor in graph.initializer} if key == "inputs" else set()
    order = [name for name in declared if name not in weights]
    if not path.is_dir():
        if len(order) != 1:
            raise BadInput(
                f"{shown}: holds one array, and the model has {len(order)} {what}s",
                f"Use numpy.savez(file, name=array) with these names: {', '.join(order)}.",
            )
        return [{order[0]: read_npy(path, shown)}]
    if not (sets := example_files(path, key)):
        raise BadInput(
            f"{shown}: has no {what}_0.pb, and no test_data_set_0/ with one", "Name such a folder."
        )
    steps: list[dict[str, Array]] = [{} for _ in sets]
    for step, files in zip(steps, sets, strict=True):
        for file in files:
            place, number = f"{file.parent.name}/{file.name}", int(file.stem.rpartition("_")[2])
            name = order[number] if number < len(order) else ""
            own_name, arrays = _value(file, declared.get(name, TypeProto()), place)
            # Some tools number the files in another order, and name the tensors.
            if not (name := own_name if own_name in declared else name):
                raise BadInput(f"{place}: the model has only {len(order)} {what}s", "Remove the file.")
            step |= {name + ending: array for ending, array in arrays.items()}
    return _as_maps_come(steps, model) if key == "expected" else steps


def _as_maps_come(steps: list[dict[str, Array]], model: Path) -> list[dict[str, Array]]:
    """An SDK gives a map's values as Python floats, whichever type the model declares."""
    if not any("[" in name for step in steps for name in step):
        return steps
    outputs = load_model(model, model.name).graph.output
    types = {each.name: (each.type, each.type.sequence_type.elem_type) for each in outputs}
    maps = tuple(
        f"{name}[" for name, both in types.items() if any(each.HasField("map_type") for each in both)
    )
    return [
        {
            name: a.astype(float) if name.startswith(maps) and a.dtype.kind == "f" else a
            for name, a in step.items()
        }
        for step in steps
    ]


def _value(file: Path, declared: TypeProto, place: str) -> tuple[str, dict[str, Array]]:
    """Its name, and its arrays by what follows that: nothing for a tensor, [0], [1]... for a sequence."""
    try:
        value = _PROTOS.get(declared.WhichOneof("value"), TensorProto).FromString(file.read_bytes())
        return value.name, dict(_arrays(value, declared.tensor_type.elem_type, file.parent))
    except (DecodeError, ValueError, TypeError, KeyError, OSError, onnx.checker.ValidationError):
        raise BadInput(
            f"{place}: not an ONNX tensor, or not a whole one", "Write or copy it again."
        ) from None


def _arrays(value: Any, element: int, folder: Path, ending: str = "") -> Iterator[tuple[str, Array]]:
    if isinstance(value, TensorProto):
        yield ending, _array(value, element, folder)
    elif isinstance(value, OptionalProto):
        for field, inner in value.ListFields():
            yield from _arrays(inner, element, folder, ending) if field.name.endswith("_value") else ()
    else:
        held = value.values if isinstance(value, MapProto) else value
        items = [*held.tensor_values, *held.sequence_values, *held.map_values, *held.optional_values]
        keys = (
            range(len(items))
            if held is value
            else value.keys or [each.decode() for each in value.string_keys]
        )
        for key, item in zip(keys, items, strict=True):
            yield from _arrays(item, element, folder, f"{ending}[{key}]")
        if not items:
            yield f"{ending}[]", np.zeros(0)


def _array(tensor: TensorProto, element: int, folder: Path) -> Array:
    array = numpy_helper.to_array(tensor, str(folder))
    meant = helper.tensor_dtype_to_np_dtype(element) if element else array.dtype
    # Before onnx had these floats as numpy types, their bits were saved as unsigned integers.
    if "float" in meant.name and not is_plain(meant) and array.dtype == f"u{meant.itemsize}":
        array = array.view(meant)
    return array.astype(
        str
        if array.dtype.kind == "O"
        else array.dtype
        if is_plain(array.dtype)
        else carrier(array.dtype.name)
    )
