"""Any model will do: the tool fails before it reads one."""

import onnx
import onnx.parser

model = onnx.parser.parse_model("""
    <ir_version: 7, opset_import: ["" : 13]>
    negate (float[2] x) => (float[2] y) { y = Neg (x) }
""")
onnx.save(model, "model.onnx")
