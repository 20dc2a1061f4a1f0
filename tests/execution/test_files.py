import hashlib

import numpy as np
import onnx
import onnx.parser
import pytest

from helpers import CV_GOOD, ORT_BAD, ORT_GOOD, OV_BAD

HEAD = '<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]> g (float[n,2] x) => (float[n,2] y)'
X = np.ones((3, 2), np.float32)


def scenario(workspace, body="{y = Relu(x)}", keys="", kind="wrong-result", release=ORT_GOOD):
    text = f"model: model.onnx\n{keys}\nfailure: {{kind: {kind}}}\n"
    text += f"matrix: [{{sdk: onnxruntime, releases: {release}}}]"
    folder = workspace.write("scenarios/case/scenario.yaml", text).parent
    onnx.save(onnx.parser.parse_model(HEAD + body), folder / "model.onnx")
    return folder


@pytest.mark.parametrize(
    ("inputs", "expected", "message"),
    [
        ({"xx": X}, None, "the model has no input 'xx'. Did you mean 'x'?"),
        ({}, None, "the model's input 'x' is missing"),
        ({"x": X.astype(float)}, None, "'x' is float64, but the model takes float32"),
        ({"x": X.T}, None, "has shape [2, 3], but the model takes ['n', 2]"),
        ({"x": np.array([{}])}, None, "holds pickled objects"),
        ({"x@0": X, "x@2": X}, None, "no key ends in @1"),
        ({"x": X}, {"z": X}, "the model has no output 'z'"),
        ({"x": X}, {}, "has outputs for 0 inferences"),
        ({"x@0": X, "x@1": X}, {"y": X}, "has outputs for 1 inferences, and there are inputs for 2"),
    ],
)
def test_arrays_that_do_not_fit(workspace, inputs, expected, message):
    from reprogrid import run

    folder = scenario(
        workspace, keys="inputs: inputs.npz\n" + ("" if expected is None else "expected: expected.npz")
    )
    np.savez(folder / "inputs.npz", **inputs)
    np.savez(folder / "expected.npz", **expected or {})
    done = run(project=workspace.root)
    assert (done.exit_status, done.records) == (2, ())
    assert message in str(done.problems[0])


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-20], lambda _: b"", lambda _: b"version https://git-lfs"]
)
@pytest.mark.slow
def test_a_corrupt_model_costs_only_its_own_cells(workspace, damage):
    model = scenario(workspace, kind="exception") / "model.onnx"
    model.write_bytes(damage(model.read_bytes()))
    workspace.script("", name="other")
    result = workspace.run()
    assert (result.status, result.verdicts("scenario")) == (2, {"other": "pass"})
    assert result.err.count("case/model.onnx: not an ONNX model") == 1
    assert workspace.cli("check").status == 2


def test_expected_outputs_without_their_inputs_are_refused(workspace):
    np.savez(scenario(workspace, keys="expected: expected.npz") / "expected.npz", y=X)
    result = workspace.run()
    assert result.status == 2 and "Give 'inputs' too" in result.err


@pytest.mark.parametrize(
    ("sdk", "release", "options"),
    [
        ("onnxruntime", ORT_GOOD, "{optimization: off}"),
        ("opencv", CV_GOOD, "{fusion: off}"),
        ("openvino", OV_BAD, "{PERFORMANCE_HNT: LATENCY}"),
    ],
)
@pytest.mark.slow
def test_a_mistaken_option_is_an_error_not_the_sdks_exception(workspace, sdk, release, options):
    file = (
        scenario(workspace, keys=f"options: {options}", kind="exception", release=release) / "scenario.yaml"
    )
    file.write_text(file.read_text().replace("onnxruntime", sdk))
    cell = workspace.run().cell
    assert cell["verdict"] == "error" and "option" in cell["summary"]


@pytest.mark.slow
def test_external_data_is_found_and_counts_in_the_hash(workspace):
    folder = scenario(workspace, "{y = Add(x, w)}")
    hashes = set()
    for value in (1, 2):
        model = onnx.parser.parse_model(HEAD + "{y = Add(x, w)}")
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([value, value]), "w"))
        (folder / "w.data").unlink(missing_ok=True)
        onnx.save(
            model, folder / "model.onnx", save_as_external_data=True, location="w.data", size_threshold=0
        )
        cell = workspace.run().cell
        assert cell["verdict"] == "pass" and cell["reference"].count(" and ") == 1
        hashes.add(cell["hash"])
    assert len(hashes) == 2
    (folder / "w.data").unlink()
    assert "external data 'w.data' is missing" in workspace.run().err


@pytest.mark.slow
def test_where_references_disagree_a_wrong_result_is_blocked(workspace):
    scenario(workspace, "{y = RandomNormalLike(x)}", release=ORT_BAD)
    cell = workspace.run().cell
    assert cell["verdict"] == "blocked" and "disagree" in cell["summary"]


@pytest.mark.slow
def test_a_download_is_checked(workspace, tmp_path):
    (tmp_path / "w.bin").write_bytes(b"weights")
    code = "import os; assert open(os.environ['REPROGRID_WEIGHTS']).read() == 'weights'"
    for content, status in ((b"weights", 0), (b"other", 2)):
        file = f"{{url: '{(tmp_path / 'w.bin').as_uri()}', sha256: '{hashlib.sha256(content).hexdigest()}'}}"
        workspace.script(code, top=f"weights: {file}")
        assert workspace.run().status == status


def test_a_builder_that_fails_is_a_bad_file(workspace):
    workspace.script("", top="build: build.py")
    workspace.write("scenarios/case/build.py", "raise SystemExit('no such layer')")
    result = workspace.run()
    assert result.status == 2 and "case/build.py failed: no such layer" in result.err
