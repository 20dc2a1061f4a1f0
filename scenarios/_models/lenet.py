"""LeNet for `caffe train`, with MNIST-sized images in which the class is the place of a bright bar."""

from pathlib import Path

import numpy as np
from caffe_format import entry
from images import save_image
from protobuf_format import text

CLASSES, IMAGES = 10, 200

random = np.random.default_rng(0)
for number in range(IMAGES):
    pixels, top = random.integers(0, 64, (28, 28)), 4 + 2 * (number % CLASSES)
    pixels[top : top + 2, 4:-4] = 255
    save_image(f"{number}.pgm", pixels)
Path("images.txt").write_text("".join(f"{number}.pgm {number % CLASSES}\n" for number in range(IMAGES)))

seeded = {"weight_filler": {"type": "xavier"}}
pooling = {"pool": "MAX", "kernel_size": 2, "stride": 2}
data = entry("mnist", "Data", [], source="lmdb", backend="LMDB", batch_size=50)
layers = [
    data | {"top": ["data", "label"], "transform_param": {"scale": 1 / 256}},
    entry("conv1", "Convolution", ["data"], num_output=20, kernel_size=5, **seeded),
    entry("pool1", "Pooling", ["conv1"], **pooling),
    entry("conv2", "Convolution", ["pool1"], num_output=50, kernel_size=5, **seeded),
    entry("pool2", "Pooling", ["conv2"], **pooling),
    entry("ip1", "InnerProduct", ["pool2"], num_output=500, **seeded),
    entry("relu1", "ReLU", ["ip1"], "ip1"),
    entry("ip2", "InnerProduct", ["ip1"], num_output=CLASSES, **seeded),
    entry("accuracy", "Accuracy", ["ip2", "label"]) | {"include": {"phase": "TEST"}},
    entry("loss", "SoftmaxWithLoss", ["ip2", "label"]),
]
solver = {"net": "lenet.prototxt", "base_lr": 0.01, "lr_policy": "fixed", "momentum": 0.9, "max_iter": 50}
solver |= {"test_iter": 4, "test_interval": 50, "random_seed": 1, "snapshot_after_train": False}
Path("lenet.prototxt").write_text(text({"layer": layers}))
Path("solver.prototxt").write_text(text(solver | {"solver_mode": "CPU"}))
