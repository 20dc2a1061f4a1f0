"""A toolkit on the machine is a release of `cuda`. The stand-in nvcc compiles for the CPU."""

import os
import shutil
import sys

import pytest

from helpers import STANDINS
from reprogrid.environments import toolkits

PROGRAM = """
#include <cstdio>
#include <cstdlib>
int main() { fprintf(stderr, "built by %s\\n", getenv("CUDA_HOME")); abort(); }
"""


def toolkit(folder, version):
    shutil.copytree(STANDINS / "cuda", folder / "bin")
    nvcc = folder / "bin/nvcc"
    nvcc.write_text(nvcc.read_text().replace("12.9.86", version))
    return folder


@pytest.fixture
def offline(tmp_path):
    return {
        "REPROGRID_CACHE": str(tmp_path / "cache"),
        "REPROGRID_CONDA_CHANNEL": (tmp_path / "none").as_uri(),
    }


@pytest.fixture
def compiles(workspace):
    workspace.write("scenarios/case/program.cu", "int main() {}")
    scenario = (
        "model: program.cu\niterations: 0\nfailure: {kind: crash}\nmatrix: [{sdk: cuda, releases: 13.0.999}]"
    )
    workspace.write("scenarios/case/scenario.yaml", scenario)


@pytest.mark.unit
def test_each_is_found_once_and_the_shells_comes_first(tmp_path, monkeypatch):
    old, new, own = (
        toolkit(tmp_path / name, "") for name in ("usr/local/cuda-11.8", "usr/local/cuda-13.0", "own")
    )
    (tmp_path / "usr/local/cuda").symlink_to(new)
    (tmp_path / "usr/local/cuda-12.1/lib64").mkdir(parents=True)  # only its runtime
    monkeypatch.setenv("PATH", str(own / "bin"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "usr/local/cuda"))
    monkeypatch.setenv("CUDA_PATH", str(tmp_path / "gone"))
    assert list(toolkits.compilers(tmp_path)) == [each / "bin/nvcc" for each in (own, new, old)]


@pytest.mark.needs("g++")
@pytest.mark.slow
def test_it_is_a_release_with_no_recipe_and_no_channel(workspace, compiles, offline, tmp_path):
    result = workspace.run(env=offline | {"CUDA_HOME": str(toolkit(tmp_path / "my toolkit", "13.0.999"))})
    assert (result.cell["release"], result.cell["verdict"]) == ("13.0.999", "pass"), result.err
    assert "conda-forge" not in result.err


@pytest.mark.slow
@pytest.mark.needs("g++")
def test_each_way_of_naming_one(workspace, compiles, offline, tmp_path):
    shells, other = toolkit(tmp_path / "shells", "13.0.999"), toolkit(tmp_path / "other", "12.4.999")
    env = offline | {"PATH": f"{shells}/bin:{os.environ['PATH']}", "CUDA_HOME": str(other)}
    for given, version in [
        (other, "12.4.999"),
        (other / "bin", "12.4.999"),
        (other / "bin/nvcc", "12.4.999"),
        ("12.4", "12.4.999"),
        (sys.executable, "13.0.999"),
    ]:
        cell = workspace.run("--release", given, env=env).cell
        assert (cell["verdict"], cell["observations"][0]["sdk_version"]) == ("pass", version), given
        assert cell["release"].partition("+")[0] == version
    refused = workspace.run("--release", tmp_path, env=env)
    assert refused.status == 2 and "is no CUDA toolkit" in " ".join(refused.err.split())
    before = workspace.run(env=env).cell["environment"]["content"]
    (shells / "bin/ptxas").write_text("patched")
    assert workspace.run(env=env).cell["environment"]["content"] != before


@pytest.mark.slow
@pytest.mark.needs("g++")
def test_one_that_the_driver_cannot_serve_is_blocked(workspace, offline, machine_with, tmp_path):
    workspace.script("", row="sdk: cuda, releases: 13.0.999, device: cuda")
    env = offline | {"CUDA_HOME": str(toolkit(tmp_path / "toolkit", "13.0.999"))}
    cell = workspace.run(env=env | machine_with("550.54.15", T4=(7, 5))).cell
    assert cell["verdict"] == "blocked" and "CUDA 13.0 needs driver 580 or later" in cell["summary"]


@pytest.mark.slow
@pytest.mark.needs("g++")
def test_its_bundle_lists_none_of_the_pythons_other_packages(workspace, offline, machine_with, tmp_path):
    workspace.write("scenarios/case/program.cu", PROGRAM)
    workspace.write(
        "scenarios/case/build.py", "import numpy\nnumpy.savez('inputs.npz', x=numpy.ones(4, 'f'))"
    )
    workspace.write(
        "scenarios/case/scenario.yaml",
        "model: program.cu\nbuild: build.py\nfailure: {kind: crash}\nmatrix: [{sdk: cuda, device: cuda}]",
    )
    env = offline | machine_with("580.65.06", T4=(7, 5))
    env["CUDA_HOME"] = str(toolkit(tmp_path / "toolkit", "13.0.999"))
    made = workspace.cli("reduce", "case", "--release", sys.executable, "-o", "out", env=env)
    assert made.status == 0, made.err
    pins = (workspace.root / "out/requirements.txt").read_text().split()
    assert [pin.partition("==")[0] for pin in pins] == ["numpy"]
