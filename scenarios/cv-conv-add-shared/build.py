"""`left` feeds both the Add and a later convolution."""

import numpy as np
import onnx
import onnx.parser

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 13]>
    shared (float[1,4,8,8] x) => (float[1,4,8,8] y) {
        left = Conv <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x, first)
        right = Conv <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x, second)
        sum = Add (left, right)
        again = Conv <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (left, third)
        y = Mul (sum, again)
    }
""")
rng = np.random.default_rng(0)
for name, values in {
    name: rng.standard_normal((4, 4, 3, 3)) / 5 for name in ("first", "second", "third")
}.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
onnx.save(model, "model.onnx")
