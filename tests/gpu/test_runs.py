"""Real processes on the stand-in H200: in bundles, in containers, timed, and with real tools."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest

from bundles import bundled, last_line, only_cell, repro
from helpers import CV_GOOD, ORT_GOOD, finish, wait_for
from reprogrid import api
from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.cell import run_cell
from reprogrid.probes.sdks.onnxruntime import RELU
from reprogrid.runners import passthrough
from reprogrid.support.errors import Broken

pytestmark = pytest.mark.slow

ROW = "sdk: toy, releases: 1.0, device: cuda"
USES = "import h200\nh200.allocate({} << 20)\n"
FINDS = USES.format(0) + "h200.invalid_access('memcheck-label21.log')"


@pytest.fixture
def driver(h200, nvml, monkeypatch):
    """NVML and CUDA as libraries, which is how a bundle and an attempt's own process ask them."""
    folder = h200.parent
    build = ["g++", "-x", "c", "-shared", "-fPIC", f'-DSTATE="{h200}"', folder / "driver.c", "-o"]
    for name in ("libnvidia-ml.so.1", "libcuda.so.1"):
        subprocess.run([*build, folder / name, f"-Wl,-soname,{name}"], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    return f"import sys\nsys.path.append({str(folder)!r})\n"


def both(workspace, folder):
    cell, host = only_cell(workspace)
    record = run_cell(cell, host).record
    env = {"LD_LIBRARY_PATH": os.environ["LD_LIBRARY_PATH"], "REPROGRID_COMPUTE_CAPABILITY": "9.0"}
    done = repro(bundled(cell, host, folder), **env)
    assert done.returncode == {"pass": 0, "reproduced": 1}.get(record.verdict, 125), done
    assert last_line(done).partition(": ")[2] == record.summary
    return record


@pytest.mark.needs("g++")
@pytest.mark.parametrize(
    ("code", "failure", "top", "verdict"),
    [
        (USES.format(0), "{kind: crash}", "", "pass"),
        ("", "{kind: crash}", "", "error"),
        ("", "{kind: crash}", "iterations: 0", "pass"),
        ("import ctypes\nctypes.CDLL('libcuda.so.1')", "{kind: crash}", "", "error"),
        ("import ctypes\nctypes.CDLL('libcuda.so.1').launch(0)", "{kind: crash}", "", "pass"),
        (
            USES.format(0) + "import time\ntime.sleep(1)\nh200.allocate(2**33)",
            "{kind: memory, growth_mib: 4096}",
            "",
            "reproduced",
        ),
        (FINDS, "{kind: invalid-access}", "", "reproduced"),
        (FINDS, "{kind: crash}", "sanitize: true", "different"),
        (FINDS, "{kind: crash}", "", "pass"),
    ],
    ids=lambda each: each.rpartition("\n")[2][-30:],
)
def test_a_bundle_agrees(workspace, tmp_path, driver, code, failure, top, verdict):
    workspace.script(driver + code, failure, top=top, row=ROW)
    assert both(workspace, tmp_path / "bundle").verdict == verdict


@pytest.mark.needs("g++")
@pytest.mark.parametrize(("says", "verdict"), [("", "pass"), ("context.computed_in('single')", "reproduced")])
def test_a_bundle_agrees_on_tf32(workspace, tmp_path, driver, says, verdict):
    code = f"{driver}{USES.format(0)}{says}\ndef infer(feeds): return {{'y': feeds['x'] + 0.004}}"
    folder = workspace.write("scenarios/case/net.toy", code).parent
    np.savez(folder / "inputs.npz", x=np.ones(4, "f4"))
    np.savez(folder / "expected.npz", y=np.ones(4, "f4"))
    keys = "model: net.toy\ninputs: inputs.npz\nexpected: expected.npz\nfailure: {kind: wrong-result}"
    workspace.write("scenarios/case/scenario.yaml", f"{keys}\nmatrix: [{{{ROW}}}]")
    assert both(workspace, tmp_path / "bundle").verdict == verdict


@pytest.mark.needs("g++")
@pytest.mark.parametrize(
    ("opened", "precision"),
    [(["libcudnn.so.9"], "single"), (["libcudnn.so.9", "libcudnn_cnn.so.9"], "tf32"), ([], "tf32")],
    ids=["unused", "used", "linked in"],
)
def test_cudnns_tf32_counts_unless_cudnn_was_not_used(workspace, h200, driver, opened, precision):
    paths = [str(shutil.copy(h200.parent / "libnvidia-ml.so.1", h200.parent / name)) for name in opened]
    code = f"import ctypes, torch\nctypes.CDLL('libcuda.so.1').launch(0)\nlist(map(ctypes.CDLL, {paths}))"
    workspace.script(driver + code, row=ROW)
    (attempt,) = run_cell(*only_cell(workspace)).record.observations
    assert attempt.precision == precision


@pytest.mark.needs("g++")
def test_a_tensor_that_fills_the_gpu_is_no_pool(workspace, tmp_path, driver):
    code = "import torch\ntorch.empty(120 << 30, device='cuda', dtype=torch.uint8)"
    workspace.script(driver + code, "{kind: memory, growth_mib: 4096}", row=ROW)
    assert both(workspace, tmp_path / "bundle").verdict == "reproduced"


@pytest.mark.needs("g++")
@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        ("providers=[CUDA, CPU]", "reproduced"),
        ("ort.SessionOptions(), [(CUDA, {'device_id': 0}), CPU]", "reproduced"),
        ("providers=[CUDA], provider_options=[{'device_id': 0}]", "reproduced"),
        ("providers=[(CUDA, {'enable_cuda_graph': '1'})]", "pass"),
    ],
)
def test_real_onnxruntime_is_sanitized_without_its_arena(workspace, driver, arguments, verdict):
    """Its CPU build, whose options for CUDA are read where it checks them."""
    code = f"""
        import ctypes, h200, onnxruntime as ort
        from onnxruntime.capi import onnxruntime_inference_collection as sessions
        CUDA, CPU, check, seen = "CUDAExecutionProvider", "CPUExecutionProvider", sessions.check_and_normalize_provider_args, {{}}
        def noting(*given):
            seen.update(zip(*check(*given)))
            return [CPU], [{{}}]
        sessions.check_and_normalize_provider_args = noting
        sessions.Session.get_providers = lambda _: [CUDA, CPU]  # or it would be a fallback to the CPU
        session = ort.InferenceSession({RELU}, {arguments})
        h200.allocate(0)
        assert ("device_id" in seen[CUDA]) == {"device_id" in arguments}
        if "gpu_external_alloc" in seen[CUDA] and not session.get_session_options().enable_mem_pattern:
            pointer = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(int(seen[CUDA]["gpu_external_alloc"]))(64)
            ctypes.memset(pointer, 0, 64)
            ctypes.CFUNCTYPE(None, ctypes.c_void_p)(int(seen[CUDA]["gpu_external_free"]))(pointer)
            h200.invalid_access("memcheck-label21.log")
    """  # noqa: E501
    recipe = {"probe": "onnxruntime", "module": "onnxruntime", "sources": [{"index": "onnxruntime"}]}
    workspace.write("containers/onnxruntime/sdk.yaml", json.dumps(recipe))
    row = f"sdk: onnxruntime, releases: {ORT_GOOD}, device: cuda"
    workspace.script(driver + dedent(code), "{kind: invalid-access}", row=row)
    record = run_cell(*only_cell(workspace)).record
    assert record.verdict == verdict, record.summary


def timed(workspace):
    cell, host = only_cell(workspace)
    return run_attempt(
        cell, host.workload(cell), host.setup(cell), host, None, timed=("run",), timed_threads=(1,)
    )


@pytest.mark.needs("g++")
def test_a_timing_waits_for_the_kernels(workspace, driver):
    workspace.script("import ctypes\nctypes.CDLL('libcuda.so.1').launch(900000)", row=ROW)
    assert timed(workspace).observation.timings[0]["spent"]["wall"] >= 0.9


def test_nothing_is_timed_on_a_shared_gpu(workspace, bench, nvml):
    workspace.write("lab.yaml", "gpu_wait: 0")
    workspace.script("", row=ROW)
    with bench.neighbour() as other, pytest.raises(Broken, match=f"shared .process {other.pid}., so nothing"):
        timed(workspace)


def test_a_child_program_counts_and_a_cell_waits_for_a_neighbour_that_leaves(bench):
    code = "import subprocess, sys\nsubprocess.run([sys.executable, '-c', '%s'], check=True)"
    child = 'import time, torch; torch.ones(2**31, device="cuda"); time.sleep(0.2)'
    bench.script(code % child, row="sdk: torch, device: cuda")
    bench.write("lab.yaml", "gpu_wait: 600")
    with bench.neighbour():
        run = bench.start("run", "--json", "case")
        wait_for(lambda: any(Path(os.environ["REPROGRID_LEASES"]).glob("GPU-*")))
    assert finish(run).cell["observations"][0]["gpu"]["evidence"] == "process"


@pytest.mark.parametrize("sanitize", [False, True])
def test_in_a_container(workspace, debian_12, h200, nvml, monkeypatch, sanitize):
    """The engine has no GPU to give, so the container gets the stand-in's folder instead."""
    monkeypatch.setattr(passthrough, "host_config", lambda *_: {})
    monkeypatch.setattr(passthrough, "proof", lambda _: [])
    monkeypatch.setattr(passthrough, "shared_folders", lambda _: [str(h200.parent)])
    workspace.write("containers/opencv/sdk.yaml", "sources: [{index: opencv-python-headless}]")
    row, start = (
        f"sdk: opencv, releases: {CV_GOOD}, device: cuda",
        f"import sys\nsys.path.append('{h200.parent}')\n",
    )
    workspace.script(start + FINDS, name="a", row=row)
    workspace.script("", name="b", row=row)
    used, unused = api.run(project=workspace.root, runner="docker", sanitize=sanitize).records
    assert (used.verdict, unused.verdict) == ("different" if sanitize else "pass", "error"), used.summary
    assert used.observations[0].gpu.evidence == "process"


def test_the_real_sanitizer_takes_our_options_and_is_blocked_without_a_driver(bench, h200):
    (h200.parent / "bin/compute-sanitizer").unlink()
    if shutil.which("nvidia-smi") or shutil.which("compute-sanitizer"):
        pytest.skip("this machine has a driver or a toolkit")
    cell = bench.run("brief", "--sanitize").cell
    assert cell["verdict"] == "blocked" and "it did not start the attempt" in cell["summary"]
    assert "terminated before first instrumented API call" in bench.log_of(cell)


def test_real_onnxruntime_that_leaves_every_node_on_the_cpu(bench):
    """Its CPU build, made to say that it has the CUDA provider."""
    patch = """
        import onnxruntime
        class Session(onnxruntime.InferenceSession):
            def __init__(self, model, settings, providers): super().__init__(model, settings)
            def get_providers(self): return ["CUDAExecutionProvider"]
        onnxruntime.InferenceSession = Session
    """
    folder = bench.write("patch/sitecustomize.py", patch).parent
    recipe = {
        "probe": "onnxruntime",
        "env": {"PYTHONPATH": str(folder), "ORT_DISABLE_TELEMETRY": "1"},
        "sources": [{"index": "onnxruntime"}],
    }
    bench.write("containers/onnxruntime/sdk.yaml", json.dumps(recipe))
    cells = bench.run("placement", "--release", ORT_GOOD).cells
    assert len(cells) == 2
    for cell in cells:
        assert cell["summary"].startswith("asked for cuda, but the SDK ran on cpu"), cell["summary"]
        assert cell["observations"][0]["nodes"] == {"cpu": 2 if cell["params"]["last"] == "Relu" else 1}


def test_triage_of_a_silent_invalid_access_gives_a_bundle_that_shows_it(bench):
    text = (bench.root / "scenarios/one-past/scenario.yaml").read_text()
    bench.write("scenarios/one-past/scenario.yaml", text.replace("[31, 32]", "32") + "sanitize: true\n")
    chosen = ("--sdk", "torch", "--release", "2.11.0", "--device", "cuda")
    result = bench.cli("triage", "scenarios/one-past", *chosen, "-o", "out")
    assert result.status == 0, result.err
    assert "invalid-access" in (bench.root / "out/scenarios/torch-one-past/scenario.yaml").read_text()
    done = repro(bench.root / "out", PYTHONPATH=os.environ["PYTHONPATH"])
    assert done.returncode == 1 and "invalid __global__ read in kernel gather" in last_line(done), done
