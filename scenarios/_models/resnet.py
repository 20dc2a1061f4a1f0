"""ResNet-18, -34 or -50, by the parameter `depth`: 224 by 224 in, 1000 classes out.

Writes deploy.prototxt with weights.caffemodel, the same network as model.onnx, and reference.npz.
"""

import json
import os

import caffe_format
import onnx_format
from network import Network, save_arrays

DEPTH = json.loads(os.environ["REPROGRID_PARAMS"])["depth"]
BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}[DEPTH]

net = Network("data", 224)


def normalised(name: str, x: str, outputs: int, kernel: int, stride: int = 1, gain: float = 1) -> str:
    return net.batch_norm(name, net.convolution(name, x, outputs, kernel, stride), gain)


def block(name: str, x: str, width: int, stride: int) -> str:
    outputs, last_kernel = (4 * width, 1) if DEPTH == 50 else (width, 3)
    y = net.relu(normalised(f"{name}_branch2a", x, width, last_kernel, stride))
    if DEPTH == 50:
        y = net.relu(normalised(f"{name}_branch2b", y, width, 3))
    # A weak branch keeps a deep random network from amplifying rounding errors.
    y = normalised(f"{name}_branch2c", y, outputs, last_kernel, gain=0.3)
    if stride > 1 or net.channels(x) != outputs:
        x = normalised(f"{name}_branch1", x, outputs, 1, stride)
    return net.relu(net.sum(name, x, y))


x = net.max_pool("pool1", net.relu(normalised("conv1", "data", 64, 7, 2)))
for stage, count in enumerate(BLOCKS):
    for number in range(count):
        x = block(f"res{stage + 2}{'abcdef'[number]}", x, 64 << stage, 2 if stage and not number else 1)
# With less spread every probability would be near 0.001, which is within the tolerance of 0.
net.softmax("prob", net.dense("fc1000", net.average("pool5", x), 1000, spread=3))

caffe_format.save_prototxt("deploy.prototxt", net)
caffe_format.save_weights("weights.caffemodel", net.layers)
onnx_format.save("model.onnx", net)
save_arrays("inputs.npz", {"data": net.values["data"]})
save_arrays("reference.npz", {"prob": net.values["prob"]})
