import shutil
import subprocess
import sys

import pytest

from helpers import ROOT, STANDINS

pytestmark = pytest.mark.slow

FREED_NETWORK = """
import numpy as np
from openvino.inference_engine import IECore

core = IECore()
network = core.read_network("model.onnx")
executable = core.load_network(network, "CPU")
request = executable.requests[0]
del executable
request.infer({"input": np.load("inputs.npz")["input@0"]})
print(request.output_blobs)
"""


@pytest.mark.needs("gdb")
def test_the_getblob_crash_does_not_reproduce_facenet(workspace, founding):
    folder = founding(
        "openvino-facenet", matrix=[{"sdk": "openvino", "releases": "2022.3.2", "script": "freed.py"}]
    )
    (folder / "freed.py").write_text(FREED_NETWORK)
    cell = workspace.run().cell
    seen = cell["observations"][0]
    assert (cell["verdict"], seen["signal"]) == ("different", "SIGSEGV")
    assert "GetBlob" in seen["native_stack"]


def test_the_myriad_compiler_fails_on_a_layer_that_it_lacks(workspace):
    workspace.write(
        "scenarios/case/build.py",
        """
        import onnx, onnx.parser
        text = '<ir_version: 6, opset_import: ["" : 11]> g (float[1,8] x) => (float[1,8] y) { y = Tan (x) }'
        onnx.save(onnx.parser.parse_model(text), "model.onnx")
        """,
    )
    workspace.write(
        "scenarios/case/scenario.yaml",
        """
        build: build.py
        iterations: 0
        failure: {kind: exception, phase: compile, log: '(?i)unsupported layer type "Tan"'}
        matrix: [{sdk: openvino-myriad, releases: [2021.3.0, 2021.4.2]}]
        """,
    )
    result = workspace.run()
    assert result.verdicts() == {"2021.3.0": "reproduced", "2021.4.2": "reproduced"}, result.err


@pytest.fixture
def openvino_2018(workspace):
    """The real probe and bridge, over a stand-in header and Model Optimizer."""
    real, standin = ROOT / "containers/openvino-2018", STANDINS / "openvino_2018"
    folder = workspace.root / "containers/openvino-2018"
    installed = workspace.root / "computer_vision_sdk_2018.1.249"
    shutil.copytree(standin, installed / "deployment_tools/model_optimizer")
    shutil.copytree(ROOT / "containers/_smoke", folder.parent / "_smoke")
    library = installed / "libreprogrid_bridge.so"
    flags = ["-std=c++11", "-shared", "-fPIC", "-pthread", "-Wall", "-Werror", "-I", standin]
    subprocess.run(["g++", *flags, real / "bridge.cpp", "-o", library], check=True)
    workspace.write(
        folder / "sdk.yaml",
        (real / "sdk.yaml").read_text().partition("sources:")[0]
        + f"env: {{INTEL_CVSDK_DIR: {installed}, LD_LIBRARY_PATH: {installed}}}\n"
        + f"sources: [{{interpreter: {sys.executable}, releases: 2018.1.249}}]",
    )


@pytest.mark.needs("g++", "gdb")
@pytest.mark.usefixtures("openvino_2018")
@pytest.mark.parametrize(("env", "verdict"), [({}, "pass"), ({"STANDIN_CRASH": "1"}, "reproduced")])
def test_the_2018_probe_passes_and_finds_the_frame_on_a_worker_thread(workspace, founding, env, verdict):
    founding("openvino-facenet", env=env, iterations=1)
    cell = workspace.run("--row", "r1").cell
    assert cell["verdict"] == verdict, cell["summary"]
    assert cell["observations"][0]["sdk_version"] == "2018.1.249"
