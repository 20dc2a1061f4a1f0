"""Two 3x3 convolutions with 256 channels, on a map of only 5x5."""

import numpy as np
import onnx
import onnx.parser

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 13]>
    small_map (float[5,256,5,5] x) => (float[5,256,5,5] y)
    {
        between = Conv <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x, first)
        y = Conv <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (between, second)
    }
""")
kernels = np.random.default_rng(1).normal(0, 0.02, (2, 256, 256, 3, 3)).astype(np.float32)
model.graph.initializer.extend(map(onnx.numpy_helper.from_array, kernels, ["first", "second"]))
onnx.save(model, "model.onnx")
