"""Types at a model's edges that numpy cannot carry to or from an SDK, so that a wider one does."""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from reprogrid.formats.onnx import walk
from reprogrid.formats.onnx.element_types import dtype_name
from reprogrid.formats.onnx.storage import load_graph, save_copy

# The first opset that converts each.
_OPSETS = {"bfloat16": 13, "int4": 21, "uint4": 21, "float4_e2m1fn": 23, "float8_e8m0fnu": 24}
_OPSETS |= dict.fromkeys(("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"), 19)
_OPSETS |= {"int2": 25, "uint2": 25}


def carrier(narrow: str) -> np.dtype[Any]:
    """The type that stands for one of this name."""
    return np.dtype("float32" if "float" in narrow else "uint8" if narrow.startswith("u") else "int8")


def narrow_edges(model: ModelProto) -> dict[str, int]:
    """The inputs and outputs that need a conversion and can have one, with their types."""
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    edges = [*(each for each in graph.input if each.name not in weights), *graph.output]
    types = {each.name: each.type.tensor_type.elem_type for each in edges}
    opset = walk.opset(model)
    return {
        name: each for name, each in types.items() if opset >= _OPSETS.get(dtype_name(each) or "", opset + 1)
    }


def write_widened(source: Path, target: Path) -> None:
    """A copy whose narrow inputs and outputs keep their names, and have their carriers' types."""
    model = load_graph(source)
    graph, narrow = model.graph, narrow_edges(model)
    inner = {name: f"{name}/{dtype_name(element)}" for name, element in narrow.items()}
    fed = {each.name for each in graph.input} - {tensor.name for tensor in graph.initializer}
    edges: list[ValueInfoProto] = [*(each for each in graph.input if each.name in fed), *graph.output]
    outer = [(each, each.name) for each in edges if each.name in narrow]
    for body in walk.within(graph):
        assert isinstance(body, GraphProto)
        for each in (*body.input, *body.output, *body.value_info, *body.initializer):
            each.name = inner.get(each.name, each.name)
        for node in body.node:
            node.input[:], node.output[:] = (
                [inner.get(n, n) for n in ns] for ns in (node.input, node.output)
            )
    for value, name in outer:
        value.name, value.type.tensor_type.elem_type = name, _wide(narrow[name])
    for name, element in narrow.items():
        if name in fed:
            for node in reversed(_conversion(name, inner[name], element, inwards=True)):
                graph.node.insert(0, node)
        else:
            graph.node.extend(_conversion(inner[name], name, element, inwards=False))
    save_copy(model, source, target)


def _wide(element: int) -> int:
    return int(helper.np_dtype_to_tensor_dtype(carrier(str(dtype_name(element)))))


def _conversion(source: str, target: str, element: int, *, inwards: bool) -> list[NodeProto]:
    node = helper.make_node
    if _wide(element) == TensorProto.FLOAT:
        cast = node("Cast", [source], [target], to=element if inwards else TensorProto.FLOAT)
        if inwards and element == TensorProto.FLOAT8E5M2:  # which keeps its infinities only so
            cast.attribute.append(helper.make_attribute("saturate", 0))
        return [cast]
    # Runtimes quantise to packed integers years before they Cast to them.
    one, zero, real = (f"{target}/{part}" for part in ("one", "zero", "real"))
    nodes = [
        node("Constant", [], [one], value=helper.make_tensor(one, TensorProto.FLOAT, [], [1])),
        node("Constant", [], [zero], value=TensorProto(data_type=element, raw_data=b"\0")),
    ]
    if inwards:
        cast = node("Cast", [source], [real], to=TensorProto.FLOAT)
        return [*nodes, cast, node("QuantizeLinear", [real, one, zero], [target])]
    cast = node("Cast", [real], [target], to=_wide(element))
    return [*nodes, node("DequantizeLinear", [source, one, zero], [real]), cast]
