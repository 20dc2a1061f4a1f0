"""A dense layer that keeps the dimensions of its input, of which there are `rank`."""

import os
from pathlib import Path

import numpy as np

from reprogrid.formats.litert.write import write_model

ones = (1,) * (int(os.environ["REPROGRID_PARAM_RANK"]) - 2)
rng = np.random.default_rng(0)
x, weights, bias = (rng.standard_normal(shape, np.float32) for shape in ((*ones, 2, 6), (4, 6), (4,)))
y = x @ weights.T + bias
write_model(
    Path("model.tflite"),
    {"x": x, "weights": weights, "bias": bias, "y": y},
    [("FULLY_CONNECTED", ["x", "weights", "bias"], "y")],
    ["x"],
    {"y": ("FullyConnectedOptions", {"KeepNumDims": True})},
)
np.savez("inputs.npz", x=x)
np.savez("expected.npz", y=y)
