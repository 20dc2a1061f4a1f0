"""What a .tflite file says of its main graph, as plain data."""

import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tflite

from reprogrid.support.errors import BadInput

_TYPES = {number: name.lower() for name, number in vars(tflite.TensorType).items() if name.isupper()}
_OPERATORS = {number: name for name, number in vars(tflite.BuiltinOperator).items() if name.isupper()}


@dataclass(frozen=True)
class LiteRtTensor:
    name: str
    type: str  # the schema's name in lower case, which is numpy's where numpy has the type
    shape: tuple[int, ...]  # -1 where it is free
    quantised: bool


@dataclass(frozen=True)
class Operator:
    kind: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    axis: int = 0  # of a GATHER


@dataclass(frozen=True)
class LiteRtGraph:
    tensors: tuple[LiteRtTensor, ...]
    operators: tuple[Operator, ...]
    inputs: tuple[LiteRtTensor, ...]
    outputs: tuple[LiteRtTensor, ...]
    kinds: frozenset[str]  # of the operators in all its graphs
    aliases: dict[str, dict[str, str]]  # for "inputs" and "expected": the signature's name -> the tensor's


def read_graph(path: Path, shown: str) -> LiteRtGraph:
    try:
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if data[4:8] != b"TFL3":
            raise ValueError
        return _graph(tflite.Model.GetRootAs(data), len(data))
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError, struct.error):
        raise BadInput(
            f"{shown}: not a LiteRT model, or not a whole one",
            "Export or copy it again; a Git LFS pointer needs `git lfs pull`.",
        ) from None


def _graph(model: Any, size: int) -> LiteRtGraph:
    for buffer in _each(model, "Buffers"):
        buffer.DataAsNumpy()  # fails if the file ends too soon
        if buffer.Offset() + buffer.Size() > size:
            raise ValueError
    main = model.Subgraphs(0)
    kinds = [_OPERATORS.get(each.BuiltinCode(), "") for each in _each(model, "OperatorCodes")]
    tensors = tuple(map(_tensor, _each(main, "Tensors")))
    signature = next((each for each in _each(model, "SignatureDefs") if not each.SubgraphIndex()), None)
    aliases = {
        key: {_text(each.Name()): tensors[each.TensorIndex()].name for each in _each(signature, field)}
        for key, field in (("inputs", "Inputs"), ("expected", "Outputs"))
        if signature
    }
    return LiteRtGraph(
        tensors,
        tuple(_operator(each, kinds[each.OpcodeIndex()]) for each in _each(main, "Operators")),
        tuple(tensors[index] for index in _each(main, "Inputs")),
        tuple(tensors[index] for index in _each(main, "Outputs")),
        frozenset(kinds),
        aliases,
    )


def _tensor(tensor: Any) -> LiteRtTensor:
    shape = tuple(_each(tensor, "ShapeSignature")) or tuple(_each(tensor, "Shape"))
    quantised = bool(tensor.Quantization() and tensor.Quantization().ScaleLength())
    return LiteRtTensor(_text(tensor.Name()), _TYPES.get(tensor.Type(), "unknown"), shape, quantised)


def _operator(operator: Any, kind: str) -> Operator:
    axis = 0
    if kind == "GATHER" and (table := operator.BuiltinOptions()):
        options = tflite.GatherOptions()
        options.Init(table.Bytes, table.Pos)
        axis = options.Axis()
    return Operator(kind, tuple(_each(operator, "Inputs")), tuple(_each(operator, "Outputs")), axis)


def _each(table: Any, field: str) -> Iterator[Any]:
    return map(getattr(table, field), range(getattr(table, f"{field}Length")()))


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")
