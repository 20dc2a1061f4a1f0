"""One Gemm in float16. Its inner size is small, so that the slow kernel is still right."""

import numpy as np
import onnx
import onnx.parser

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17]>
    product (float16[1024,128] x) => (float16[1024,1024] y) { y = Gemm <transB = 1> (x, weights) }
""")
weights = np.random.default_rng(1).normal(0, 0.09, (1024, 128)).astype(np.float16)
model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
onnx.save(model, "model.onnx")
