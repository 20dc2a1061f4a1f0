"""Squeeze and excite. The map must be large: at 40x40 the failure vanishes."""

import numpy as np
import onnx
import onnx.parser

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 13]>
    excite (float[1,3,60,80] x) => (float[1,32,60,80] y) {
        features = Conv <kernel_shape = [1, 1]> (x, lift, bias)
        squeezed = ReduceMean <axes = [2, 3]> (features)
        mixed = Conv <kernel_shape = [1, 1]> (squeezed, mix)
        gate = Sigmoid (mixed)
        y = Mul (features, gate)
    }
""")
rng = np.random.default_rng(0)
for name, values in {
    "lift": rng.standard_normal((32, 3, 1, 1)),
    "bias": rng.standard_normal(32),
    "mix": rng.standard_normal((32, 32, 1, 1)) * 0.3,
}.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
onnx.save(model, "model.onnx")
