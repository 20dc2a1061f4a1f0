"""Weights that are centred inside the graph, as weight standardisation does."""

import numpy as np
import onnx
import onnx.parser

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 11]>
    centre (float[1,4,6,6] x) => (float[1,4,6,6] y) {
        mean = ReduceMean <axes = [1, 2, 3]> (kernel)
        centred = Sub (kernel, mean)
        y = Conv <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x, centred)
    }
""")
rng = np.random.default_rng(0)
for name, values in {"kernel": rng.standard_normal((4, 4, 3, 3))}.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
onnx.save(model, "model.onnx")
