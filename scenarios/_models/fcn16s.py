"""FCN-16s for `caffe train`, with one image whose labels include PASCAL VOC's void label, 255.

Parameters: `size` in pixels; `thinner`, which divides every layer's width; and `ignore_label`.
"""

import json
import os
from pathlib import Path

import numpy as np
from caffe_format import entry
from images import save_image
from protobuf_format import text

PARAMS = {"size": 500, "thinner": 1, "ignore_label": False} | json.loads(os.environ["REPROGRID_PARAMS"])
CLASSES, VOID = 21, 255
VGG16 = [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]

layers = []


def add(name: str, kind: str, *bottoms: str, **settings: object) -> str:
    layers.append(entry(name, kind, bottoms, **settings))
    return name


def image(name: str, pixels: np.ndarray, **transform: object) -> None:
    save_image(f"{name}.pnm", pixels)
    Path(f"{name}.txt").write_text(f"{name}.pnm 0\n")
    add(name, "ImageData", source=f"{name}.txt", batch_size=1, is_color=pixels.ndim == 3)
    add(f"{name}_silence", "Silence", f"{name}_class")
    layers[-2] |= {"top": [name, f"{name}_class"], "transform_param": transform}
    del layers[-1]["top"]


def convolution(name: str, x: str, outputs: int, kernel: int, pad: int = 0) -> str:
    filler = {"type": "xavier"}
    return add(name, "Convolution", x, num_output=outputs, kernel_size=kernel, pad=pad, weight_filler=filler)


def hidden(name: str, x: str, outputs: int, kernel: int, pad: int = 0) -> str:
    layers.append(
        entry(f"{name}_relu", "ReLU", [convolution(name, x, outputs // PARAMS["thinner"], kernel, pad)], name)
    )
    return name


def upsample(name: str, x: str, factor: int) -> str:
    settings = {"num_output": CLASSES, "kernel_size": 2 * factor, "stride": factor, "bias_term": False}
    add(name, "Deconvolution", x)
    layers[-1]["convolution_param"] = settings | {"weight_filler": {"type": "bilinear"}}
    return name


random, size = np.random.default_rng(0), PARAMS["size"]
labels = random.integers(0, CLASSES, (size, size))
labels[size // 4 : size // 2] = VOID
image("data", random.integers(0, 256, (size, size, 3)), mean_value=128, scale=1 / 128)
image("label", labels)

x = "data"
for stage, (width, count) in enumerate(VGG16, 1):
    for number in range(1, count + 1):
        x = hidden(f"conv{stage}_{number}", x, width, 3, 100 if x == "data" else 1)
    x = add(f"pool{stage}", "Pooling", x, pool="MAX", kernel_size=2, stride=2)
x = hidden("fc7", hidden("fc6", x, 4096, 7), 4096, 1)
coarse = upsample("upscore2", convolution("score_fr", x, CLASSES, 1), 2)
fine = add("score_pool4c", "Crop", convolution("score_pool4", "pool4", CLASSES, 1), coarse, axis=2, offset=5)
x = upsample("upscore16", add("fuse_pool4", "Eltwise", coarse, fine), 16)
add("loss", "SoftmaxWithLoss", add("score", "Crop", x, "data", axis=2, offset=27), "label")
layers[-1]["loss_param"] = {"normalize": False} | ({"ignore_label": VOID} if PARAMS["ignore_label"] else {})

solver = {"train_net": "train.prototxt", "base_lr": 1e-12, "lr_policy": "fixed", "momentum": 0.99}
solver |= {"max_iter": 2, "display": 1, "random_seed": 1, "snapshot_after_train": False}
Path("train.prototxt").write_text(text({"layer": layers}))
Path("solver.prototxt").write_text(text(solver | {"solver_mode": "CPU"}))
