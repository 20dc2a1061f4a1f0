"""The NCSDK probe and the real scenarios, against the stand-in `mvnc` on Python 3.5."""

import hashlib

import numpy as np
import pytest
import yaml

from helpers import ROOT

pytestmark = pytest.mark.usefixtures("stick")

BAD, FIXED = "2.05.00.02", "2.08.01.02"


@pytest.fixture
def small(founding):
    """A real scenario, but with a network that takes no time to build."""

    def copy(name, **changes):
        files = {"model": "net.prototxt", "weights": "net.caffemodel", "inputs": "inputs.npz"}
        rows = yaml.safe_load((ROOT / "scenarios" / name / "scenario.yaml").read_text())["matrix"]
        matrix = [row for row in rows if row["sdk"] == "ncsdk"]
        folder = founding(name, **({"build": None, "matrix": matrix} | files | changes))
        (folder / "net.prototxt").write_text("name: 'small'")
        (folder / "net.caffemodel").write_text("weights")
        # Channels of 1, 2 and 3: the stand-in's means show whether they were put last.
        np.savez(folder / "inputs.npz", data=np.ones((1, 3, 4, 4)) * np.reshape([1, 2, 3], (3, 1, 1)))
        np.savez(folder / "expected.npz", output=np.array([1.0, 2, 3]))
        return folder

    return copy


@pytest.mark.slow
def test_a_pass_compiles_infers_and_closes_the_stick(workspace, small):
    small("ncs-resnet10", expected="expected.npz", options={"shaves": 12, "size": [300, 300]})
    result = workspace.run("--row", "stick", "--release", FIXED)
    cell, log = result.cell, workspace.log_of(result.cell)
    assert (cell["verdict"], cell["reference"], result.status) == ("pass", "expected.npz", 0)
    assert cell["environment"]["python"].startswith("3.5.")
    assert cell["observations"][0]["sdk_version"] == "2.08"
    assert "arguments: net.prototxt -o compiled -w net.caffemodel -s 12 -is 300 300" in log
    assert log.count("trigger end") == 3
    assert "device destroyed" in log
    # The stand-in's record is in the throw-away project, and not in the repository's ledger.
    assert (workspace.root / "results" / cell["run"]).is_dir()
    assert not (ROOT / "results" / cell["run"]).exists()


@pytest.mark.slow
def test_the_hang_at_inference_2_is_reproduced(workspace, small):
    small("ncs-resnet10", timeout=4, env={"STANDIN_HANGS_ON": BAD})
    result = workspace.run("--row", "stick", "--release", BAD, "--release", FIXED)
    assert (result.verdicts(), result.status) == ({BAD: "reproduced", FIXED: "pass"}, 0)
    hung = next(cell for cell in result.cells if cell["release"] == BAD)
    assert hung["observations"][0]["phase"] == "inference 2"


@pytest.mark.slow
def test_the_compilers_release_is_an_axis_of_its_own(workspace, founding):
    founding("ncs-resnet10", timeout=6, env={"STANDIN_HANGS_ON": BAD})
    assert workspace.run("--row", "mixed").verdicts("release", "compiled_with") == {
        (BAD, BAD): "reproduced",
        (FIXED, BAD): "reproduced",
        (BAD, FIXED): "pass",
        (FIXED, FIXED): "pass",
    }


@pytest.mark.slow
def test_a_hang_at_another_inference_is_different(workspace, small):
    small("ncs-resnet50", timeout=4, env={"STANDIN_HANGS_ON": BAD, "STANDIN_HANGS_AT": "3"})
    assert workspace.run("--row", "stick", "--release", BAD).cell["verdict"] == "different"


@pytest.mark.slow
def test_the_compile_error_is_reproduced_without_a_stick(workspace, small):
    (workspace.root / "lab.yaml").unlink()
    small("ncs-resnet34-compile", env={"STANDIN_COMPILE": "memory"})
    result = workspace.run("--row", "resnet34", "--release", BAD, "--release", FIXED)
    assert (result.verdicts(), result.status) == ({BAD: "pass", FIXED: "reproduced"}, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "verdict", "summary"),
    [
        ({"STANDIN_COMPILE": "quiet"}, "different", "mvNCCompile wrote no output"),
        ({"STANDIN_COMPILE": "abort"}, "different", "SIGABRT in compile"),
        ({"STANDIN_STICKS": "0"}, "error", "sees no stick"),
        ({"STANDIN_STICKS": "2"}, "blocked", "several sticks"),
        ({"STANDIN_NO_FIRMWARE": "1"}, "error", "MVCMD_NOT_FOUND"),
        ({"STANDIN_VERSION": BAD}, "error", "but 2.05 ran"),
    ],
)
def test_other_faults_are_neither_a_pass_nor_the_hang(workspace, small, env, verdict, summary):
    small("ncs-resnet10", env=env)
    cell = workspace.run("--row", "stick", "--release", FIXED).cell
    assert cell["verdict"] == verdict
    assert summary in cell["summary"]


@pytest.mark.slow
def test_a_row_can_take_the_labs_own_weights(workspace, small):
    small("ncs-resnet10", weights={"vendor": "real.caffemodel"})
    workspace.write("vendor/real.caffemodel", "real")
    workspace.write("vendor/SHA256SUMS", f"{hashlib.sha256(b'real').hexdigest()}  real.caffemodel")
    env = {"REPROGRID_VENDOR": str(workspace.root / "vendor")}
    cell = workspace.run("--row", "stick", "--release", FIXED, env=env).cell
    assert cell["verdict"] == "pass"
    assert "-w real.caffemodel" in workspace.log_of(cell)
