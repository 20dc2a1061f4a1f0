"""Make inputs and weights smaller.

Dimensions that must agree have the same size, so all those of one size shrink together, along with
the shape constants that mention it. Whether the result is still a valid model is for others to say.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from onnx import NodeProto, TensorProto, numpy_helper

from reprogrid.formats.onnx.graph import Graph, Node
from reprogrid.formats.onnx.left_on_disk import in_memory
from reprogrid.formats.onnx.walk import subgraphs
from reprogrid.verdict.arrays import Array

_SIZE_ATTRIBUTES = ("group", "hidden_size")  # they repeat a size of the weights


def smaller(graph: Graph) -> Iterator[Graph | None]:
    """The sizes that account for the most elements go first."""
    shapes = [array.shape for step in graph.steps for array in step.values()]
    in_inputs = {size for shape in shapes for size in shape}
    shapes += [tuple(tensor.dims) for tensor in graph.weights.values() if not _is_shape(tensor)]
    elements: Counter[int] = Counter()
    for shape in shapes:
        elements.update({size: int(np.prod(shape)) for size in shape if size > 1})
    for size, _ in elements.most_common():
        for new in sorted({1, 2, size // 8, size // 2} - {0, size}):
            yield _resized(graph, size, new, weights_too=True)
            if size in in_inputs:
                yield _resized(graph, size, new, weights_too=False)


def _resized(graph: Graph, size: int, new: int, *, weights_too: bool) -> Graph:
    """Without `weights_too`, an image can shrink although its side equals a number of channels."""

    def cut(array: Array) -> Array:
        return np.array(array[tuple(slice(new if length == size else None) for length in array.shape)])

    def weight(tensor: TensorProto) -> TensorProto:
        if _is_shape(tensor):
            values = numpy_helper.to_array(tensor)
            if size in values:
                return numpy_helper.from_array(np.where(values == size, new, values), tensor.name)
        elif weights_too and size in tensor.dims:
            return numpy_helper.from_array(cut(numpy_helper.to_array(in_memory(tensor))), tensor.name)
        return tensor

    def resize(node: NodeProto) -> None:
        for attribute in node.attribute:
            if weights_too and attribute.name in _SIZE_ATTRIBUTES and attribute.i == size:
                attribute.i = new
        for body in subgraphs(node):
            for tensor in body.initializer:
                tensor.CopyFrom(weight(tensor))
            for value in (*body.input, *body.output, *body.value_info):
                for dim in value.type.tensor_type.shape.dim:
                    if dim.dim_value == size:
                        dim.dim_value = new
            for inner in body.node:
                resize(inner)

    def resized(node: Node) -> Node:
        resize(copy := NodeProto.FromString(node.key))
        return node if copy == node.proto else Node(copy)

    return replace(
        graph,
        nodes=tuple(map(resized, graph.nodes)),
        weights={name: weight(tensor) for name, tensor in graph.weights.items()},
        steps=tuple({name: cut(array) for name, array in step.items()} for step in graph.steps),
        values=None,
    )


def _is_shape(tensor: TensorProto) -> bool:
    return tensor.data_type == TensorProto.INT64 and len(tensor.dims) == 1 and tensor.dims[0] <= 10
