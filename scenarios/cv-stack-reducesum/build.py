"""What torch.stack([x, relu(x)]).sum(0) exports to."""

import onnx
import onnx.parser

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 11]>
    stack (float[1,3,4,4] x) => (float[1,3,4,4] y) {
        positive = Relu (x)
        top = Unsqueeze <axes = [0]> (x)
        bottom = Unsqueeze <axes = [0]> (positive)
        both = Concat <axis = 0> (top, bottom)
        y = ReduceSum <axes = [0], keepdims = 0> (both)
    }
""")
onnx.save(model, "model.onnx")
