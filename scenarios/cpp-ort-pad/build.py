"""The padded zeros belong in the average, and fusing Pad into the pool leaves them out."""

import onnx
import onnx.parser

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17]>
    pool (float[1,3,8,8] x) => (float[1,3,8,8] y)
    <int64[8] border = {0, 0, 1, 1, 0, 0, 1, 1}>
    {
        padded = Pad <mode = "constant"> (x, border)
        y = AveragePool <kernel_shape = [3, 3], pads = [0, 0, 0, 0]> (padded)
    }
""")
onnx.save(model, "model.onnx")
