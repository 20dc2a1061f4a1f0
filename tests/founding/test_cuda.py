"""The CUDA analogues without a GPU: real nvcc compiles them, and a stand-in runs them on the CPU."""

import os
import sys
from types import SimpleNamespace

import pytest
import yaml

from helpers import ROOT, STANDINS
from reprogrid.probes.sdks import cuda

pytestmark = pytest.mark.slow

NAMES = ("caffe-fcn16s-cuda77", "caffe-gp100")


def cuda_rows(name):
    rows = yaml.safe_load((ROOT / "scenarios" / name / "scenario.yaml").read_text())["matrix"]
    return [row for row in rows if row["sdk"] == "cuda"]


def built_for(architecture, row):
    """A declared GPU has no compute capability, so the rows must name one."""
    return row | {"options": row.get("options", {}) | {"architecture": architecture}}


@pytest.mark.parametrize("runner", ["local", "docker"])
def test_real_nvcc_compiles_every_program(workspace, founding, request, runner):
    if runner == "docker":
        request.getfixturevalue("debian_12")
    compile_only = {"role": "control", "device": "cpu", "iterations": 0, "fails": None}
    for name in NAMES:
        founding(name, matrix=[row | compile_only for row in cuda_rows(name)])
    result = workspace.run("--runner", runner)
    assert [cell["verdict"] for cell in result.cells] == ["pass"] * 4, result.err
    assert {cell["observations"][0]["sdk_version"] for cell in result.cells} == {"12.9.86"}
    logs = {cell["row_name"]: workspace.log_of(cell) for cell in result.cells}
    assert "compiling for sm_50" in logs["own-architecture"]
    assert "compiling for sm_60" in logs["other-architecture"]


def test_a_real_program_without_a_usable_gpu_is_an_error(workspace, founding):
    workspace.write("lab.yaml", "devices: [{kind: cuda, name: absent}]")
    rows = [
        built_for("sm_75", row) | {"device": {"kind": "cuda", "name": "absent"}}
        for row in cuda_rows("caffe-gp100")
    ]
    founding("caffe-gp100", matrix=[*rows, rows[0] | {"name": "unknown", "options": {}}])
    cells = {cell["row_name"]: cell for cell in workspace.run().cells}
    assert cells.pop("unknown")["summary"].startswith("the GPU's compute capability is unknown")
    assert [cell["verdict"] for cell in cells.values()] == ["error", "error"]
    assert all("CUDA cannot use the GPU" in cell["summary"] for cell in cells.values())


@pytest.mark.needs("g++")
def test_on_a_stand_in_gpu_the_analogues_fail_and_the_controls_give_the_right_values(workspace, founding):
    workspace.write("lab.yaml", "devices: [{kind: cuda, name: stand-in}]")
    workspace.write(
        "containers/cuda/sdk.yaml",
        f"""
        probe: cuda
        env: {{PATH: "{STANDINS / "cuda"}:{os.environ["PATH"]}"}}
        sources: [{{interpreter: {sys.executable}, releases: 12.9.86}}]
        """,
    )
    device = {"device": {"kind": "cuda", "name": "stand-in"}}
    for name in NAMES:
        rows = [
            built_for("sm_60" if "other" in row["name"] else "sm_75", row) | device for row in cuda_rows(name)
        ]
        founding(name, matrix=rows)
    result = workspace.run()
    assert result.verdicts("row_name") == {
        "kernel": "reproduced",
        "kernel-ignored": "pass",
        "other-architecture": "reproduced",
        "own-architecture": "pass",
    }, result.err
    assert {cell["reference"] for cell in result.cells if cell["verdict"] == "pass"} == {"expected.npz"}


@pytest.mark.parametrize(
    ("capability", "wanted", "number"),
    [("6.0", "own", 60), ("6.1", "other", 75), ("7.5", "other", 60), ("7.5", "sm_61", 61)],
)
def test_the_architecture_follows_the_leased_gpu(monkeypatch, capability, wanted, number):
    """`other` must leave the major version: a 6.1 GPU runs code built for 6.0."""
    monkeypatch.setenv("PATH", str(STANDINS / "cuda"), prepend=os.pathsep)
    monkeypatch.setenv("REPROGRID_COMPUTE_CAPABILITY", capability)
    assert cuda._architecture(SimpleNamespace(options={"architecture": wanted})) == number
