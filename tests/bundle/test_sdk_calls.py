"""Each SDK's own calls in minimal.py compute what its probe does. A wrong `expected` stands in for a bug."""

import shutil
import subprocess

import numpy as np
import onnx
import pytest

from bundles import only_cell, reported
from helpers import CV_BAD, OV_BAD, ROOT

pytestmark = pytest.mark.slow

RIGHT, WRONG = 7, 123.25
CAFFE = """input: "x" input_shape {dim: 1 dim: 2}
layer {name: "y" type: "Power" bottom: "x" top: "y" power_param {scale: -7 shift: 14}}"""
TORCH = """
import torch
class Net(torch.nn.Module):
    def forward(self, x):
        return 14 - 7 * x
torch.jit.script(Net()).save("model.pt")
torch.export.save(torch.export.export(Net(), (torch.ones(1, 2),)), "model.pt2")
"""
ONNX = """<ir_version: 7, opset_import: ["" : 13]>
g (float[1,2] x) => (float[1,2] y) <float[1,2] a = {14.0, 14.0}, float[1,2] b = {-7.0, -7.0}> {
    t = Mul(x, b)
    y = Add(t, a)
}"""


@pytest.mark.parametrize(
    ("sdk", "release", "model", "output", "alone"),
    [
        ("opencv", CV_BAD, "model.onnx", "y", True),
        ("opencv", CV_BAD, "model.prototxt", "y", False),
        ("openvino", OV_BAD, "model.onnx", "y", True),
        ("openvino", "2022.3.0", "model.onnx", "y", True),
        ("litert", "2.1.6", "model.tflite", "y", False),
        ("torch", "2.5.1", "model.pt", "output", False),
        ("torch", "2.5.1", "model.pt2", "output", False),
        ("tensorflow", "1.13.1", "model.pb", "output", False),
        ("caffe", "1.0", "model.prototxt", "y", True),
    ],
)
def test_the_calls_give_the_probes_outputs(workspace, monkeypatch, sdk, release, model, output, alone):
    keys = f"model: {model}\ninputs: inputs.npz\nexpected: expected.npz\nfailure: {{kind: wrong-result}}"
    row = f"{{sdk: {sdk}, releases: '{release}'}}"
    folder = workspace.write("scenarios/case/scenario.yaml", f"{keys}\nmatrix: [{row}]").parent
    monkeypatch.chdir(folder)
    for name in (model, "inputs.npz", "expected.npz"):
        (folder / name).touch()
    cell, host = only_cell(workspace)
    environment = host.setup(cell).environment
    builders = {"model.pb": "_smoke/graphdef/build.py", "model.tflite": "litert/smoke.py"}
    if model in builders:
        exec((ROOT / "containers" / builders[model]).read_text(), {})
    elif sdk == "torch":
        subprocess.run([environment.python, workspace.write("build.py", TORCH)], check=True)
    elif model.endswith(".onnx"):
        onnx.save(onnx.parser.parse_model(ONNX), model)
    else:
        (folder / model).write_text(CAFFE)
    right = RIGHT + (sdk == "litert")
    np.savez("inputs.npz", x=np.float32([[1, 2]]))
    np.savez("expected.npz", **{output: np.float32([[WRONG, 0]])})

    code, readme = reported(workspace, release)
    assert "Not verified" not in readme and "drive_sdk" not in code and ".npz" not in code
    assert f"| {WRONG} | {right}.0 |" in readme and ("needs no data file" in readme) == alone
    (place := workspace.root / "reader").mkdir()
    if not alone:
        shutil.copy(model, place)
    (place / "minimal.py").write_text(code.replace(str(WRONG), str(right)))
    subprocess.run([environment.python, "minimal.py"], cwd=place, env=environment.env, check=True)
