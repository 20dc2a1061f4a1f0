"""A chain of 3x3 convolutions. They share one kernel, but each keeps its own transformed copy."""

import numpy as np
import onnx
import onnx.parser

DEPTH = 40
chain = " ".join(
    f"t{n + 1} = Conv <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (t{n}, kernel)" for n in range(DEPTH)
)
model = onnx.parser.parse_model(f"""
    <ir_version: 8, opset_import: ["" : 13]>
    deep (float[1,128,14,14] t0) => (float[1,128,14,14] t{DEPTH}) {{ {chain} }}
""")
rng = np.random.default_rng(0)
for name, values in {"kernel": rng.standard_normal((128, 128, 3, 3)) * 0.028}.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
onnx.save(model, "model.onnx")
