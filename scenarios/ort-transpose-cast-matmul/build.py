"""The permutation matters: with [0, 2, 1] there is no crash."""

import numpy as np
import onnx
import onnx.parser

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17]>
    project (float16[steps,1,8] x) => (float[1,steps,4] y) {
        batch_first = Transpose <perm = [1, 0, 2]> (x)
        widened = Cast <to = 1> (batch_first)
        y = MatMul (widened, projection)
    }
""")
rng = np.random.default_rng(0)
for name, values in {"projection": rng.standard_normal((8, 4))}.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
onnx.save(model, "model.onnx")
