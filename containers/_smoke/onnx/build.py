"""A convolution and a ReLU in an old IR version and opset, which every release can load."""

import numpy as np
import onnx
import onnx.parser

model = onnx.parser.parse_model("""
    <ir_version: 4, opset_import: ["" : 9]>
    smoke (float[1,1,2,2] x) => (float[1,1,2,2] y)
    <float[1,1,1,1] scale = {2}, float[1] bias = {1}>
    {
        scaled = Conv <kernel_shape = [1, 1]> (x, scale, bias)
        y = Relu (scaled)
    }
""")
onnx.save(model, "model.onnx")
np.savez("inputs.npz", x=np.array([[[[-3, 0], [1, 2]]]], np.float32))
np.savez("expected.npz", y=np.array([[[[0, 1], [3, 5]]]], np.float32))
