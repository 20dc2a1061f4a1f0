"""Workers and schedulers that go away."""

import signal

import psutil
import pytest

import reprogrid
from helpers import finish, is_gone, wait_for

# The first attempt at release 1.1 says who it is, and stays until it is killed.
STALLS_ONCE = """
    import os, time
    if os.environ["REPROGRID_RELEASE"] == "1.1" and not os.path.exists({marker!r}):
        open({marker!r}, "w").write(str(os.getpid()))
        time.sleep(1000)
    if os.environ["REPROGRID_RELEASE"] != "2.0":
        os.abort()
"""


def stalling(workspace):
    marker = workspace.root / "stalled"
    code = STALLS_ONCE.format(marker=str(marker))
    workspace.script(code, top="timeout: 2000", row="sdk: toy, releases: [1.0, 1.1, 2.0]")
    return lambda: int(wait_for(lambda: marker.exists() and marker.read_text()))


def recorded(workspace):
    return reprogrid.read_ledger(workspace.root / "results").records


def host_of(pid, workers):
    ancestors = {parent.pid for parent in psutil.Process(pid).parents()}
    return next(worker for worker in workers if worker.process.pid in ancestors)


def test_two_workers_give_the_verdicts_of_a_local_run_though_one_is_killed(lab, workspace):
    lab.open()
    npu, tpu = "{kind: npu, name: n}", "{kind: tpu, name: t}"
    workers = [lab.worker("a", "-j", "2", devices=f"[{npu}]"), lab.worker("b", "-j", "2", devices=f"[{tpu}]")]
    stalled = stalling(workspace)
    workspace.script("import os; os.abort()", name="on-npu", row="sdk: toy, releases: 1.0, device: npu")
    workspace.script("raise SystemExit(4)", name="on-tpu", row="sdk: toy, releases: 1.0, device: tpu")
    workspace.script("", name="on-none", row="sdk: toy, releases: 1.0, device: vpu")
    for worker in workers:
        worker.ready()

    run = lab.start_run(workspace)
    pid = stalled()
    wait_for(lambda: {"on-npu", "on-tpu", "on-none"} <= {record.scenario for record in recorded(workspace)})
    host_of(pid, workers).process.kill()
    remote = finish(run)

    assert "lost the worker" in remote.err and remote.status == 0, remote
    assert len(recorded(workspace)) == 6
    wait_for(lambda: is_gone(pid))
    workspace.write("lab.yaml", f"devices: [{npu}, {tpu}]")
    keys = ("scenario", "release", "hash", "signature", "attempts")
    assert remote.verdicts(*keys) == workspace.run().verdicts(*keys)
    assert set(remote.verdicts(*keys).values()) == {"pass", "reproduced", "different", "blocked"}


@pytest.mark.slow
def test_a_cell_that_kills_hosts_gets_two_and_its_neighbours_are_measured(lab, workspace):
    lab.open()
    workers = [lab.worker(name) for name in "abc"]
    # Its parent is the attempt's supervisor, whose parent is the worker.
    killer = f"""
        import os, psutil, time
        worker = psutil.Process(os.getppid()).ppid()
        if worker in {[worker.process.pid for worker in workers]}:
            os.kill(worker, 9)
            time.sleep(1000)
    """
    workspace.script(killer, name="a-killer", top="timeout: 2000")
    workspace.script("import time; time.sleep(0.2)", row="sdk: toy, releases: [1.0, 1.1, 2.0]")
    for worker in workers:
        worker.ready()

    result = lab.run(workspace)

    assert sorted((cell["scenario"], cell["verdict"]) for cell in result.cells) == [
        ("a-killer", "error"),
        *[("case", "pass")] * 3,
    ], result
    assert result.status == 3 and "may bring workers down" in result.out
    assert [worker.process.poll() for worker in workers].count(None) == 1


@pytest.mark.slow
def test_a_worker_that_is_stopped_hands_its_cell_to_one_that_joined_later(lab, workspace):
    lab.open()
    stalled = stalling(workspace)
    first = lab.worker("a", "-j", "1").ready()
    run = lab.start_run(workspace)
    pid = stalled()
    lab.worker("b")
    wait_for(lambda: len(recorded(workspace)) == 2)  # the first worker is full, so the second has joined

    first.process.send_signal(signal.SIGINT)

    assert finish(run).verdicts() == {"1.0": "reproduced", "1.1": "reproduced", "2.0": "pass"}
    assert first.process.wait(120) == 0 and is_gone(pid)


@pytest.mark.slow
def test_a_lost_scheduler_ends_the_run_and_the_worker_and_loses_no_finished_cell(lab, workspace):
    lab.open()
    stalled = stalling(workspace)
    worker = lab.worker("a", "-j", "2").ready()
    run = lab.start_run(workspace)
    pid = stalled()
    wait_for(lambda: len(recorded(workspace)) == 2)

    lab.scheduler.process.kill()

    result = finish(run)
    assert result.status == 3 and "lost the scheduler" in result.err and "--resume" in result.err, result
    assert {record.release: record.verdict for record in recorded(workspace)} == {
        "1.0": "reproduced",
        "2.0": "pass",
    }
    assert worker.process.wait(120) == 3 and "lost the scheduler" in worker.said
    assert is_gone(pid)
