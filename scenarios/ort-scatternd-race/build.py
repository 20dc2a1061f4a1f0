"""Many rows of ones added into four slots. The right answer is a count."""

import numpy as np
import onnx
import onnx.parser

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17]>
    tally (float[4,16] start, int64[20000,1] slots, float[20000,16] ones) => (float[4,16] y) {
        y = ScatterND <reduction = "add"> (start, slots, ones)
    }
""")
rng = np.random.default_rng(0)
onnx.save(model, "model.onnx")
slots = rng.integers(4, size=(20000, 1))
np.savez(
    "inputs.npz", start=np.zeros((4, 16), np.float32), slots=slots, ones=np.ones((20000, 16), np.float32)
)
np.savez("expected.npz", y=np.outer(np.bincount(slots.ravel()), np.ones(16)).astype(np.float32))
