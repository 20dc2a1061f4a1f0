"""Write a network as a frozen TensorFlow 1 GraphDef, with the channels last."""

from pathlib import Path

import numpy as np
from network import L2_FLOOR, Layer, Network
from protobuf_format import binary

_TYPES = {"float32": 1, "int32": 3}
# Attribute values, by their fields in AttrValue.
_FLOAT, _INT = binary(6, _TYPES["float32"]), binary(6, _TYPES["int32"])


def save(file: str, net: Network) -> None:
    _, channels, height, width = net.values[net.input].shape
    shape = binary(7, _shape([1, height, width, channels]))
    start = _node(net.input, "Placeholder", [], {"dtype": _FLOAT, "shape": shape})
    Path(file).write_bytes(start + b"".join(node for layer in net.layers for node in _nodes(layer)))


def _nodes(layer: Layer) -> list[bytes]:
    name, x, settings, blobs = layer.name, layer.bottoms[0], layer.settings, layer.blobs
    nodes = []

    def add(kind: str, *inputs: str | np.ndarray, part: str = "", **attributes: bytes) -> str:
        names = [each if isinstance(each, str) else f"{name}{part}/{n}" for n, each in enumerate(inputs)]
        nodes.extend(_constant(called, each) for called, each in zip(names, inputs) if called is not each)
        nodes.append(_node(name + part, kind, names, {"T": _FLOAT, **attributes}))
        return name + part

    def window() -> dict[str, bytes]:
        # Good for odd kernels with a stride of 1 or no padding, where the two conventions agree.
        padding = "SAME" if settings.get("pad") else "VALID"
        return {
            "strides": _square(settings["stride"]),
            "padding": binary(2, padding),
            "data_format": binary(2, "NHWC"),
        }

    match layer.type:
        case "Convolution":
            add(
                "BiasAdd",
                add("Conv2D", x, blobs[0].transpose(2, 3, 1, 0), part="/conv", **window()),
                blobs[1],
            )
        case "Pooling":
            kind = "MaxPool" if settings["pool"] == "MAX" else "AvgPool"
            add(kind, x, ksize=_square(settings["kernel_size"]), **window())
        case "Concat":
            add("ConcatV2", *layer.bottoms, np.array(3, np.int32), N=binary(3, len(layer.bottoms)), Tidx=_INT)
        case "InnerProduct":
            flat = add("Reshape", x, np.array([1, blobs[0].shape[1]], np.int32), part="/flat", Tshape=_INT)
            plain = {"transpose_a": binary(5, 0), "transpose_b": binary(5, 0)}
            add("BiasAdd", add("MatMul", flat, blobs[0].T, part="/product", **plain), blobs[1])
        case "L2Normalize":
            square = add("Square", x, part="/Square")
            total = add("Sum", square, np.array(1, np.int32), part="/Sum", keep_dims=binary(5, 1), Tidx=_INT)
            floor = add("Maximum", total, np.array(L2_FLOOR, np.float32), part="/Maximum")
            add("Mul", x, add("Rsqrt", floor, part="/Rsqrt"))
        case _:
            add({"ReLU": "Relu", "Eltwise": "Add"}[layer.type], *layer.bottoms)
    return nodes


def _node(name: str, kind: str, inputs: list[str], attributes: dict[str, bytes]) -> bytes:
    fields = [binary(1, name), binary(2, kind), *(binary(3, each) for each in inputs)]
    fields += [binary(5, binary(1, key) + binary(2, value)) for key, value in attributes.items()]
    return binary(1, b"".join(fields))


def _constant(name: str, array: np.ndarray) -> bytes:
    kind = _TYPES[array.dtype.name]
    tensor = binary(1, kind) + binary(2, _shape(list(array.shape))) + binary(4, array.tobytes())
    return _node(name, "Const", [], {"dtype": binary(6, kind), "value": binary(8, tensor)})


def _shape(sizes: list[int]) -> bytes:
    return b"".join(binary(2, binary(1, size)) for size in sizes)


def _square(size: int) -> bytes:
    return binary(1, b"".join(binary(3, each) for each in (1, size, size, 1)))
