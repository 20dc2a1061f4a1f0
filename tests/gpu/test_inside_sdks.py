"""What an attempt on a GPU learns from inside an SDK, or puts right there."""

import sys
import types

import pytest

from helpers import ORT_GOOD
from reprogrid.devices import nvidia
from reprogrid.probes import gpu
from reprogrid.probes.sdks.onnxruntime import RELU

# The real onnxruntime's own fallback, over a native session that claims to have CUDA and can be made to fail.
WITH_CUDA = f"""
import contextlib, io, subprocess, sys, h200, numpy as np, onnxruntime as ort
from onnxruntime.capi import _pybind_state as C
CUDA, CPU, MODEL, FEEDS = "CUDAExecutionProvider", "CPUExecutionProvider", {RELU}, dict(x=np.ones(1, "f"))
fails = ""

class Native(C.InferenceSession):
    def initialize_session(self, providers, _, *more):
        self.asked = [CPU] if fails == "quietly" else providers
        if fails == "start" and CUDA in providers:
            raise RuntimeError("CUDA failure 100")
        super().initialize_session([CPU], [{{}}], *more)
    def get_providers(self):
        return self.asked
    def run(self, *given):
        if fails == "run" and CUDA in self.asked:
            raise C.EPFail("CUDNN_STATUS_EXECUTION_FAILED in Conv")
        return super().run(*given)

C.InferenceSession, C.get_available_providers = Native, lambda: [CUDA, CPU]
h200.allocate(0)
sys.stdout = io.StringIO()  # as a test runner keeps it
"""
RUNS = "ort.InferenceSession(MODEL, providers=[(CUDA, {}), CPU]).run(None, FEEDS)\n"
CHILD = f"{WITH_CUDA}sys.stdout, fails = sys.stderr, 'run'\n{RUNS}"
CASES = {
    "healthy": (RUNS + "ort.InferenceSession(MODEL, None, [CPU]).run(None, FEEDS)", ""),
    "moved": ("ort.InferenceSession(MODEL, None, [CUDA]).set_providers([CPU])", ""),
    "run": (f"fails = 'run'\n{RUNS}", "CUDNN_STATUS_EXECUTION_FAILED"),
    "start": (f"fails = 'start'\n{RUNS}", "did not start"),
    "quietly": (f"fails = 'quietly'\n{RUNS}", "did not start"),
    "never": ("ort.InferenceSession(MODEL, providers=[CPU]).run(None, FEEDS)", "none of its sessions"),
    "child": (f"subprocess.check_call([sys.executable, '-c', {CHILD!r}])", "provider failed"),
}


@pytest.mark.slow
def test_a_fallback_of_onnxruntime_to_the_cpu_is_a_failure(workspace, h200):
    workspace.write(
        "containers/ort/sdk.yaml",
        f"module: onnxruntime\nenv: {{PYTHONPATH: '{h200.parent}'}}\nsources: [{{index: onnxruntime}}]",
    )
    row = f"sdk: ort, releases: {ORT_GOOD}, device: cuda"
    for name, (code, _) in CASES.items():
        workspace.script(WITH_CUDA + code, name=name, row=row)
    workspace.write("scenarios/command/run.py", WITH_CUDA + CASES["run"][0])
    workspace.write("scenarios/command/scenario.yaml", f"command: python run.py\nmatrix: [{{{row}}}]")
    cells = workspace.run().cells
    assert len(cells) == len(CASES) + 1
    for cell in cells:
        why = CASES.get(cell["scenario"], CASES["run"])[1]
        assert cell["verdict"] == ("different" if why else "pass"), cell["summary"]
        assert why in cell["summary"] and ("fallback to the CPU" in cell["summary"]) == bool(why)


@pytest.mark.unit
@pytest.mark.parametrize(("version", "count"), [("1.13.1+cu117", -1), ("2.0.0", 0)])
def test_pytorch_1_13_counts_its_gpus_by_cuda(monkeypatch, version, count):
    cuda = types.SimpleNamespace(_device_count_nvml=lambda: 0)
    monkeypatch.setitem(sys.modules, "torch.version", types.SimpleNamespace(__version__=version))
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)
    gpu.step_in(watches_sessions=False)
    assert cuda._device_count_nvml() == count


@pytest.mark.unit
@pytest.mark.parametrize(
    ("ptx", "precision"),
    [
        ("wgmma.mma_async.sync.aligned.m64n64k8.f32.tf32.tf32", "tf32"),
        ("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", "tf32"),
        (".entry no_tf32( fma.rn.f32", None),
    ],
)
def test_tritons_kernels_say_whether_they_use_tf32(monkeypatch, ptx, precision):
    monkeypatch.setitem(sys.modules, "triton", types.ModuleType("triton"))
    monkeypatch.setattr(gpu, "_TF32_SETTINGS", {})
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    kernel = type("CompiledKernel", (), {})()
    kernel.asm = {"ptx": ptx}
    assert gpu._precision() == precision


@pytest.mark.unit
@pytest.mark.parametrize(("looks", "found"), [(6, None), (100, "it is 90% busy")])
def test_the_load_of_the_attempt_before_is_no_neighbour(nvml, monkeypatch, looks, found):
    rates = (types.SimpleNamespace(gpu=90 * (look < looks)) for look in range(200))
    monkeypatch.setattr(nvml, "nvmlDeviceGetUtilizationRates", lambda _: next(rates), raising=False)
    monkeypatch.setattr(nvidia, "pause", lambda _: None)
    assert nvidia.neighbour(nvidia.gpus()[0]) == found
