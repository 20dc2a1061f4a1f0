"""A 26-way if/elif chain: add `k` to x if the chain has a branch for it, else negate x."""

import numpy as np
import onnx
import onnx.parser

DEPTH = 26
body = f"y{DEPTH} = Neg (x)"
for n in reversed(range(DEPTH)):
    body = f"""
        case{n} = Constant <value_int = {n}> ()
        hit{n} = Equal (k, case{n})
        y{n} = If (hit{n}) <
            then_branch = then{n} () => (float[4] sum{n}) {{
                term{n} = Constant <value_float = {n}.0> ()
                sum{n} = Add (x, term{n})
            }},
            else_branch = else{n} () => (float[4] y{n + 1}) {{ {body} }}
        >
    """
model = onnx.parser.parse_model(f"""
    <ir_version: 8, opset_import: ["" : 17]>
    chain (float[4] x, int64 k) => (float[4] y0) {{ {body} }}
""")
onnx.save(model, "model.onnx")
x = np.arange(4, dtype=np.float32)
np.savez("inputs.npz", x=x, k=np.int64(3))
np.savez("expected.npz", y0=x + 3)
