"""Write a network as ONNX, in an opset that OpenVINO 2021 reads."""

from collections.abc import Iterator

import numpy as np
import onnx
from network import EPSILON, L2_FLOOR, Layer, Network
from onnx import helper, numpy_helper


def save(file: str, net: Network) -> None:
    """The last layer is the output."""
    nodes = [node for layer in net.layers for node in _nodes(layer)]
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, *net.values[name].shape[1:]])]
        for name in (net.input, net.layers[-1].name)
    ]
    graph = helper.make_graph(nodes, "network", *ends)
    onnx.save(helper.make_model(graph, ir_version=6, opset_imports=[helper.make_opsetid("", 11)]), file)


def _nodes(layer: Layer) -> Iterator[onnx.NodeProto]:
    name, x, settings, blobs = layer.name, layer.bottoms[0], layer.settings, layer.blobs

    def node(
        kind: str, *inputs: str | np.ndarray, part: str = "", **attributes: object
    ) -> list[onnx.NodeProto]:
        names = [each if isinstance(each, str) else f"{name}{part}/{n}" for n, each in enumerate(inputs)]
        constants = [
            helper.make_node("Constant", [], [called], value=numpy_helper.from_array(each))
            for called, each in zip(names, inputs)
            if not isinstance(each, str)
        ]
        return [*constants, helper.make_node(kind, names, [name + part], name + part, **attributes)]

    window = {"kernel_shape": [settings.get("kernel_size")] * 2, "strides": [settings.get("stride")] * 2}
    match layer.type:
        case "Convolution":
            yield from node("Conv", x, *blobs, pads=[settings["pad"]] * 4, **window)
        case "BatchNorm":
            ones = np.ones_like(blobs[0])
            yield from node("BatchNormalization", x, ones, 0 * ones, *blobs[:2], epsilon=EPSILON)
        case "Scale":
            yield from node("Mul", x, blobs[0][None, :, None, None], part="/scaled")
            yield from node("Add", f"{name}/scaled", blobs[1][None, :, None, None])
        case "Pooling" if settings["pool"] == "MAX":
            yield from node("MaxPool", x, ceil_mode=1, **window)
        case "Pooling":
            yield from node("AveragePool", x, **window)
        case "InnerProduct":
            yield from node("Flatten", x, part="/flat")
            yield from node("Gemm", f"{name}/flat", *blobs, transB=1)
        case "L2Normalize":
            yield from node("Mul", x, x, part="/square")
            yield from node("ReduceSum", f"{name}/square", part="/sum", axes=[1])
            yield from node("Max", f"{name}/sum", np.full((1, 1), L2_FLOOR, np.float32), part="/floor")
            yield from node("Sqrt", f"{name}/floor", part="/length")
            yield from node("Div", x, f"{name}/length")
        case "Concat" | "Softmax":
            yield from node(layer.type, *layer.bottoms, axis=1)
        case _:
            yield from node({"ReLU": "Relu", "Eltwise": "Add"}[layer.type], *layer.bottoms)
