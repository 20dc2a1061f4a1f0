"""The check that Polygraphy needs: does this Python's SDK agree with unoptimised onnxruntime on a model?"""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnxruntime

sdk, path = sys.argv[1:]
CPU = ["CPUExecutionProvider"]
plain = onnxruntime.SessionOptions()
plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
reference = onnxruntime.InferenceSession(path, plain, providers=CPU)
random = np.random.default_rng(0)
feeds = {}
for port in reference.get_inputs():
    values = random.standard_normal([size if isinstance(size, int) else 3 for size in port.shape])
    feeds[port.name] = values.astype(np.float16 if "16" in port.type else np.float32)
if sdk == "opencv":
    import cv2

    net = cv2.dnn.readNetFromONNX(path)
    for name, array in feeds.items():
        net.setInput(cv2.Mat(array, wrap_channels=False), name)
    outputs = net.forward([port.name for port in reference.get_outputs()])
else:
    outputs = onnxruntime.InferenceSession(path, providers=CPU).run(None, feeds)
for got, want in zip(outputs, reference.run(None, feeds), strict=True):
    if got.size == want.size and not np.allclose(got.ravel(), want.ravel(), 0.02, 0.02):
        sys.exit("outputs differ")
