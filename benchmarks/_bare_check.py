"""The least that checks one OpenCV cell: _bare_check.py FOLDER. Exits with 1 on a wrong result."""

import sys

import cv2
import numpy as np

folder = sys.argv[1]
cv2.setNumThreads(2)
inputs, expected = np.load(f"{folder}/inputs.npz"), np.load(f"{folder}/expected.npz")
net = cv2.dnn.readNetFromONNX(f"{folder}/model.onnx")
for name, array in inputs.items():
    net.setInput(cv2.Mat(array, wrap_channels=False), name)
for name, want in expected.items():
    got = net.forward(name)
    if got.shape != want.shape or not np.allclose(got, want, 1e-3, 1e-3):
        sys.exit(1)
