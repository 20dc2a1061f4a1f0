"""Keep the result of one run, make another with a new array, and look at the first again."""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
values = np.arange(64, dtype=np.float32).reshape(4, 16)

batch = values.copy()
kept = session.run(["x", "y"], {"x": batch})[0]
if not np.array_equal(kept, values):
    sys.exit("the first result was wrong from the start")

# numpy hands the freed buffer to the next array of that size, as it would for a data loader.
del batch
session.run(None, {"x": np.full((4, 16), -1, np.float32)})
if not np.array_equal(kept, values):
    sys.exit("the first result changed during the second run")
