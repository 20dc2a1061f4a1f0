"""A Facenet-shaped network: 160 by 160 in, Inception-ResNet blocks, and 128 values of unit length out.

facenet.pb is a frozen TensorFlow graph, and takes inputs-nhwc.npz. model.onnx is the same network
for SDKs that cannot read that, and takes inputs.npz. reference.npz fits both.
"""

import onnx_format
import tensorflow_format
from network import Network, save_arrays

net = Network("input", 160)


def convolution(name: str, x: str, outputs: int, kernel: int, stride: int = 1, pad: int | None = None) -> str:
    return net.relu(net.convolution(name, x, outputs, kernel, stride, pad))


def block(name: str, x: str, width: int) -> str:
    narrow = convolution(f"{name}_branch0", x, width, 1)
    wide = convolution(f"{name}_branch1b", convolution(f"{name}_branch1a", x, width, 1), width, 3)
    mixed = net.convolution(f"{name}_up", net.concat(f"{name}_mixed", narrow, wide), net.channels(x), 1)
    return net.relu(net.sum(name, x, mixed))


x = convolution("stem2", convolution("stem1", "input", 32, 3, 2, 0), 64, 3, 1, 0)
x = convolution("stem4", convolution("stem3", net.max_pool("pool", x), 96, 3, 1, 0), 256, 3, 2, 0)
x = block("block35", x, 32)
x = net.concat(
    "reduction_a", convolution("reduction_a_conv", x, 256, 3, 2, 0), net.max_pool("reduction_a_pool", x)
)
x = block("block8", convolution("reduction_b", block("block17", x, 128), 512, 3, 2, 0), 192)
net.l2_normalize("output", net.dense("bottleneck", net.average("average", x), 128))

tensorflow_format.save("facenet.pb", net)
onnx_format.save("model.onnx", net)
save_arrays("inputs.npz", {"input": net.values["input"]})
save_arrays("inputs-nhwc.npz", {"input": net.values["input"].transpose(0, 2, 3, 1)})
save_arrays("reference.npz", {"output": net.values["output"]})
