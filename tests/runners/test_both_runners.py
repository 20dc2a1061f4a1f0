"""The same attempts, as real processes and in real containers, must get the same verdicts."""

import os
import signal
import subprocess

import pytest

from helpers import CV_BAD, CV_GOOD, finish, leftovers, wait_for

ROW = f"sdk: opencv, releases: {CV_GOOD}"
MARK = "import os\nopen(os.environ['REPROGRID_PHASE_FILE'], 'a').write('inference 2\\n')\n"
HOG = "import time\nkept = []\nfor _ in range(200):\n    kept.append(b'x' * 2**23)\n    time.sleep(0.002)"
CASES = {
    "pass": ("import cv2", "{kind: crash}", "", "pass", None),
    "segv": (
        "import ctypes; ctypes.string_at(0)",
        "{kind: crash, signal: SEGV}",
        "",
        "reproduced",
        "SIGSEGV in run",
    ),
    "raised": ("import os; os.kill(os.getpid(), 11)", "{kind: crash}", "", "reproduced", "SIGSEGV in run"),
    "abort": ("import os; os.abort()", "{kind: crash, signal: SIGSEGV}", "", "different", "SIGABRT in run"),
    "exit-139": ("raise SystemExit(139)", "{kind: crash}", "", "different", "exit status 139 in run"),
    "hang": (
        MARK + "import time; time.sleep(999)",
        "{kind: hang, phase: inference 2}",
        "timeout: 2",
        "reproduced",
        "hang in inference",
    ),
    "memory": (HOG, "{kind: memory}", "limits: {memory: 200MiB}", "reproduced", "memory limit in run"),
    "frame": (
        "import os; os.abort()",
        "{kind: crash, frame: abort}",
        "",
        "reproduced",
        "SIGABRT in run, at abort",
    ),
    "other-frame": (
        "import os; os.abort()",
        "{kind: crash, frame: Forward_cpu}",
        "",
        "different",
        "SIGABRT in run",
    ),
}


@pytest.mark.needs("gdb")
def test_every_kind_of_ending(workspace, runner, own_tmp):
    for name, (code, failure, top, _, _) in CASES.items():
        workspace.script(code, failure, name=name, top=top, row=ROW)
    cells = {cell["scenario"]: cell for cell in workspace.run("--runner", runner).cells}
    assert {name: (cell["verdict"], cell["signature"]) for name, cell in cells.items()} == {
        name: case[3:] for name, case in CASES.items()
    }
    assert {cell["runner"] for cell in cells.values()} == {runner}
    crash, hang = (cells[name]["observations"][0] for name in ("segv", "hang"))
    assert "in string_at" in crash["python_stack"] and "ffi_call" in crash["native_stack"]
    assert 'run.py", line 3' in hang["python_stack"] and "sleep" in hang["native_stack"]
    assert leftovers(own_tmp, runner) == []
    assert os.listdir(own_tmp) == []


@pytest.mark.slow
def test_a_real_wrong_result_and_a_real_segfault(workspace, runner):
    workspace.gallery("cv-stack-reducesum", "cv-reduce-const-segv")
    result = workspace.run("--runner", runner, "--release", CV_GOOD, "--release", CV_BAD)
    assert result.verdicts("scenario", "release") == {
        ("cv-stack-reducesum", CV_GOOD): "pass",
        ("cv-stack-reducesum", CV_BAD): "reproduced",
        ("cv-reduce-const-segv", CV_GOOD): "different",
        ("cv-reduce-const-segv", CV_BAD): "reproduced",
    }
    assert result.status == 0


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_stopped_harness_leaves_nothing_and_loses_nothing(workspace, runner, own_tmp, how):
    stubborn = """
        import os, signal, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if os.fork() == 0:
            os.setsid()
            if os.fork():
                os._exit(0)
            open("started", "w").close()
        time.sleep(999)
    """
    workspace.script("", name="a-quick", row=ROW)
    workspace.script(stubborn, name="b-stubborn", top="timeout: 900", row=ROW)
    process = workspace.start("run", "--json", "--runner", runner, "-j", "1")
    wait_for(lambda: subprocess.run(["find", own_tmp, "-name", "started"], capture_output=True).stdout)
    assert leftovers(own_tmp, runner)
    process.send_signal(how)
    result = finish(process)
    assert result.status == (-9 if how == signal.SIGKILL else 130)
    wait_for(lambda: not leftovers(own_tmp, runner), 60)
    (ledger,) = workspace.root.glob("results/*/cells.jsonl")
    assert ledger.read_text().count("\n") == 1 and result.cell["scenario"] == "a-quick"


@pytest.mark.slow
def test_an_attempt_sees_no_token_and_no_gpu_and_cannot_spoil_its_folder(workspace, runner):
    code = """
        import os, sys
        assert "SECRET_TOKEN" not in os.environ and os.environ["OPENBLAS_X"] == "kept"
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and os.environ["CUDA_VISIBLE_DEVICES"] == ""
        assert os.environ["REPROGRID_PARAM_SIZE"] == "3" and os.environ["MINE"] == "1.10"
        assert sys.stdin.read() == ""
        os.remove("run.py")
    """
    workspace.script(code, top="env: {MINE: 1.10}", row=ROW + ", params: {size: 3}")
    result = workspace.run("--runner", runner, env={"SECRET_TOKEN": "x", "OPENBLAS_X": "kept"})
    assert result.cell["verdict"] == "pass", result.cell["summary"]
    assert (workspace.root / "scenarios/case/run.py").exists()
