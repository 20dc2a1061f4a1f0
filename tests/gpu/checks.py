"""What must hold on a machine with an NVIDIA GPU. Each check's docstring is its line in the report."""

import json

import psutil

from gpu.bench import Blocked
from helpers import finish, is_gone, wait_for

CHECKS = {}


def check(*modules):
    def register(function):
        def run(bench):
            bench.require(*modules)
            function(bench)

        CHECKS[function.__name__.replace("_", "-")] = run, function.__doc__
        return function

    return register


def attempt(cell):
    return cell["observations"][0]


def assert_healthy(bench):
    gpus = bench.gpus()
    assert gpus and all(each["health"] == "healthy" for each in gpus), gpus


@check()
def doctor(bench):
    """doctor finds the GPU, healthy"""
    assert_healthy(bench)


@check()
def founding(bench):
    """With the machine's toolkit, both founding CUDA analogues reproduce and their controls pass"""
    chosen = ("caffe-fcn16s-cuda77", "caffe-gp100", "--sdk", "cuda", "--release", bench.toolkit())
    cells = bench.expect("reproduced pass reproduced pass", *chosen)
    assert attempt(cells[0])["notes"] == ["Xid 31 (application fault)"], attempt(cells[0])


@check("torch", "triton")
def faults(bench):
    """An assert, a stray read, a lack of memory and a long kernel reproduce, and the GPU stays in service"""
    cells = bench.expect("reproduced " * 4 + "pass", "long-kernel", "stray-read", "too-large", "void-label")
    assert "Xid 31 (application fault)" in attempt(cells[1]).get("notes", []), attempt(cells[1])
    assert_healthy(bench)


@check("torch")
def healthy(bench):
    """Healthy scripts pass, however briefly they use the GPU, and a CPU row sees none"""
    brief, on_cpu, large = bench.expect("pass pass pass", "brief", "cpu-row-sees-gpu", "needs-8gib")
    assert attempt(brief)["gpu"]["evidence"] and "gpu" not in attempt(on_cpu)
    assert 8192 < attempt(large)["gpu"]["peak_mib"] < 12288, attempt(large)


@check("jax")
def jax(bench):
    """JAX passes, and the pool that it reserves is no leak"""
    *_, reserving = bench.expect("pass pass pass", "jax-matmul", "jax-pool")
    assert attempt(reserving)["gpu"]["pool_mib"] > 0, attempt(reserving)


@check("torch")
def leases(bench):
    """A second run waits for the GPU, and passes once the first has been killed, which leaves nothing"""
    mark = bench.root / "holder"
    start = f"import os, pathlib, time, torch\ntorch.ones(1, device='cuda')\nmark = pathlib.Path('{mark}')\n"
    row = "sdk: torch, device: cuda, timeout: 600"
    bench.script(start + "mark.write_text(str(os.getpid()))\ntime.sleep(600)", name="holder", row=row)
    bench.script(start + "assert not os.path.exists('/proc/' + mark.read_text())", name="waiter", row=row)
    with bench.start("run", "holder") as holder:
        try:
            pid = int(wait_for(lambda: mark.exists() and mark.read_text()))
            waiter = bench.start("run", "--json", "waiter")
            wait_for(lambda: any("leases" in each.path for each in psutil.Process(waiter.pid).open_files()))
        finally:
            holder.kill()
    cell = finish(waiter).cell
    assert cell["verdict"] == "pass" and is_gone(pid), cell["summary"]


@check("torch")
def leak(bench):
    """16 GiB kept on the GPU is memory growth"""
    if bench.gpus()[0]["memory_mib"] < 18 << 10:
        raise Blocked("the GPU has less than 18 GiB")
    (cell,) = bench.expect("reproduced", "gpu-leak")
    assert cell["signature"] == "GPU memory growth in run", cell["summary"]
    assert 16000 < attempt(cell)["gpu"]["growth_mib"] < 18000, attempt(cell)


@check("torch")
def never_on_gpu(bench):
    """A cuda row whose script only uses the CPU is an error"""
    (cell,) = bench.expect("error", "never-on-gpu")
    assert "nothing shows that the attempt used the GPU" in cell["summary"], cell["summary"]


@check("torch")
def neighbour(bench):
    """A cell that a neighbour starves of memory is an error that says so"""
    with bench.neighbour():
        (cell,) = bench.expect("error", "needs-8gib")
    assert cell["error_cause"] == "machine" and "the GPU is shared" in cell["summary"], cell["summary"]


@check("torch")
def tf32(bench):
    """A convolution is judged by the precision that it was computed in, and an error of 2% still shows"""
    cells = bench.expect("pass pass reproduced", "tf32")
    assert [attempt(cell)["precision"] for cell in cells[:2]] == ["tf32", "single"]


@check("torch")
def memory_gate(bench):
    """A candidate that takes four times the GPU's memory is a no-go"""
    result = bench.cli("signoff", "twins", "--baseline", "1.0", "--candidate", "2.0", "--json")
    found = [(each["outcome"], each["phase"]) for each in result.cells[-1]["findings"]]
    assert ("more-memory", "gpu-memory") in found, found


@check()
def sanitize_program(bench):
    """compute-sanitizer names the kernel and the line of a program that reads one element too far"""
    _, cell = bench.expect("pass reproduced", "label-21", "--release", bench.toolkit())
    assert "invalid __global__ read in kernel pixel_loss" in cell["signature"], cell["signature"]
    assert "loss.cu:17" in cell["summary"] and attempt(cell)["exit_code"] == 0, cell["summary"]


@check("torch", "triton")
def sanitize_python(bench):
    """--sanitize finds such a read in a Triton kernel, which passes without it"""
    bench.expect("pass pass", "one-past")
    _, cell = bench.expect("pass different", "one-past", "--sanitize")
    assert cell["signature"] == "invalid __global__ read in kernel gather", cell["signature"]


@check("torch", "triton")
def triage(bench):
    """Triage of a stray read names the kernel, the true Python line, the GPU, the driver and CUDA"""
    gpu, release = bench.gpus()[0], bench.cells("brief")[0]["release"]
    chosen = ("--sdk", "torch", "--release", release, "--device", "cuda")
    result = bench.cli("triage", "scenarios/stray-read/run.py", *chosen, "-o", "stray-read-report")
    assert result.status == 0, result.err
    report = (bench.root / "stray-read-report/README.md").read_text().replace("\\", "")
    for fact in (
        "in kernel gather",
        "gather[(1,)]",
        gpu["model"],
        gpu["driver"],
        f"CUDA {gpu['cuda_version']}",
    ):
        assert fact in report.partition("## Where it fails on the GPU")[2], f"the report lacks {fact}"


@check()
def reduce(bench):
    """The bundle of the FCN-16s kernel reproduces, and its report names the GPU and the driver"""
    gpu, chosen = bench.gpus()[0], ("--row", "kernel", "--release", bench.toolkit())
    result = bench.cli("reduce", "caffe-fcn16s-cuda77", *chosen, "-o", "kernel-report", "--json")
    assert result.status == 0, result.err
    report = (bench.root / "kernel-report/README.md").read_text()
    assert gpu["model"] in report and gpu["driver"] in report, "the report lacks the GPU or the driver"


@check()
def onnxruntime(bench):
    """onnxruntime's nodes are counted by device, and a model wholly on the CPU is an error (downloads)"""
    whole, mixed = bench.expect("error pass", "placement", "--release", "1.23.2")
    assert (attempt(whole)["nodes"], attempt(mixed)["nodes"]) == ({"cpu": 1}, {"cpu": 1, "cuda": 1})
    bench.expect("error pass", "placement", "--release", "1.23.2", "--sanitize")  # without its arena


@check()
def container(bench):
    """In a container too, the attempt is seen on the GPU (downloads)"""
    _, cell = bench.expect("error pass", "placement", "--release", "1.23.2", "--runner", "docker")
    assert attempt(cell)["gpu"]["evidence"] in ("process", "context"), json.dumps(attempt(cell)["gpu"])
