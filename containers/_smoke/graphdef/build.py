"""A matrix product and a ReLU as a frozen TensorFlow graph, written without TensorFlow."""

from pathlib import Path

import numpy as np


def field(number: int, data: bytes) -> bytes:
    assert len(data) < 128  # so that the length is one byte
    return bytes([number << 3 | 2, len(data)]) + data


def node(name: str, kind: str, *inputs: str, **attributes: bytes) -> bytes:
    parts = [field(1, name.encode()), field(2, kind.encode()), *(field(3, each.encode()) for each in inputs)]
    parts += [field(5, field(1, key.encode()) + field(2, value)) for key, value in attributes.items()]
    return field(1, b"".join(parts))


def shape(*sizes: int) -> bytes:
    return b"".join(field(2, bytes([1 << 3, size])) for size in sizes)


FLOAT, FALSE = bytes([6 << 3, 1]), bytes([5 << 3, 0])
weights = np.array([[1, -2], [3, -4]], "<f4")
tensor = bytes([1 << 3, 1]) + field(2, shape(2, 2)) + field(4, weights.tobytes())
Path("model.pb").write_bytes(
    node("x", "Placeholder", dtype=FLOAT, shape=field(7, shape(1, 2)))
    + node("weights", "Const", dtype=FLOAT, value=field(8, tensor))
    + node("product", "MatMul", "x", "weights", T=FLOAT, transpose_a=FALSE, transpose_b=FALSE)
    + node("output", "Relu", "product", T=FLOAT)
)
np.savez("inputs.npz", x=np.array([[1, 2]], np.float32))
np.savez("expected.npz", output=np.array([[7, 0]], np.float32))
