"""The least that checks one OpenCV cell: _bare_check.py FOLDER. Exits with 3 on a wrong result."""

import sys

import cv2
import numpy as np

folder = sys.argv[1]
cv2.setNumThreads(2)
inputs, expected = np.load(f"{folder}/inputs.npz"), np.load(f"{folder}/expected.npz")
net = cv2.dnn.readNetFromONNX(f"{folder}/model.onnx")
# Each of these models has one input and one output. Their arrays are called x@0, x@1 and so on.
for (name, array), (output, want) in zip(inputs.items(), expected.items(), strict=True):
    net.setInput(
        cv2.Mat(array, wrap_channels=False) if hasattr(cv2, "Mat") else array, name.partition("@")[0]
    )
    got = net.forward(output.partition("@")[0])
    if got.shape != want.shape or not np.allclose(got, want, 1e-3, 1e-3 * np.abs(want).max()):
        sys.exit(3)
