"""With real processes, on a device that the lab file declares."""

import json

import pytest

from helpers import finish, is_gone, wait_for

ROW = "sdk: toy, releases: '*', device: board"


@pytest.mark.slow
def test_two_harnesses_never_share_a_device(workspace, tmp_path):
    workspace.write("lab.yaml", "devices: [{kind: board, name: one}]")
    note = f"open('{tmp_path}/turns', 'a').write"
    workspace.script(f"import time; {note}('('); time.sleep(0.2); {note}(')')", row=ROW)
    results = [finish(each) for each in [workspace.start("run", "--json", "-j", "4") for _ in range(2)]]
    assert [each.status for each in results] == [0, 0]
    assert (tmp_path / "turns").read_text() == "()" * 6


@pytest.mark.slow
def test_kill_9_frees_the_lease_but_only_once_the_attempt_is_gone(workspace, tmp_path):
    workspace.write("lab.yaml", "devices: [{kind: board, name: one}]")
    pid = tmp_path / "pid"
    holder = f"import os, time; open('{pid}', 'w').write(str(os.getpid())); time.sleep(999)"
    workspace.script(holder, name="holder", top="timeout: 900", row=ROW)
    workspace.script(
        f"import os; assert not os.path.exists('/proc/' + open('{pid}').read())", name="next", row=ROW
    )
    first = workspace.start("run", "holder", "--release", "1.0")
    wait_for(lambda: pid.exists() and pid.read_text())
    assert "one (board): in use" in workspace.cli("doctor").out
    second = workspace.start("run", "--json", "next", "--release", "1.0")
    first.kill()
    finish(first)
    assert finish(second).cell["verdict"] == "pass"
    assert is_gone(int(pid.read_text()))


@pytest.mark.slow
def test_a_verdict_stands_when_the_device_dies_of_it_and_the_rest_is_error(workspace, tmp_path):
    sick = tmp_path / "sick"
    workspace.write("lab.yaml", f"devices: [{{kind: board, name: one, check: 'test ! -e {sick}'}}]")
    workspace.script(f"import os; open('{sick}', 'w'); os.abort()", row=ROW)
    result = workspace.run("-j", "1")
    assert (result.status, result.verdicts()) == (3, {"1.0": "reproduced", "1.1": "error", "2.0": "error"})
    assert "quarantined after this attempt" in result.cells[0]["observations"][0]["notes"][0]
    sick.unlink()
    assert "one (board): quarantined" in workspace.cli("doctor").out
    assert "one (board): healthy" in workspace.cli("doctor", "--restore", "one").out


@pytest.mark.slow
def test_the_labs_reset_command_revives_a_device(workspace, tmp_path):
    sick = tmp_path / "sick-one"
    commands = f"check: 'test ! -e {sick}', reset: 'rm {tmp_path}/sick-$REPROGRID_DEVICE_NAME'"
    workspace.write("lab.yaml", f"devices: [{{kind: board, name: one, {commands}}}]")
    workspace.script(f"import os; open('{sick}', 'x'); os.abort()", row=ROW)
    assert set(workspace.run().verdicts().values()) == {"reproduced"}


def test_doctor_says_what_would_unblock_which_cells(workspace):
    workspace.script("", name="stick", row="sdk: toy, releases: '*', device: {kind: coral, tags: none}")
    workspace.script("", name="plain")
    found = json.loads(workspace.cli("doctor", "--json").out)
    ((remedy, cells),) = found["blocked"].items()
    assert "Plug in a Coral" in remedy and cells == {"stick": 3}
    assert (found["runnable"], found["cells"]) == (1, 4)
