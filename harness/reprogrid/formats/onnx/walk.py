"""Everything in a model, however deep in its subgraphs and functions."""

from collections.abc import Iterator

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto

Body = GraphProto | FunctionProto


def bodies(model: ModelProto) -> list[Body]:
    """Each list of nodes, an outer one before those inside it."""
    return [inner for outer in (model.graph, *model.functions) for inner in within(outer)]


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def within(body: Body) -> list[Body]:
    found = [body]
    for each in found:  # which grows as subgraphs are found
        found += [inner for node in each.node for inner in subgraphs(node)]
    return found


def nodes(model: ModelProto) -> list[NodeProto]:
    return [node for body in bodies(model) for node in body.node]


def operators(model: ModelProto) -> list[NodeProto]:
    """The nodes, but for calls of the model's own functions, for which their bodies stand."""
    own = {(function.domain, function.name) for function in model.functions}
    return [node for node in nodes(model) if (node.domain, node.op_type) not in own]


def weights(model: ModelProto) -> Iterator[tuple[str, TensorProto]]:
    """Initializers and Constants, by the names that nodes read them by. Of a sparse one, its values."""
    for body in bodies(model):
        if isinstance(body, GraphProto):
            yield from ((tensor.name, tensor) for tensor in body.initializer)
            yield from ((each.values.name, each.values) for each in body.sparse_initializer)
        for node in body.node:
            if node.op_type == "Constant" and node.output:
                yield from ((node.output[0], each.t) for each in node.attribute if each.HasField("t"))


def tensors(model: ModelProto) -> Iterator[TensorProto]:
    """Every tensor that the file holds or points to."""
    for body in bodies(model):
        attributes = [each for node in body.node for each in node.attribute]
        sparse = []
        if isinstance(body, GraphProto):
            yield from body.initializer
            sparse += body.sparse_initializer
        else:
            attributes += body.attribute_proto
        for each in attributes:
            yield from [each.t] if each.HasField("t") else each.tensors
            sparse += [each.sparse_tensor] if each.HasField("sparse_tensor") else each.sparse_tensors
        yield from (part for each in sparse for part in (each.values, each.indices))


def is_standard(node: NodeProto) -> bool:
    return node.domain in ("", "ai.onnx")


def opset(owner: ModelProto | FunctionProto) -> int:
    return next((each.version for each in owner.opset_import if each.domain in ("", "ai.onnx")), 1)
