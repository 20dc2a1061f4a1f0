"""An option or an input that an SDK would ignore, or fail on, is our error: never a pass or its failure."""

from types import SimpleNamespace

import numpy as np
import onnx
import onnx.parser
import pytest
import yaml

from helpers import CV_BAD, ORT_BAD, OV_BAD, ROOT
from reprogrid.probes.sdks import _checks, cuda, ncsdk, openvino_2018

# ORT_BAD folds the Pad into the pool, and the border's zeros drop out of the mean.
MODEL = """<ir_version: 8, opset_import: ["" : 17]>
    g (float[1,1,1,1] x) => (float[1,1,2,2] y) <int64[8] border = {0, 0, 1, 1, 0, 0, 1, 1}> {
        padded = Pad (x, border)
        y = AveragePool <kernel_shape = [2, 2], pads = [0, 0, 0, 0]> (padded)
    }"""


class GaveUp(Exception):
    pass


def context(**options):
    def broken(reason):
        raise GaveUp(reason)

    return SimpleNamespace(options=options, broken=broken)


@pytest.mark.slow
def test_onnxruntime_takes_the_names_that_it_knows_and_no_others(workspace):
    table = [
        ({"disabled_optimizers": ["Pad_Fusion"]}, "pass"),
        ({"disabled_optimizers": "Pad_Fusion"}, "pass"),
        ({"disabled_optimizers": ["Level1_RuleBasedTransformer"]}, "pass"),
        ({"disabled_optimizers": ["GeluFusion", "ConstantFolding"]}, "reproduced"),
        ({"disabled_optimizers": ["PadFusion"]}, "error"),
        ({"disabled_optimizers": ["Pad"]}, "error"),
        ({"disabled_optimizers": {"Pad_Fusion": True}}, "error"),
        ({"config": {"optimization.disable_specified_optimizers": "Pad_Fusion"}}, "pass"),
        ({"config": {"optimization.disable_specified_optimizers": "Pad_Fusion;PadFusion"}}, "error"),
        ({"config": {"session.intra_op.allow_spinning": False}}, "reproduced"),
        ({"config": {"session.strict_shape_type_inference": 1}}, "reproduced"),
        ({"config": {"session.disable_prepaking": 1}}, "error"),
    ]
    rows = [{"sdk": "onnxruntime", "releases": ORT_BAD, "options": options} for options, _ in table]
    keys = {"model": "m.onnx", "inputs": "x.npz", "expected": "y.npz", "failure": {"kind": "wrong-result"}}
    folder = workspace.write("scenarios/case/scenario.yaml", yaml.safe_dump(keys | {"matrix": rows})).parent
    onnx.save(onnx.parser.parse_model(MODEL), folder / "m.onnx")
    np.savez(folder / "x.npz", x=np.full((1, 1, 1, 1), 4, "f"))
    np.savez(folder / "y.npz", y=np.ones((1, 1, 2, 2), "f"))
    cells = sorted(workspace.run().cells, key=lambda cell: cell["row"])
    assert [cell["verdict"] for cell in cells] == [verdict for _, verdict in table]
    assert "no optimiser 'PadFusion'" in cells[4]["summary"]


def test_openvino_does_not_run_without_an_input_or_in_another_precision(workspace):
    model = ROOT / "containers/openvino-myriad/smoke.xml"
    rows = [{"inputs": "wrong.npz"}, {"inputs": "wrong.npz", "options": {"INFERENCE_PRECISION_HINT": "bf16"}}]
    keys = {"model": "m.xml", "failure": {"kind": "crash"}, "env": {"ONEDNN_MAX_CPU_ISA": "AVX2"}}
    keys["matrix"] = [row | {"sdk": "openvino", "releases": OV_BAD} for row in rows]
    folder = workspace.write("scenarios/case/scenario.yaml", yaml.safe_dump(keys)).parent
    workspace.write("scenarios/case/m.xml", model.read_text())
    np.savez(folder / "wrong.npz", misspelt=np.ones(1, "f"))
    misspelt, precision = sorted(workspace.run().cells, key=lambda cell: cell["row"])
    assert misspelt["verdict"] == "error" and "no input 'misspelt'" in misspelt["summary"]
    assert precision["verdict"] == "blocked" and "ignores INFERENCE_PRECISION_HINT" in precision["summary"]


@pytest.mark.slow
def test_opencv_gives_a_caffe_models_output_the_expected_name_and_type(workspace):
    text = (
        'input: "data" input_shape {dim: 1 dim: 4} layer {name: "relu" type: "ReLU" bottom: "data" top: "y"}'
    )
    folder = workspace.write("scenarios/case/net.prototxt", text).parent
    for name in ("data", "y", "relu"):
        np.savez(folder / f"{name}.npz", **{name: np.ones((1, 4), "f" if name == "data" else "f2")})
    files = [("data", "y"), ("data", "relu"), ("y", "y")]
    rows = [
        {"sdk": "opencv", "releases": CV_BAD, "inputs": f"{x}.npz", "expected": f"{y}.npz"} for x, y in files
    ]
    keys = {"model": "net.prototxt", "failure": {"kind": "wrong-result"}, "matrix": rows}
    workspace.write("scenarios/case/scenario.yaml", yaml.safe_dump(keys))
    assert workspace.run().verdicts("row") == {1: "pass", 2: "pass", 3: "error"}


@pytest.mark.unit
@pytest.mark.parametrize(
    ("probe", "options"),
    [
        (ncsdk, {"shave": 4}),
        (ncsdk, {"shaves": 13}),
        (ncsdk, {"shaves": True}),
        (ncsdk, {"size": "300x300"}),
        (ncsdk, {"output_node": None}),
        (cuda, {"flags": {"O": 3}}),
        (cuda, {"architecture": 75}),
        (openvino_2018, {"output": ["a", "b"]}),
    ],
)
def test_a_compiler_is_not_started_with_a_bad_option(probe, options):
    with pytest.raises(GaveUp, match=f"option {next(iter(options))}"):
        probe.compile_model(context(**options))


@pytest.mark.unit
def test_an_input_that_is_left_out_is_named():
    with pytest.raises(GaveUp, match="'mask' is missing"):
        _checks.inputs(context(), ["data"], ["data", "mask", "inner"], ["data", "mask"])
