"""x is both the input and one of the outputs."""

import onnx
import onnx.parser

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17]>
    through (float[4,16] x) => (float[4,16] x, float[4,16] y) {
        y = Relu (x)
    }
""")
onnx.save(model, "model.onnx")
