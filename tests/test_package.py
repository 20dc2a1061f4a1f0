"""Installed outside the checkout, it must carry its SDKs, probes and templates with it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import reprogrid
from helpers import ORT_BAD, ROOT
from reprogrid.environments.index_settings import configured

UV = Path(sys.executable).with_name("uv")


def test_the_public_names_exist_and_cost_nothing_until_used():
    assert all(getattr(reprogrid, name).__doc__ for name in reprogrid.__all__)
    code = "import sys, reprogrid.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numpy", "onnx", "docker", "yaml", "rich", "jinja2", "distributed"} & set(loaded)


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_triages_and_runs_in_an_empty_folder(origin, tmp_path):
    env = os.environ | configured(ROOT).for_uv(tmp_path)

    def call(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    call(UV, "venv", "--python", sys.executable, "venv")
    if origin == "wheel":
        call(UV, "build", "--wheel", "--python", sys.executable, "-o", "dist", ROOT)
    wanted = next(tmp_path.glob("dist/*.whl")) if origin == "wheel" else f"git+{ROOT.as_uri()}"
    call(UV, "pip", "install", "--python", "venv", wanted)
    call(sys.executable, ROOT / "scenarios/ort-transpose-cast-matmul/build.py")
    (empty := tmp_path / "empty").mkdir()
    shutil.move(tmp_path / "model.onnx", empty)

    command = tmp_path / "venv/bin/reprogrid"
    triage = ["triage", "model.onnx", "--sdk", "onnxruntime", "--release", ORT_BAD, "-o", "out", "--json"]
    found = json.loads(call(command, *triage, cwd=empty))
    cell = json.loads(
        call(command, "run", found["scenario_folder"], "--release", ORT_BAD, "--json", cwd=empty)
    )
    assert (found["first_bad"], cell["verdict"], cell["signature"]) == (
        "1.19.0",
        "reproduced",
        "SIGSEGV in load",
    )
    assert "<html" in call(command, "report", "--format", "html", cwd=empty)
