"""The commands in our messages, pasted into a shell."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import finish, wait_for
from reprogrid.support.remedies import release_option

BREAKS = "import os\nif os.environ['REPROGRID_RELEASE'] == '2.0': raise RuntimeError('tile overflow')\n"
HELD = "import os, time\nif os.path.exists({hold!a}):\n    open({seen!a}, 'w')\n    time.sleep(999)\n"


def paste(text, folder):
    command = re.search(r"(?m)reprogrid (?:run|triage|reduce|signoff|explain) .*", text)[0]
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    return subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)


def stop(process, when, how=signal.SIGINT):
    wait_for(when)
    process.send_signal(how)
    return finish(process)


@pytest.mark.slow
def test_a_stopped_run_goes_on_with_its_own_arguments(workspace, tmp_path):
    (hold := tmp_path / "hold").touch()
    workspace.script(HELD.format(hold=str(hold), seen=str(tmp_path / "seen")))
    workspace.script("raise SystemExit(1)", name="other")
    process = workspace.start("run", "case", "--release", ">=1.1,<2", "--results", "my ledger")
    stopped = stop(process, (tmp_path / "seen").exists)
    hold.unlink()
    again = paste(stopped.err, workspace.root)
    assert (stopped.status, again.returncode) == (130, 0), again
    assert "1 cell: 1 pass" in again.stdout and "1.1" in again.stdout and "my ledger" in again.stdout


@pytest.mark.slow
def test_a_stopped_sign_off_advises_itself(workspace, tmp_path):
    (hold := tmp_path / "hold").touch()
    workspace.script(HELD.format(hold=str(hold), seen=str(tmp_path / "seen")))
    words = ("signoff", "toy", "--baseline", "1.0", "--candidate", "1.1")
    stopped = stop(workspace.start(*words), (tmp_path / "seen").exists)
    hold.unlink()
    assert "the same command" in stopped.err and "--resume" not in stopped.err
    assert workspace.cli(*words).status == 0


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_triage_is_run_again(workspace, tmp_path, how):
    (hold := tmp_path / "hold").touch()
    # It fails at once on 2.0, and is held on the first release that the bisection tries.
    workspace.write("my check.py", BREAKS + HELD.format(hold=str(hold), seen=str(tmp_path / "seen")))
    words = ("triage", "my check.py", "--sdk", "toy", "--release", "2.0", "-o", "bug")
    first = workspace.start(*words, "--timeout", "999")
    wait_for((tmp_path / "seen").exists)
    assert "still writing" in workspace.cli(*words).err
    stop(first, lambda: True, how)
    hold.unlink()
    assert (
        "reproduced" in paste((workspace.root / "bug/README.md").read_text(), workspace.root / "bug").stdout
    )
    assert "results/" in workspace.cli(*words).err  # which that run has added
    (workspace.root / "bug/results").rename(workspace.root / "kept")
    assert workspace.cli(*words).status == 0
    assert (workspace.root / "bug/repro.py").exists()
    assert "in the way" in workspace.cli(*words).err


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        ("bisect", "case"),
        ("explain", "scenarios/case/scenario.yaml", "--release", "2.0"),
        ("explain", "my check.py", "--sdk", "toy", "--release", "2.0"),
        ("reduce", "scenarios/case", "--release", "2.0", "--good", "1.0", "-o", "my bug"),
    ],
)
def test_the_triage_that_a_search_points_to_runs(workspace, line):
    workspace.write("scenarios/case/scenario.yaml", "script: run.py\nmatrix:\n  - sdk: toy\n")
    for name in ("scenarios/case/run.py", "my check.py", "report/mine.py"):
        workspace.write(name, BREAKS)
    refused = workspace.cli(*line, "--results", "my ledger")
    again = paste(refused.err, workspace.root)
    assert (refused.status, again.returncode) == (2, 0), (refused, again)
    assert (workspace.root / "my ledger").exists() and not (workspace.root / "results").exists()


@pytest.mark.slow
def test_the_commands_of_a_sign_off_run(workspace):
    workspace.write("my checks/it's.py", BREAKS)
    words = ("signoff", "toy", "my checks/it's.py", "--baseline", "1.0", "--candidate", "2.0", "--json")
    for _ in range(2):  # the second time, the first triage's folder is there
        (finding,) = workspace.cli(*words).cell["findings"]
        assert paste(finding["triage"], workspace.root).returncode == 0
    assert "NO-GO" in paste(finding["rerun"], workspace.root).stdout


def test_a_build_that_only_a_path_names_is_asked_for():
    def shell(**variables):
        command = f"printf '%s|' {release_option('1.0+freeze.5d41402a')}"
        return subprocess.run(command, shell=True, env=variables, capture_output=True, text=True)

    assert shell(BUILD="my list.txt").stdout == "--release|my list.txt|"
    assert "set it to the path of 1.0+freeze.5d41402a" in shell().stderr
