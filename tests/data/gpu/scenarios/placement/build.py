import os

import onnx
import onnx.parser

graph = "g (float[8, 4, 4] x) => (float[8] y) { d = Det(x) y = %s(d) }" % os.environ["REPROGRID_PARAM_LAST"]
onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]> ' + graph), "model.onnx")
