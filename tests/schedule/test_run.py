import os
import subprocess
import sys

import pytest

import reprogrid
from helpers import ORT_BAD, ORT_FIXED, ORT_GOOD, OV_BAD

BREAKS_IN_1_1 = "import os, toy\nif toy.__version__ == '1.1':\n    os.abort()"


@pytest.mark.slow
def test_reversing_a_claim_changes_no_verdict(workspace):
    workspace.gallery("ort-pad-avgpool")
    releases = [f"--release={each}" for each in (ORT_GOOD, ORT_BAD, ORT_FIXED)]
    straight = workspace.run(*releases)
    file = workspace.root / "scenarios/ort-pad-avgpool/scenario.yaml"
    file.write_text(
        file.read_text().replace("fails:", "x:").replace("passes:", "fails:").replace(" x:", " passes:")
    )
    reverse = workspace.run(*releases)
    assert (
        straight.verdicts()
        == reverse.verdicts()
        == {ORT_GOOD: "pass", ORT_BAD: "reproduced", ORT_FIXED: "pass"}
    )
    assert (straight.status, reverse.status) == (0, 1)
    assert sorted(cell["surprise"] for cell in reverse.cells) == [
        "regression",
        "unexpected fix",
        "unexpected fix",
    ]
    assert len({cell["hash"] for cell in straight.cells + reverse.cells}) == 1


def test_real_onnxruntime_and_openvino_bugs(workspace):
    names = [
        "ort-int-div-zero",
        "ort-passthrough-output",
        "ort-string-input-leak",
        "ort-transpose-cast-matmul",
    ]
    workspace.gallery(*names, "ov-mvn-sse41", "ov-reshape-stale-shape")
    result = workspace.run("--release", ORT_BAD, "--release", OV_BAD)
    assert {cell["scenario"]: (cell["verdict"], cell["signature"]) for cell in result.cells} == {
        "ort-int-div-zero": ("reproduced", "SIGFPE in inference"),
        "ort-passthrough-output": ("reproduced", "wrong-result in run: the first result changed"),
        "ort-string-input-leak": ("reproduced", "memory growth in run"),
        "ort-transpose-cast-matmul": ("reproduced", "SIGSEGV in load"),
        "ov-mvn-sse41": ("reproduced", "exception in compile: label is too far"),
        "ov-reshape-stale-shape": ("reproduced", "wrong shape in inference"),
    }
    assert not any("telemetry" in name for cell in result.cells for name in cell["environment"]["packages"])


@pytest.mark.parametrize(
    ("rows", "flags", "status"),
    [
        ("fails: 1.1", [], 0),
        ("passes: 1.1", [], 1),
        ("fails: 1.0", [], 1),
        ("role: control", [], 1),
        ("failure: {kind: hang}, fails: 1.1", [], 1),
        ("failure: {kind: hang}", [], 0),
        ("device: board, passes: '*'", [], 3),
        ("fails: 1.1}\n  - {sdk: toy, device: board", [], 0),
        ("fails: 1.1}\n  - {sdk: toy, device: board", ["--strict"], 3),
        ("fails: 1.1}\n  - {sdk: toy, env: {TOY_VERSION: 7}", [], 3),
        ("passes: 1.1}\n  - {sdk: toy, env: {TOY_VERSION: 7}", [], 1),
        ("passes: 1.1", ["case", "unknown"], 2),
        ("releases: 7", [], 2),
        ("fails: 1.1", ["--row", "2"], 2),
        ("fails: 1.1", ["--sdk", "opencv"], 2),
        ("fails: 1.1", ["--shard", "3/2"], 2),
    ],
)
def test_exit_status(workspace, rows, flags, status):
    workspace.script(BREAKS_IN_1_1, row=f"sdk: toy, {rows}")
    assert workspace.run(*flags).status == status


def test_a_flaky_failure_shows_its_share(workspace, tmp_path):
    code = f"import os\nwith open('{tmp_path}/n', 'a') as f:\n    n = f.tell(); f.write('.')\n"
    workspace.script(code + "n == 1 and os.abort()")
    (record,) = reprogrid.run("case", project=workspace.root, repeat=4).records
    assert (record.verdict, record.matched, record.attempts) == ("reproduced", 1, 4)
    assert [each.verdict for each in record.observations] == ["pass", "reproduced", "pass", "pass"]


@pytest.mark.slow
def test_the_summary_reads_without_colour_and_its_command_reruns_the_surprise(workspace):
    stick = "sdk: toy, device: ncs, failure: {kind: hang}, fails: 1.0, passes: '>=1.1'"
    workspace.script(BREAKS_IN_1_1, row="sdk: toy, passes: '*'}\n  - {" + stick)
    out = workspace.cli("run").out
    assert "\x1b" not in out and "case (report) pass REPRO! pass" in " ".join(out.split())
    assert "broke in 1.1, fixed in 2.0" in out
    assert "hangs on 1.0, fixed in 1.1 (reported, not measured)" in out and "Plug in a Movidius" in out
    (command,) = [line.split() for line in out.splitlines() if line.strip().startswith("reprogrid run")]
    assert workspace.run(*command[2:]).cell["surprise"] == "regression"


@pytest.mark.slow
def test_a_log_cannot_command_a_terminal_or_a_ci_runner(workspace):
    code = r"raise SystemExit('\x1b]0;x\x07 ##[error]boo\x08\n::add-mask::x ##[group]')"
    workspace.script(code, top='title: "\\n::error::x"', row="sdk: toy, releases: 1.0, passes: 1.0")
    for result in (workspace.cli("run"), workspace.run(), workspace.cli("list")):
        text = result.out + result.err
        assert not any(bad in text for bad in ("\x1b", "\x08", "##["))
        assert not any(line.strip().startswith("::") for line in text.splitlines())


def test_nox_sessions_pass_arguments_and_skip_what_was_not_measured(workspace):
    workspace.write("noxfile.py", "import reprogrid.nox\nreprogrid.nox.add_sessions()")
    workspace.script(BREAKS_IN_1_1, name="plain", row="sdk: toy, passes: '*'")
    workspace.script(
        BREAKS_IN_1_1, name="stick", row="sdk: toy, device: ncs}\n  - {sdk: toy, role: control, releases: 1.0"
    )

    workspace.script(
        BREAKS_IN_1_1, name="bad-control", row="sdk: toy, device: ncs}\n  - {sdk: toy, role: control"
    )

    def nox(*arguments):
        command = [sys.executable, "-m", "nox", "-s", *arguments]
        done = subprocess.run(command, cwd=workspace.root, env=os.environ, capture_output=True, text=True)
        return done.returncode, done.stderr.splitlines()[-1]

    assert nox("repro-plain")[0] == 1
    assert "successful" in nox("repro-plain", "--", "--release", "2.0")[1]
    status, last_line = nox("repro-stick")
    assert status == 0 and "skipped" in last_line and "no ncs device" in last_line
    assert nox("repro-bad-control")[0] == 1
    assert nox("repro-stick", "--", "--strict")[0] == 1
