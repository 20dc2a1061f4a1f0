"""A block of a style-transfer network."""

import numpy as np
import onnx
import onnx.parser

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 13]>
    block (float[1,3,16,16] x) => (float[1,8,16,16] y) {
        wide = Conv <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x, widen)
        normalised = InstanceNormalization (wide, gain, shift)
        positive = Relu (normalised)
        y = Conv <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (positive, narrow)
    }
""")
rng = np.random.default_rng(0)
for name, values in {
    "widen": rng.standard_normal((16, 3, 3, 3)),
    "gain": rng.standard_normal(16),
    "shift": rng.standard_normal(16),
    "narrow": rng.standard_normal((8, 16, 3, 3)) / 10,
}.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
onnx.save(model, "model.onnx")
