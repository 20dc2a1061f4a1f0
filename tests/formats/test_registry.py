"""A format is its own code and one registry entry, and costs a run nothing until it is needed."""

import os
import subprocess
import sys

import onnx
import onnx.parser
import pytest

from helpers import ORT_GOOD, STANDINS, finish

MODEL = """
    def infer(feeds):
        feeds["x"] += 1
        feeds["armed"] = feeds["x"]
        feeds["x"] *= 2
        feeds["x"] -= 3
        assert release != "1.1" or "armed" not in feeds, "it went off"
        feeds["x"] /= 4
        return feeds
"""
SCENARIO = "model: net.TOY\nfailure: {kind: exception, log: it went off}\nmatrix: [{sdk: toy}]"


@pytest.mark.slow
def test_a_format_from_outside_the_source_is_reduced_and_bundled(workspace):
    workspace.write("scenarios/case/net.TOY", MODEL)
    workspace.write("scenarios/case/scenario.yaml", SCENARIO)
    arguments = ["reduce", "case", "--release", "1.1", "--good", "1.0", "-o", "out", "--json"]
    command = [sys.executable, STANDINS / "toy_format.py", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    summary = finish(subprocess.Popen(command, cwd=workspace.root, **pipes)).cell
    assert (summary["before"], summary["after"], summary["good"]) == ("6 steps", "2 steps", "1.0")

    bundle, lines = workspace.root / "out", MODEL.splitlines()
    model = (bundle / "model.toy").read_text()
    assert model.split() == " ".join(lines[place] for place in (1, 3, 6, 8)).split()
    assert model in (bundle / "README.md").read_text()
    for release, status in (("1.0", 0), ("1.1", 1)):
        env = os.environ | {"TOY_VERSION": release}
        assert subprocess.run([sys.executable, "repro.py"], cwd=bundle, env=env).returncode == status


@pytest.mark.slow
def test_a_warm_run_does_not_import_onnx(workspace):
    text = f"model: m.onnx\nfailure: {{kind: crash}}\nmatrix: [{{sdk: onnxruntime, releases: {ORT_GOOD}}}]"
    model = '<ir_version: 8, opset_import: ["" : 17]> g (float[2] x) => (float[2] y) {y = Relu(x)}'
    folder = workspace.write("scenarios/case/scenario.yaml", text).parent
    onnx.save(onnx.parser.parse_model(model), folder / "m.onnx")
    workspace.run()
    warm = workspace.run(env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in warm.err.splitlines()}
    assert warm.cell["verdict"] == "pass"
    assert "reprogrid.formats.registry" in imported and "onnx" not in imported
