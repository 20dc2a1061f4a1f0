import pytest

from gpu.bench import DATA
from reprogrid.scenario.project import Project
from reprogrid.support.errors import BadInput
from reprogrid.verdict import memcheck
from reprogrid.verdict.gpu_use import GpuUse
from reprogrid.verdict.judge import Criteria, judge
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.symptoms import FailureSpec

pytestmark = pytest.mark.unit

RAN = Observation(script="run.py", gpu=GpuUse(evidence="process"))
CLEAN = "========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors\n"


def log(name):
    return (DATA / f"logs/memcheck-{name}.log").read_text()


def printed(*lines):
    return "".join(f"========= {line}\n" for line in lines)


def judged(text, plain=RAN, failures=(), **checked):
    checked = RAN.replace(**{"memcheck": text, "sanitized": True} | checked)
    seen = memcheck.refusal(checked) or memcheck.merged(plain, checked)
    return judge(seen, Criteria(failures=failures, device="cuda"))


def test_newer_tools_word_the_fault_otherwise():
    (finding,) = memcheck.parse(log("label21").replace("Access to", "Access at")).findings
    assert finding.detail == "4 bytes, out of bounds"


@pytest.mark.parametrize(
    ("name", "kernel", "line"),
    [
        ("label21", "pixel_loss", "loss.cu:17"),
        ("label255", "pixel_loss", "loss.cu:17"),
        ("python", "gather", "run.py:9"),
    ],
)
def test_the_real_logs(name, kernel, line):
    judgement = judged(log(name), exit_code=1)
    assert (judgement.verdict, judgement.signature) == (
        "different",
        f"invalid __global__ read in kernel {kernel}",
    )
    assert judgement.summary.endswith(f": 4 bytes, out of bounds, at {line}")


def test_of_pythons_frames_only_the_scripts_are_kept():
    (found,) = memcheck.parse(log("python")).findings
    assert "<module> in run.py:14" in found.text and "PyObject_Call" not in found.text


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            [
                "Invalid __shared__ write of size 16 bytes",
                "    at copy_16(void *, const void *)+0x390 in attention.cu:97",
                "    Address 0x82 is misaligned",
                "        Device Frame: attend+0x310 in attention.cu:214",
            ],
            ("invalid __shared__ write", "attend", "attention.cu:97", "16 bytes, misaligned"),
        ),
        (
            [
                "Invalid __global__ atomic of size 4 bytes",
                "    at void at::native::<unnamed>::scatter<float, (int)4>(T1 *, Info<T1>)+0x1170",
            ],
            ("invalid __global__ atomic", "at::native::scatter", "", "4 bytes"),
        ),
        (
            ["Invalid __global__ read of size 8 bytes", "    at 0x130 in /src/loss.cu:17:ops::loss(float *)"],
            ("invalid __global__ read", "ops::loss", "loss.cu:17", "8 bytes"),
        ),
        (
            ["Out-of-range shared or local address", "    at 0x280 in void tile<(bool)0>(int)"],
            ("out-of-range shared or local address", "tile", "", ""),
        ),
    ],
)
def test_other_forms_of_a_finding(lines, expected):
    (found,) = memcheck.parse(printed(*lines)).findings
    assert (found.access, found.kernel, found.line, found.detail) == expected


def test_a_finding_adds_to_the_reported_failure():
    failed = RAN.replace(
        exit_code=1, exception_type="Error", exception="illegal address", log="illegal address"
    )
    judgement = judged(log("label255"), failed, [FailureSpec(kind="exception", log=["illegal address"])])
    assert judgement.verdict == "reproduced"
    assert judgement.signature.endswith("; also invalid __global__ read in kernel pixel_loss")


@pytest.mark.parametrize(("kernel", "verdict"), [("pixel_loss", "reproduced"), ("softmax", "different")])
def test_a_scenario_may_seek_it(kernel, verdict):
    assert (
        judged(log("label21"), failures=[FailureSpec(kind="invalid-access", log=[kernel])]).verdict == verdict
    )


@pytest.mark.parametrize(
    ("text", "checked", "verdict"),
    [
        (CLEAN, {}, "pass"),
        (printed("Program hit cudaErrorNotReady (error 600)", "    Host Frame: main") + CLEAN, {}, "pass"),
        (log("without-a-driver"), {"sanitized": False, "exit_code": 255}, "blocked"),
        (printed("Error: Device not supported.", "", "ERROR SUMMARY: 1 error"), {}, "blocked"),
        (printed("Internal Sanitizer Error: an uninitialized or internal error") + CLEAN, {}, "blocked"),
        (printed("Error: Target application terminated before first instrumented API call"), {}, "blocked"),
        (CLEAN, {"sanitized": False}, "blocked"),  # it says that all is well, and ran nothing
        (printed("COMPUTE-SANITIZER"), {"ending": "hang", "exit_code": None}, "error"),
        (printed("COMPUTE-SANITIZER"), {}, "error"),
        (CLEAN, {"exit_code": 1}, "error"),
    ],
)
def test_only_a_whole_clean_check_passes(text, checked, verdict):
    assert judged(text, **checked).verdict == verdict


@pytest.mark.parametrize(
    ("failure", "row", "complaint"),
    [
        ("{kind: invalid-access}", "device: cpu", "only in a row that runs on an NVIDIA GPU"),
        ("{kind: invalid-access}", "device: cuda, iterations: 0", "only in a row that runs on an NVIDIA GPU"),
        ("{kind: invalid-access, phase: run}", "device: cuda", "Name the kernel in 'log'"),
    ],
)
def test_a_row_that_could_never_show_one_is_refused(workspace, failure, row, complaint):
    workspace.script("", failure, row=f"sdk: toy, {row}")
    with pytest.raises(BadInput, match=complaint):
        Project(workspace.root).scenario("case")
