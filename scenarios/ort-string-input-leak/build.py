"""The model only counts its strings; it is passing them in that leaks."""

import numpy as np
import onnx
import onnx.parser

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17]>
    count (string[n] texts) => (int64[1] y) {
        y = Shape (texts)
    }
""")
onnx.save(model, "model.onnx")
np.savez("inputs.npz", texts=np.full(100, "text" * 250))
np.savez("expected.npz", y=np.int64([100]))
