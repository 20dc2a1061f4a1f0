"""A search's attempts: each is a fork of one import, under a supervisor that serves one after another."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from bundles import only_cell
from helpers import wait_for
from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.forks import forked

CODE = """
import json, os, time
assert not hasattr(json, "left")
json.left = True
print(os.getppid(), flush=True)
exec(open({!r}).read())
"""
UNFORKABLE = {
    "thread": "import threading, time; threading.Thread(target=time.sleep, args=(99,), daemon=True).start()",
    "device": "device = open('/dev/zero')",
    "child": "import subprocess; child = subprocess.Popen(['sleep', '99'])",
}


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def attempt(workspace, tmp_path):
    """Runs some code, and returns how it ended and its supervisor. No supervisor may outlive the server."""
    workspace.script(CODE.format(str(tmp_path / "code")), top="timeout: 1")
    cell, host = only_cell(workspace)
    workload, supervisors = host.workload(cell), set()

    def run(code=None):
        if code is not None:
            (tmp_path / "code").write_text(code)
        seen = run_attempt(cell, workload, setup, host, None).observation
        assert seen.forked
        supervisors.add(supervisor := int(seen.log.split()[0]))
        return seen.ending, supervisor

    with ExitStack() as servers:
        setup = forked(cell, host.setup(cell), servers, workload, ["json"])
        yield run
    wait_for(lambda: all(map(is_gone, supervisors)))


def test_one_supervisor_sees_every_ending(attempt):
    endings, supervisors = zip(*map(attempt, ["", "os.abort()", "time.sleep(60)", ""]), strict=True)
    assert endings == ("exit", "signal", "hang", "exit")
    assert len(set(supervisors)) == 1


def test_a_supervisor_that_died_is_replaced(attempt):
    _, first = attempt("")
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: is_gone(first))
    ending, second = attempt("")
    assert (ending, second != first) == ("exit", True)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_attempts_at_one_time_have_a_supervisor_each(attempt, tmp_path):
    (met := tmp_path / "met").mkdir()
    (tmp_path / "code").write_text(
        f"os.chdir({str(met)!r}); open(str(os.getpid()), 'w')\nwhile len(os.listdir()) < 2: time.sleep(0.01)"
    )
    with ThreadPoolExecutor(2) as pool:
        (one, first), (other, second) = pool.map(attempt, [None, None])
    assert (one, other, first != second) == ("exit", "exit", True)


def test_a_supervisor_that_dies_during_an_attempt_is_the_machines_fault(attempt):
    assert attempt("os.kill(os.getppid(), 9); time.sleep(60)")[0] == "machine"
    assert attempt("")[0] == "exit"


@pytest.fixture
def search(workspace):
    """Makes two attempts at a script, with a stand-in SDK whose import runs the given code."""

    def run(importing, code="", **keys):
        workspace.write("library/mine.py", importing)
        row = f"sdk: toy, releases: 1.0, env: {{PYTHONPATH: {workspace.root / 'library'}}}"
        workspace.script(f"import mine\n{code}", row=row, **keys)
        cell, host = only_cell(workspace)
        workload = host.workload(cell)
        with ExitStack() as servers:
            setup = forked(cell, host.setup(cell), servers, workload, ["mine"])
            return [run_attempt(cell, workload, setup, host, None).observation for _ in range(2)]

    return run


@pytest.mark.parametrize("importing", UNFORKABLE.values(), ids=UNFORKABLE)
@pytest.mark.slow
def test_a_search_forks_no_import_that_a_matrix_would_not(search, importing):
    assert [(each.forked, each.exit_code) for each in search(importing)] == [(False, 0)] * 2


def test_a_fork_in_a_sandbox_may_write_where_its_import_keeps_files_and_nowhere_else(search, tmp_path):
    importing = "import os, tempfile; folders = [os.path.expanduser('~'), tempfile.mkdtemp()]"
    code = (
        "import os\nfor each in [*mine.folders, os.environ['HOME'], os.environ['TMPDIR']]:\n"
        "    open(each + '/mine', 'w').close()\n"
        f"print('wrote', flush=True)\nopen({str(tmp_path / 'outside')!r}, 'w')"
    )
    for seen in search(importing, code, top="sandbox: true"):
        assert seen.forked and "wrote" in seen.log and str(tmp_path / "outside") in str(seen.refused)
    assert not (tmp_path / "outside").exists()
