"""A dense layer and a ReLU."""

from pathlib import Path

import numpy as np

from reprogrid.formats.litert.write import write_model

x, weights, bias = np.float32([[1, 2]]), np.float32([[1, 3], [-2, -4]]), np.float32([1, 1])
y = np.float32([[8, 0]])
tensors = {"x": x, "weights": weights, "bias": bias, "dense": y, "y": y}
nodes = [("FULLY_CONNECTED", ["x", "weights", "bias"], "dense"), ("RELU", ["dense"], "y")]
write_model(Path("model.tflite"), tensors, nodes, ["x"])
np.savez("inputs.npz", x=x)
np.savez("expected.npz", y=y)
