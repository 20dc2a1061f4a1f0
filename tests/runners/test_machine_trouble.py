"""What the machine or a scenario's pattern does is not held against the SDK."""

import os
import signal
import time

import pytest

from helpers import finish, wait_for
from reprogrid.runners.progress import Progress

# It needs 0.3 s of a core once it has been let go, and the timeout is 2 s.
WORK = """
    import os, pathlib, time
    pathlib.Path({folder!r}, "pid").write_text("{{}} {{}}".format(os.getpid(), os.getppid()))
    os.kill(os.getpid(), 19)
    until = time.process_time() + 0.3
    while time.process_time() < until:
        pass
"""


@pytest.mark.parametrize("whole_machine", [False, True])
@pytest.mark.slow
def test_time_spent_suspended_is_no_hang(workspace, tmp_path, whole_machine):
    workspace.script(WORK.format(folder=str(tmp_path)), "{kind: hang}", top="timeout: 2")
    harness = workspace.start("run", "--json")
    attempt, supervisor = map(
        int, wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text().split())
    )
    others = [supervisor, harness.pid] if whole_machine else []
    for pid in others:
        os.kill(pid, signal.SIGSTOP)
    time.sleep(3)
    for pid in [*others, attempt]:
        os.kill(pid, signal.SIGCONT)
    assert finish(harness).cell["verdict"] == "pass"


@pytest.mark.parametrize("code", ["while True: pass", "import time; time.sleep(99)"])
@pytest.mark.slow
def test_a_real_hang_is_one_whether_it_spins_or_sleeps(workspace, code):
    workspace.script(code, "{kind: hang}", top="timeout: 1")
    assert workspace.run().cell["verdict"] == "reproduced"


@pytest.mark.unit
def test_time_that_the_supervisor_reports_as_lost_does_not_count():
    progress = Progress()
    progress.note({"event": "phase", "name": "load"})
    progress.working = progress.in_phase = 10
    progress.note({"event": "pulse", "lost": 4, "peak_kib": 0})
    progress.note({"event": "pulse", "lost": 7, "peak_kib": 0})
    assert (progress.working, progress.in_phase) == (3, 3)


@pytest.mark.slow
def test_a_pattern_that_backtracks_for_ever_is_an_error_that_names_it(workspace):
    workspace.script("print('a' * 80 + '!')", "{kind: wrong-result, log: '^(a+)+$'}")
    cell = workspace.run().cell
    assert cell["verdict"] == "error" and "^(a+)+$" in cell["summary"]
