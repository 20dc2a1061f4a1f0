"""A network in Caffe's terms, with seeded weights. numpy evaluates each layer as it is added.

Those values set the batch statistics, and are the reference that no SDK had a part in.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

EPSILON = 1e-5
L2_FLOOR = 1e-10
INFERENCES = 3


@dataclass(frozen=True)
class Layer:
    name: str
    type: str
    bottoms: tuple[str, ...]
    settings: dict[str, Any] = field(default_factory=dict)
    blobs: tuple[np.ndarray, ...] = ()


class Network:
    """Each method adds layers, and returns the name of their result."""

    def __init__(self, input_name: str, size: int) -> None:
        self.random = np.random.default_rng(0)
        self.input = input_name
        self.layers: list[Layer] = []
        # Blocks of colour under the noise, so that the images still differ after pooling.
        colours = self.random.integers(0, 192, (INFERENCES, 3, 1, 1))
        pixels = colours + self.random.integers(0, 64, (INFERENCES, 3, size, size))
        self.values = {input_name: ((pixels - 127.5) * 0.007843).astype(np.float32)}

    def add(self, layer: Layer, value: np.ndarray | None = None) -> str:
        self.layers.append(layer)
        if value is not None:
            self.values[layer.name] = value.astype(np.float32)
        return layer.name

    def channels(self, x: str) -> int:
        return self.values[x].shape[1]

    def convolution(
        self, name: str, x: str, outputs: int, kernel: int, stride: int = 1, pad: int | None = None
    ) -> str:
        pad = kernel // 2 if pad is None else pad
        weights, bias = self._weights(outputs, self.channels(x), kernel, kernel)
        padded = np.pad(self.values[x], [(0, 0), (0, 0), (pad, pad), (pad, pad)])
        y = np.tensordot(_windows(padded, kernel, stride), weights, [(1, 4, 5), (1, 2, 3)]) + bias
        settings = {"num_output": outputs, "kernel_size": kernel, "stride": stride, "pad": pad}
        return self.add(Layer(name, "Convolution", (x,), settings, (weights, bias)), y.transpose(0, 3, 1, 2))

    def batch_norm(self, name: str, x: str, gain: float = 1) -> str:
        value = self.values[x]
        mean, variance = value.mean((0, 2, 3)), value.var((0, 2, 3))
        normal = (value - mean[:, None, None]) / np.sqrt(variance[:, None, None] + EPSILON)
        blobs = (mean, variance, np.ones(1, np.float32))
        x = self.add(Layer(f"{name}_bn", "BatchNorm", (x,), {"use_global_stats": True}, blobs), normal)
        scale = (gain * self.random.uniform(0.8, 1.2, len(mean))).astype(np.float32)
        shift = self.random.normal(0, 0.1, len(mean)).astype(np.float32)
        layer = Layer(f"{name}_scale", "Scale", (x,), {"bias_term": True}, (scale, shift))
        return self.add(layer, normal * scale[:, None, None] + shift[:, None, None])

    def relu(self, x: str) -> str:
        return self.add(Layer(f"{x}_relu", "ReLU", (x,)), np.maximum(self.values[x], 0))

    def max_pool(self, name: str, x: str) -> str:
        """3 by 3 with a stride of 2. Caffe rounds the size up, so the last window may overhang."""
        over = (self.values[x].shape[2] + 1) % 2
        padded = np.pad(self.values[x], [(0, 0), (0, 0), (0, over), (0, over)], constant_values=-np.inf)
        layer = Layer(name, "Pooling", (x,), {"pool": "MAX", "kernel_size": 3, "stride": 2})
        return self.add(layer, _windows(padded, 3, 2).max((4, 5)))

    def average(self, name: str, x: str) -> str:
        settings = {"pool": "AVE", "kernel_size": self.values[x].shape[2], "stride": 1}
        return self.add(Layer(name, "Pooling", (x,), settings), self.values[x].mean((2, 3), keepdims=True))

    def sum(self, name: str, a: str, b: str) -> str:
        return self.add(Layer(name, "Eltwise", (a, b)), self.values[a] + self.values[b])

    def concat(self, name: str, *parts: str) -> str:
        return self.add(Layer(name, "Concat", parts), np.concatenate([self.values[x] for x in parts], 1))

    def dense(self, name: str, x: str, outputs: int, spread: float = 1) -> str:
        """`spread` is the results' standard deviation, before the bias."""
        flat = self.values[x].reshape(INFERENCES, -1)
        weights, bias = self._weights(outputs, flat.shape[1])
        weights *= spread / (flat @ weights.T).std()
        layer = Layer(name, "InnerProduct", (x,), {"num_output": outputs}, (weights, bias))
        return self.add(layer, flat @ weights.T + bias)

    def softmax(self, name: str, x: str, axis: int = 1) -> str:
        powers = np.exp(self.values[x] - self.values[x].max(axis, keepdims=True))
        return self.add(
            Layer(name, "Softmax", (x,), {"axis": axis}), powers / powers.sum(axis, keepdims=True)
        )

    def l2_normalize(self, name: str, x: str) -> str:
        squares = np.maximum((self.values[x] ** 2).sum(1, keepdims=True), L2_FLOOR)
        return self.add(Layer(name, "L2Normalize", (x,)), self.values[x] / np.sqrt(squares))

    def _weights(self, *shape: int) -> tuple[np.ndarray, np.ndarray]:
        weights = self.random.standard_normal(shape, np.float32)
        weights *= np.sqrt(2 / weights[0].size)
        return weights, self.random.normal(0, 0.05, shape[0]).astype(np.float32)


def save_arrays(file: str, arrays: dict[str, np.ndarray]) -> None:
    """One inference per image: x@0, x@1 and so on."""
    np.savez(file, **{f"{name}@{n}": a[n : n + 1] for name, a in arrays.items() for n in range(INFERENCES)})


def _windows(value: np.ndarray, kernel: int, stride: int) -> np.ndarray:
    return sliding_window_view(value, (kernel, kernel), (2, 3))[:, :, ::stride, ::stride]
