"""The checks for a real GPU, against the stand-in that replays one."""

import subprocess
import sys

import pytest

from gpu.checks import CHECKS
from helpers import ROOT

pytestmark = pytest.mark.slow

NEED_A_REAL_GPU = ("onnxruntime", "container")


def session(*arguments):
    command = [sys.executable, "-m", "nox", "-s", "gpu", "--", "--python", sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.mark.needs("g++")
@pytest.mark.parametrize("name", [name for name in CHECKS if name not in NEED_A_REAL_GPU])
def test_it_holds_on_the_stand_in(bench, name):
    CHECKS[name][0](bench)


@pytest.mark.parametrize("mode", ["host-pids", "unlisted", "wsl2"])
@pytest.mark.parametrize("name", ["healthy", "leak", "never-on-gpu", "neighbour", "jax"])
def test_it_holds_where_nvml_cannot_attribute_processes(bench, h200, mode, name):
    (h200 / "mode").write_text(mode)
    CHECKS[name][0](bench)


def test_the_session_says_which_hold(h200):
    (h200 / "refuses").touch()
    (h200.parent / "jax/numpy.py").write_text("raise MemoryError")
    done = session("never-on-gpu", "jax", "sanitize-python")
    assert done.returncode == 1
    for line in ("NVIDIA H200, driver 580.178.04, CUDA 13.0", "holds    never-on-gpu", "FAILS    jax"):
        assert line in done.stdout
    assert "blocked  sanitize-python" in done.stdout and "1 hold, 1 fail, and 1 are blocked." in done.stdout


def test_without_a_gpu_the_session_is_blocked(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = session()
    assert done.returncode == 1 and "blocked: this machine has no NVIDIA GPU" in done.stdout
