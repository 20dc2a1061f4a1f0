import textwrap

import numpy as np
import pytest

from helpers import is_gone
from reprogrid.runners.log import HEAD, TAIL, BoundedLog


def model(workspace, code, failure="{kind: wrong-result}", top="", row=""):
    """A stand-in model that should double its input."""
    folder = workspace.write("scenarios/case/model.toy", textwrap.dedent(code)).parent
    np.savez(folder / "inputs.npz", x=np.ones(2))
    np.savez(folder / "expected.npz", y=2 * np.ones(2))
    files = "model: model.toy\ninputs: inputs.npz\nexpected: expected.npz"
    text = f"{files}\nfailure: {failure}\n{top}\nmatrix: [{{sdk: toy, releases: 1.0, {row}}}]"
    workspace.write("scenarios/case/scenario.yaml", text)


DOUBLE = "def infer(feeds): return {'y': 2 * feeds['x']}\n"


def test_a_wrong_value_in_one_of_many_inferences_is_found(workspace):
    code = "n = iter(range(1, 999))\ndef infer(feeds): return {'y': feeds['x'] * (3 if next(n) == 77 else 2)}"
    model(workspace, code, "{kind: wrong-result, phase: inference 77}", "iterations: 200")
    assert workspace.run().cell["verdict"] == "reproduced"


@pytest.mark.slow
def test_a_crash_while_exiting_is_no_pass(workspace):
    model(workspace, DOUBLE + "import atexit, os; atexit.register(os.abort)")
    cell = workspace.run().cell
    assert (cell["verdict"], cell["signature"]) == ("different", "SIGABRT in exit")


def test_an_sdk_that_exits_with_0_halfway_is_no_pass(workspace):
    model(workspace, "import os; os._exit(0)")
    assert workspace.run().cell["verdict"] == "different"


@pytest.mark.parametrize(
    ("code", "top", "message"),
    [
        ("context.ran_on('other')\n", "", "the SDK ran on other"),
        ("", "env: {TOY_VERSION: 9.9}", "but 9.9 ran"),
    ],
)
@pytest.mark.slow
def test_another_device_or_release_is_an_error(workspace, code, top, message):
    model(workspace, code + DOUBLE, top=top)
    cell = workspace.run().cell
    assert cell["verdict"] == "error" and message in cell["summary"]


@pytest.mark.parametrize("scripted", [True, False])
@pytest.mark.slow
def test_a_slow_import_is_never_a_hang(workspace, scripted):
    top = "timeout: 2\nenv: {TOY_IMPORT: 'import time; time.sleep(3)'}"
    if scripted:
        workspace.script("import toy", "{kind: hang}", top=top)
    else:
        model(workspace, DOUBLE, "{kind: hang}", top)
    assert workspace.run().cell["verdict"] == "pass"


@pytest.mark.slow
def test_a_run_that_is_only_slow_is_no_hang(workspace):
    code = "import time\ndef infer(feeds):\n    time.sleep(0.01)\n    return {'y': 2 * feeds['x']}"
    model(workspace, code, "{kind: hang}", "timeout: 4\niterations: 100000")
    cell = workspace.run().cell
    assert cell["verdict"] == "error" and "still making progress" in cell["summary"]


@pytest.mark.slow
def test_growth_is_counted_from_after_the_import(workspace):
    top = "env: {TOY_IMPORT: \"kept = b'x' * 2**27; b'y' * 2**28\"}"
    row = "sdk: toy, releases: 1.0, params: {mib: [1, 80]}"
    code = "import os, toy\nkept = b'x' * (int(os.environ['REPROGRID_PARAM_MIB']) << 20)"
    workspace.script(code, "{kind: memory, growth_mib: 50}", top=top, row=row)
    assert {c["params"]["mib"]: c["verdict"] for c in workspace.run().cells} == {1: "pass", 80: "reproduced"}


@pytest.mark.slow
def test_the_memory_limit_counts_children_but_not_address_space(workspace):
    reserve = "import mmap; kept = mmap.mmap(-1, 8 << 30, flags=mmap.MAP_PRIVATE | 0x4000)"
    children = "import os, time\nos.fork(); os.fork()\nkept = b'x' * (90 << 20)\ntime.sleep(50)"
    for name, code in {"reserve": reserve, "children": children}.items():
        workspace.script(code, "{kind: memory}", name=name, top="limits: {memory: 200M}")
    assert workspace.run().verdicts("scenario") == {"reserve": "pass", "children": "reproduced"}


@pytest.mark.slow
def test_the_stack_limit_applies(workspace):
    code = (
        "import sys, json\nsys.setrecursionlimit(10**6)\ndef f(n): return n and list(map(f, [n - 1]))\nf(700)"
    )
    workspace.script(code, name="small", top="limits: {stack: 128KiB}")
    workspace.script(code, name="usual")
    assert workspace.run().verdicts("scenario") == {"small": "reproduced", "usual": "pass"}


def test_a_daemon_that_hides_is_killed_when_the_attempt_ends(workspace, tmp_path):
    code = f"""
        import subprocess
        child = "trap '' TERM; echo $$ > {tmp_path}/pid; exec sleep 999"
        subprocess.run(["setsid", "-f", "sh", "-c", child], env={{"PATH": "/usr/bin:/bin"}})
        subprocess.run(["sh", "-c", "until [ -s {tmp_path}/pid ]; do sleep 0.01; done"])
    """
    workspace.script(code)
    assert workspace.run().cell["verdict"] == "pass"
    assert is_gone(int((tmp_path / "pid").read_text()))


@pytest.mark.parametrize("victim", ["getpid", "getppid"])
@pytest.mark.slow
def test_a_kill_from_outside_is_an_error(workspace, victim):
    workspace.script(f"import os, time; os.kill(os.{victim}(), 9); time.sleep(99)")
    assert workspace.run().cell["verdict"] == "error"


@pytest.mark.slow
def test_a_gigabyte_of_output_is_bounded_and_its_middle_still_searched(workspace):
    code = """
        import os
        print("first")
        for n in range(1024):
            os.write(1, b"." * 2**20 + (os.urandom(4096) if n % 100 == 0 else b"") + b"\\n")
            if n == 500:
                print("\\x1b[31mdata\\x1b[0m stall\\r")
        print("last")
    """
    workspace.script(code, "{kind: exception, log: ['data stall$', last]}", top="timeout: 600")
    cell = workspace.run().cell
    log = workspace.log_of(cell)
    assert cell["verdict"] == "reproduced"
    assert log.startswith("first") and log.endswith("last\n") and len(log) < 2**20


@pytest.mark.parametrize("mode", ["a", "w"])
@pytest.mark.slow
def test_a_script_can_say_that_it_is_blocked_however_it_opens_the_file(workspace, mode):
    code = f"""
        import os, time
        for line in ("a first and rather long phase", "blocked: no nvcc"):
            with open(os.environ["REPROGRID_PHASE_FILE"], "{mode}") as file:
                file.write(line + "\\n")
            time.sleep(0.1)
    """
    workspace.script(code)
    cell = workspace.run().cell
    assert (cell["verdict"], cell["summary"]) == ("blocked", "no nvcc")


def test_a_scripts_own_source_in_a_traceback_does_not_match(workspace):
    failure = "{kind: wrong-result, log: MISMATCH}"
    workspace.script('print("MISMATCH", 1 / 0)', failure, name="raises")
    workspace.script('import warnings; warnings.warn("odd") and print("MISMATCH")', failure, name="warns")
    workspace.script('open("gone.npz")', failure, name="broken")
    assert workspace.run().verdicts("scenario") == {"raises": "different", "warns": "pass", "broken": "error"}


@pytest.mark.slow
def test_a_failure_at_an_inference_that_never_runs_is_refused(workspace):
    model(workspace, DOUBLE, "{kind: wrong-result, phase: inference 6}", "iterations: 5")
    assert workspace.run().status == workspace.cli("check").status == 2
    model(workspace, DOUBLE, "{kind: wrong-result, phase: inference 6}", "iterations: 5", "role: control")
    assert workspace.run().status == 0


def test_without_a_debugger_a_frame_is_blocked(workspace, tmp_path):
    workspace.script("import os; os.abort()", "{kind: crash, frame: abort}")
    cell = workspace.run(env={"PATH": str(tmp_path)}).cell
    assert cell["verdict"] == "blocked" and "gdb" in cell["summary"]


def test_a_shortened_log_repeats_nothing_and_keeps_the_order():
    log = BoundedLog([["A", "A"], ["C", "B"]])
    for piece in [b"A\n", b".\n" * HEAD, b"B\n", b".\n" * TAIL, b"C\n", b".\n" * 3 * TAIL]:
        for start in range(0, len(piece), 4096):
            log.add(piece[start : start + 4096])
    assert [letter for letter in log.text() if letter in "ABC"] == ["A", "C"]
