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
from reprogrid.verdict.compare import Array


def smaller(graph: Graph) -> Iterator[Graph | None]:
    """The sizes that account for the most elements go first."""
    shapes = [array.shape for step in graph.steps for array in step.values()]
    shapes += [tuple(tensor.dims) for tensor in graph.weights.values() if not _is_shape(tensor)]
    elements: Counter[int] = Counter()
    for shape in shapes:
        elements.update({size: int(np.prod(shape)) for size in shape if size > 1})
    for size, _ in elements.most_common():
        for new in sorted({1, 2, size // 8, size // 2} - {0, size}):
            yield _resized(graph, size, new, weights_too=True)
            yield _resized(graph, size, new, weights_too=False)


def _resized(graph: Graph, size: int, new: int, *, weights_too: bool) -> Graph:
    """Without `weights_too`, an image can shrink although its side equals a number of channels."""

    def cut(array: Array) -> Array:
        return np.array(array[tuple(slice(new if length == size else None) for length in array.shape)])

    weights = dict(graph.weights)
    for name, tensor in graph.weights.items():
        if _is_shape(tensor):
            values = numpy_helper.to_array(tensor)
            weights[name] = (
                numpy_helper.from_array(np.where(values == size, new, values), name)
                if size in values
                else tensor
            )
        elif weights_too and size in tensor.dims:
            weights[name] = numpy_helper.from_array(cut(numpy_helper.to_array(tensor)), name)
    return replace(
        graph,
        nodes=tuple(_regrouped(node, size, new) if weights_too else node for node in graph.nodes),
        weights=weights,
        steps=tuple({name: cut(array) for name, array in step.items()} for step in graph.steps),
        values=None,
    )


def _is_shape(tensor: TensorProto) -> bool:
    return tensor.data_type == TensorProto.INT64 and len(tensor.dims) == 1 and tensor.dims[0] <= 10


def _regrouped(node: Node, size: int, new: int) -> Node:
    """Some attributes repeat a size of the weights."""
    copy = NodeProto.FromString(node.key)
    for attribute in copy.attribute:
        if attribute.name in ("group", "hidden_size") and attribute.i == size:
            attribute.i = new
    return node if copy == node.proto else Node(copy)
