"""The step of an integer linspace with a single point."""

import numpy as np
import onnx
import onnx.parser

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17]>
    linspace (int32[1] first, int32[1] last, int32[1] points) => (int32[1] step)
    <int32[1] one = {1}>
    {
        length = Sub (last, first)
        intervals = Sub (points, one)
        step = Div (length, intervals)
    }
""")
onnx.save(model, "model.onnx")
np.savez("inputs.npz", first=np.int32([2]), last=np.int32([50]), points=np.int32([1]))
