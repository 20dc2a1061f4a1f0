"""Each type at a model's edges, on a real onnxruntime."""

import numpy as np
import onnx
import pytest
import yaml

from helpers import ORT_FIXED

X = np.float32([[1, 2]])
ZIP = 'y = ai.onnx.ml.ZipMap <classlabels_strings = ["a", "b"]> (x)'
# A model, and outputs that are right.
CASES = {
    "bfloat16": ("(float[1,2] x) => (bfloat16[1,2] y) { y = Cast <to = 16> (x) }", {"y": X}),
    "float8": ("(float8e4m3fn[1,2] x) => (float[1,2] y) { y = Cast <to = 1> (x) }", {"y": X}),
    "strings": ("(float[1,2] x) => (string[1,2] y) { y = Cast <to = 8> (x) }", {"y": np.array([["1", "2"]])}),
    "sequence": (
        "(float[1,2] x) => (seq(float[1,2]) y) { y = SequenceConstruct (x, x) }",
        {"y[0]": X, "y[1]": X},
    ),
    "maps": (
        f"(float[1,2] x) => (seq(map(string, float)) y) {{ {ZIP} }}",
        {"y[0][a]": X[0, 0], "y[0][b]": X[0, 1]},
    ),
    "optional": ("(float[1,2] x) => (optional(float[1,2]) y) { y = Optional (x) }", {"y": X}),
    "absent": (
        "(optional(float[1,2]) x) => (float[1,2] y, optional(float[1]) z)"
        "{ y = OptionalGetElement (x)  z = Optional <type = float[1]> () }",
        {"y": X},
    ),
    "sequence-in": (
        "(seq(float[1,2]) x) => (seq(float[1,2]) y) { y = SequenceErase (x) }",
        {"y[0]": X},
    ),
    "map-in": (
        "(map(string, float) x) => (float[1,2] y)"
        '{ y = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "b"]> (x) }',
        {"y": X},
    ),
    "int4": (
        "(int4[1,2] x) => (uint4[1,2] y) <float one = {1}>"
        "{ real = DequantizeLinear (x, one)  y = QuantizeLinear <output_dtype = 21> (real, one) }",
        {"y": np.uint8(X)},
    ),
}
INPUTS = {
    "sequence-in": {"x[0]": X, "x[1]": -X},
    "map-in": {"x[a]": X[0, 0], "x[b]": X[0, 1]},
    "int4": {"x": np.int8(X)},
}


@pytest.mark.slow
def test_every_type_is_compared(workspace):
    rows, wanted = [], []
    folder = workspace.write("scenarios/types/scenario.yaml", "").parent
    for name, (text, right) in CASES.items():
        header = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 1]> g '
        onnx.save(onnx.parser.parse_model(header + text), folder / f"{name}.onnx")
        row = {"sdk": "onnxruntime", "releases": ORT_FIXED, "model": f"{name}.onnx", "inputs": f"{name}.npz"}
        np.savez(folder / f"{name}.npz", **INPUTS.get(name, {"x": X}))
        for verdict, outputs in (("pass", right), ("reproduced", {k: a + a for k, a in right.items()})):
            np.savez(folder / f"{name}-{verdict}.npz", **outputs)
            rows, wanted = [*rows, row | {"expected": f"{name}-{verdict}.npz"}], [*wanted, (name, verdict)]
    (folder / "scenario.yaml").write_text(
        yaml.safe_dump({"failure": {"kind": "wrong-result"}, "matrix": rows})
    )
    cells = sorted(workspace.run().cells, key=lambda cell: int(cell["row"]))
    assert [(name, cell["verdict"]) for (name, _), cell in zip(wanted, cells, strict=True)] == wanted, [
        cell["summary"] for cell in cells
    ]
