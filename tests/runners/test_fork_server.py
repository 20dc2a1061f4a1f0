"""A search's attempts: each is a fork of one import, under a keeper that serves one after another."""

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


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def attempt(workspace, tmp_path):
    """Runs some code, and returns how it ended and its keeper. No keeper may outlive the server."""
    workspace.script(CODE.format(str(tmp_path / "code")), top="timeout: 1")
    cell, host = only_cell(workspace)
    workload, keepers = host.workload(cell), set()

    def run(code=None):
        if code is not None:
            (tmp_path / "code").write_text(code)
        seen = run_attempt(cell, workload, setup, host, None).observation
        assert seen.forked
        keepers.add(keeper := int(seen.log.split()[0]))
        return seen.ending, keeper

    with ExitStack() as servers:
        setup = forked(cell, host.setup(cell), servers, workload, ["json"])
        yield run
    wait_for(lambda: all(map(is_gone, keepers)))


def test_one_keeper_sees_every_ending(attempt):
    endings, keepers = zip(*map(attempt, ["", "os.abort()", "time.sleep(60)", ""]), strict=True)
    assert endings == ("exit", "signal", "hang", "exit")
    assert len(set(keepers)) == 1


def test_a_keeper_that_died_is_replaced(attempt):
    _, first = attempt("")
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: is_gone(first))
    ending, second = attempt("")
    assert (ending, second != first) == ("exit", True)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_attempts_at_one_time_have_a_keeper_each(attempt, tmp_path):
    (met := tmp_path / "met").mkdir()
    (tmp_path / "code").write_text(
        f"os.chdir({str(met)!r}); open(str(os.getpid()), 'w')\nwhile len(os.listdir()) < 2: time.sleep(0.01)"
    )
    with ThreadPoolExecutor(2) as pool:
        (one, first), (other, second) = pool.map(attempt, [None, None])
    assert (one, other, first != second) == ("exit", "exit", True)
