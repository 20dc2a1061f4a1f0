"""Cells that take turns in one process or container leave each other nothing, and leave nothing behind."""

import os
import signal
import subprocess

import pytest

from helpers import CV_GOOD, finish, leftovers, wait_for

ROW = f"sdk: opencv, releases: {CV_GOOD}"
LEAVES = """
import cv2, os, socket, time
print(socket.gethostname())
open("left", "w").close()
if os.fork() == 0:
    os.setsid()
    os.execv("/bin/sleep", ["left-behind", "999"])
time.sleep(0.1)
"""
LOOKS = """
import cv2, glob, os, socket
print(socket.gethostname())
assert sorted(os.listdir()) == ["run.py", "scenario.yaml"], os.listdir()
for name in glob.glob("/proc/[0-9]*/cmdline"):
    try:
        assert not open(name, "rb").read().startswith(b"left-behind")
    except OSError:
        pass
"""


@pytest.mark.parametrize("flags", [(), ("--fresh",)], ids=["forked", "fresh"])
@pytest.mark.slow
def test_cells_share_a_container_and_see_nothing_of_each_other(workspace, debian_12, own_tmp, flags):
    others = f"assert not glob.glob({str(workspace.root / 'scenarios/[ac]*/*')!r})"
    litter = "open('/dev/shm/left', 'w').close()"
    scripts = [LEAVES, LOOKS + others, LOOKS + litter, LOOKS + "assert not os.listdir('/dev/shm')"]
    for name, code in zip("abcd", scripts, strict=True):
        workspace.script(code, name=name, row=ROW)
    cells = workspace.run("--runner", "docker", "-j", "1", *flags).cells
    assert [cell["verdict"] for cell in cells] == ["pass"] * 4, [cell["summary"] for cell in cells]
    assert cells[1]["observations"][0]["started"] == ("fresh" if flags else "forked")
    a, b, c, d = (workspace.log_of(cell).strip() for cell in cells)
    assert a == b == c != d
    assert leftovers(own_tmp, "docker") == [] and os.listdir(own_tmp) == []


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_a_harness_that_is_stopped_during_a_fork_leaves_nothing(workspace, runner, own_tmp, how):
    stubborn = "signal.signal(signal.SIGTERM, signal.SIG_IGN)\nopen('started', 'w')\ntime.sleep(999)"
    workspace.script("import cv2", name="a", row=ROW)
    workspace.script(f"import cv2, signal, time\n{stubborn}", name="b", top="timeout: 900", row=ROW)
    process = workspace.start("run", "--json", "--runner", runner, "-j", "1")
    wait_for(lambda: subprocess.run(["find", own_tmp, "-name", "started"], capture_output=True).stdout)
    assert leftovers(own_tmp, runner)
    process.send_signal(how)
    assert finish(process).cell["observations"][0]["started"] == "forked"
    wait_for(lambda: not leftovers(own_tmp, runner), 60)
