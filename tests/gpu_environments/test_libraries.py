"""The check of a build's CUDA libraries, on real environments and on small libraries made here."""

import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from bundles import only_cell
from reprogrid.execution import gpu_fit
from reprogrid.execution.host import Host, Setup
from reprogrid.scenario.project import Project
from reprogrid.support.errors import Unstartable

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("sdk", "release", "cuda", "cudnn"),
    [
        ("onnxruntime", "1.17", 11, 8),
        ("onnxruntime", "1.20", 12, 9),
        ("onnxruntime", "1.27", 13, 9),
        ("onnxruntime", "*", None, None),
        ("tensorflow", "2.10", 11, 8),
        ("tensorflow", "2.16", 12, 8),
    ],
)
def test_no_library_is_missing_until_cudnn_is_removed(workspace, monkeypatch, sdk, release, cuda, cudnn):
    """Each takes about 4 GB of the cache."""
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    workspace.write("lab.yaml", "devices: [{kind: cuda, name: absent}]")
    cell, host = cell_of(workspace, sdk, release)
    setup = host.setup(cell)
    found = gpu_fit._survey(cell, setup)
    assert found.missing == {}
    stems = {name.partition(".")[0] for name in found.loaded}
    assert stems >= {"libcudart", "libcublas", "libcufft", "libcurand", "libcudnn"}
    assert stems & {"libcudnn_cnn", "libcudnn_cnn_infer"}  # which cuDNN opens at the first convolution
    assert cuda is None or (found.cuda, found.cudnn) == ((cuda,), (cudnn,))
    assert all(80 in code.machine_code for code in found.code.values())

    files = list(Path(setup.environment.folders[0]).rglob("libcudnn*.so*"))
    for removed in (files, [file for file in files if file.name.startswith("libcudnn_cnn")]):
        try:
            for file in removed:
                file.rename(file.with_name(f"removed-{file.name}"))
            # Under another id, as the store would notice the damage and an earlier answer is remembered.
            damaged = Setup(replace(setup.environment, id=f"less-{len(removed)}"), setup.runner)
            with pytest.raises(Unstartable, match=r"cannot load these CUDA libraries: libcudnn"):
                gpu_fit.require_libraries(cell, damaged, host)
        finally:
            for file in removed:
                file.with_name(f"removed-{file.name}").rename(file)


def cell_of(workspace, sdk, wanted):
    """Of the newest release that `wanted` takes in."""
    newest = Host(workspace.root).catalogue.select(
        Project(workspace.root).sdk(sdk, workspace.root), wanted, "cuda"
    )[-1]
    workspace.script("", row=f"sdk: {sdk}, releases: '{newest.version}', device: cuda")
    return only_cell(workspace)


def library(path, *, links=(), machine_code=(), ptx=(), text=""):
    """A shared library that links others, names yet others in `text`, and holds empty GPU code."""
    kinds = [(2, each) for each in machine_code] + [(1, each) for each in ptx]
    images = b"".join(struct.pack("<H2xIQ12xI32x", kind, 64, 0, number) for kind, number in kinds)
    fatbin = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(images)) + images
    source = f'char text[] = "{text}";\n'
    source += f'__attribute__((section(".nv_fatbin"))) unsigned char code[] = {{{str(list(fatbin))[1:-1]}}};'
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [
        "g++",
        "-shared",
        "-o",
        path,
        f"-Wl,-soname,{path.name},--no-as-needed",
        *links,
        "-x",
        "c++",
        "-",
    ]
    subprocess.run(command, input=source.encode(), check=True)
    return path


@pytest.fixture
def own_build(workspace, tmp_path):
    """An SDK in the user's own Python, built with CUDA 12 for 7.5, with PTX. Gives its libraries' folder."""
    folder = tmp_path / "libraries"
    driver = library(tmp_path / "driver/libcuda.so.1")
    cudnn = library(
        folder / "libcudnn.so.9", links=[driver, library(folder / "libcublas.so.12")], text="libcudnn_ops.so"
    )
    library(folder / "libcudnn_ops.so.9", machine_code=[61, 75, 90])
    library(
        tmp_path / "site/own/core.so", links=[cudnn, folder / "libcublas.so.12"], machine_code=[75], ptx=[75]
    )
    workspace.write("containers/own/opens.py", "def opened(folder):\n    return [folder + '/core.so']")
    workspace.write("containers/own/smoke.py", "import os\nassert 'SICK' not in os.environ['PYTHONPATH']")
    workspace.write(
        "containers/own/sdk.yaml",
        f"""
        module: own
        cuda_libraries: opens.py
        smoke: {{script: smoke.py}}
        env: {{LD_LIBRARY_PATH: "{folder}"}}
        sources:
          - {{interpreter: {sys.executable}, releases: 1.0, env: {{PYTHONPATH: "{tmp_path / "site"}"}}}}
          - {{interpreter: {sys.executable}, releases: 2.0, env: {{PYTHONPATH: "{tmp_path / "site"}:SICK"}}}}
        """,
    )
    workspace.script("import os; os.abort()", row="sdk: own, releases: [1.0, 2.0], device: cuda")
    return folder


@pytest.mark.needs("g++")
def test_a_build_runs_on_a_gpu_that_can_run_it_or_is_blocked(workspace, own_build, machine_with):
    def run(release, *machine, **gpus):
        return workspace.run("--release", release, env=machine_with(*machine, **gpus)).cell

    mixed = run("1.0", "580.65.06", P6000=(6, 1), H100=(9, 0), T4=(7, 5))
    assert (mixed["verdict"], mixed["hardware"]["model"]) == ("reproduced", "T4")
    assert run("1.0", "580.65.06", H100=(9, 0))["verdict"] == "reproduced"
    for cell, reason in [
        (run("1.0", "580.65.06", P6000=(6, 1)), "own has code for compute capabilities 7.5, and P6000 has"),
        (run("1.0", "580.65.06", A100=(8, 0)), "its cuDNN has code for compute capabilities 6.1, 7.5, 9.0"),
        (run("1.0", "470.256.02", T4=(7, 5)), "CUDA 12 needs driver 525 or later"),
        (run("2.0", "580.65.06", H100=(9, 0)), "there is only PTX for H100"),
    ]:
        assert cell["verdict"] == "blocked" and reason in cell["summary"], cell["summary"]
    assert run("2.0", "580.65.06", T4=(7, 5))["verdict"] == "error"


@pytest.mark.needs("g++")
def test_what_the_users_own_build_lacks_is_a_warning_and_explains_a_failed_start(
    workspace, own_build, machine_with
):
    os.remove(own_build / "libcudnn_ops.so.9")
    result = workspace.run(env=machine_with("580.65.06", T4=(7, 5)))
    assert result.verdicts() == {"1.0": "reproduced", "2.0": "error"}
    assert "own 1.0 cannot load these CUDA libraries: libcudnn_ops.so.9" in " ".join(result.err.split())
    assert "libcudnn_ops.so.9 (not found)" in next(
        c["summary"] for c in result.cells if c["release"] == "2.0"
    )
