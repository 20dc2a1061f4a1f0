"""Two RMS norms in a row, with one exponent and one epsilon between them."""

import numpy as np
import onnx
import onnx.parser

norms = "".join(
    f"""
    square{n} = Pow (x{n}, two)
    mean{n} = ReduceMean <axes = [-1]> (square{n})
    safe{n} = Add (mean{n}, epsilon)
    root{n} = Sqrt (safe{n})
    unit{n} = Div (x{n}, root{n})
    x{n + 1} = Mul (unit{n}, gain{n})
    """
    for n in range(2)
)
model = onnx.parser.parse_model(f"""
    <ir_version: 8, opset_import: ["" : 17]>
    norms (float16[2,4,8] x0) => (float16[2,4,8] x2) {{ {norms} }}
""")
rng = np.random.default_rng(0)
for name, values in {
    "two": np.array(2),
    "epsilon": np.array(1e-3),
    "gain0": rng.standard_normal(8),
    "gain1": rng.standard_normal(8),
}.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float16), name))
onnx.save(model, "model.onnx")
