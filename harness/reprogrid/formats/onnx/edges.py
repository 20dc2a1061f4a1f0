"""bfloat16 and float8 at a model's edges. numpy cannot carry them to or from an SDK, so float32 does."""

from pathlib import Path

from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto, helper

from reprogrid.formats.onnx import walk
from reprogrid.formats.onnx.element_types import dtype_name
from reprogrid.formats.onnx.storage import load_graph, save_copy

# The first opset whose Cast takes each.
_OPSETS = {"bfloat16": 13} | dict.fromkeys(
    ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"), 19
)


def narrow_edges(model: ModelProto) -> dict[str, int]:
    """The inputs and outputs that need a Cast and can have one, with their types."""
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    edges = [*(each for each in graph.input if each.name not in weights), *graph.output]
    types = {each.name: each.type.tensor_type.elem_type for each in edges}
    opset = walk.opset(model)
    return {
        name: each for name, each in types.items() if opset >= _OPSETS.get(dtype_name(each) or "", opset + 1)
    }


def write_widened(source: Path, target: Path) -> None:
    """A copy whose narrow inputs and outputs keep their names, and are float32."""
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
        value.name, value.type.tensor_type.elem_type = name, TensorProto.FLOAT
    for name, element in narrow.items():
        if name in fed:
            graph.node.insert(0, helper.make_node("Cast", [name], [inner[name]], to=element))
        else:
            graph.node.append(helper.make_node("Cast", [inner[name]], [name], to=TensorProto.FLOAT))
    save_copy(model, source, target)
