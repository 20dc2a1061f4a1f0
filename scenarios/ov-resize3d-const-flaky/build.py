"""The defect of ov-resize3d-const-segv with four tables, where its symptom is unstable."""

import numpy as np
import onnx
import onnx.parser

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 13]>
    position (float[4,8,16] x) => (float[4,8,16] y)
    <int64[3] size = {4, 8, 16}>
    {
        resized = Resize <mode = "linear"> (table, "", "", size)
        y = Add (x, resized)
    }
""")
rng = np.random.default_rng(0)
for name, values in {"table": rng.standard_normal((4, 8, 16))}.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
onnx.save(model, "model.onnx")
