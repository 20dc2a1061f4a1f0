"""Write a small .tflite model without TensorFlow, for the smoke test and the gallery."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import tflite

from reprogrid.verdict.arrays import Array

Node = tuple[str, Sequence[str], str]  # the operator, its inputs and its output


def write_model(
    path: Path,
    tensors: Mapping[str, Array],
    nodes: Sequence[Node],
    inputs: Sequence[str],
    options: Mapping[str, tuple[str, Mapping[str, int]]] | None = None,
) -> None:
    """The last node gives the output. A tensor that is no input and no node's output is a constant.

    `options` has, by a node's output, the name and the fields of its table of options.
    """
    builder, names = flatbuffers.Builder(), list(tensors)
    computed = {*inputs, *(output for _, _, output in nodes)}

    def table(kind: str, **fields: int) -> Any:
        getattr(tflite, f"{kind}Start")(builder)
        for field, value in fields.items():
            getattr(tflite, f"{kind}Add{field}")(builder, value)
        return getattr(tflite, f"{kind}End")(builder)

    def tables(items: Sequence[int]) -> Any:
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()

    def indices(chosen: Sequence[str]) -> Any:
        return builder.CreateNumpyVector(np.array([names.index(name) for name in chosen], np.int32))

    buffers, described, codes, operators = [table("Buffer")], [], [], []
    for name, array in tensors.items():
        if name not in computed:
            builder.Prep(16, array.nbytes)  # kernels read constants in place
            buffers.append(table("Buffer", Data=builder.CreateByteVector(array.tobytes())))
        shape = builder.CreateNumpyVector(np.array(array.shape, np.int32))
        kind = getattr(tflite.TensorType, array.dtype.name.upper())
        buffer = 0 if name in computed else len(buffers) - 1
        described.append(
            table("Tensor", Name=builder.CreateString(name), Shape=shape, Type=kind, Buffer=buffer)
        )
    for number, (operator, given, output) in enumerate(nodes):
        code = getattr(tflite.BuiltinOperator, operator)
        codes.append(table("OperatorCode", BuiltinCode=code, DeprecatedBuiltinCode=min(code, 127)))
        fields = {"OpcodeIndex": number, "Inputs": indices(given), "Outputs": indices([output])}
        if options and output in options:
            kind, values = options[output]
            fields["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, kind)
            fields["BuiltinOptions"] = table(kind, **values)
        operators.append(table("Operator", **fields))
    ends = {"Inputs": indices(inputs), "Outputs": indices([nodes[-1][2]])}
    graph = table("SubGraph", Tensors=tables(described), Operators=tables(operators), **ends)
    model = table(
        "Model", Version=3, OperatorCodes=tables(codes), Subgraphs=tables([graph]), Buffers=tables(buffers)
    )
    builder.Finish(model, b"TFL3")
    path.write_bytes(builder.Output())
