"""Runs on a lab in good health."""

import os
import re
import secrets
import shutil
import signal
import sys
import zipfile
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

import reprogrid
from helpers import ORT_GOOD, finish, is_gone, wait_for
from reprogrid.cluster.fit import appraise
from reprogrid.execution.host import Host
from reprogrid.scenario.project import Project
from reprogrid.schedule.plan import Selection, plan

SEGFAULT = "import ctypes; ctypes.string_at(0)"


@pytest.mark.slow
def test_files_travel_and_records_come_back_as_a_local_run_gives_them(steady, workspace):
    workspace.write("common/words.py", "WORD = 'from next door'")
    workspace.write(
        "common/build.py",
        "import words\nopen('built.txt', 'w').write(words.WORD + ', by ' + __file__)",
    )
    tool = workspace.write("scenarios/case/bin/tool é.sh", "#!/bin/sh\necho the tool ran")
    tool.chmod(0o755)
    (workspace.root / "scenarios/case/large.bin").write_bytes(os.urandom(9 << 20))
    code = """
        import os
        os.system("'bin/tool é.sh'")
        print(os.path.getsize("large.bin"), open("built.txt").read())
    """
    workspace.script(code, "{kind: wrong-result, log: from next door}", top="build: ../../common/build.py")
    workspace.write("scenarios/model/model.py", f"def infer(feeds): pass\n{SEGFAULT}")
    workspace.write(
        "scenarios/model/scenario.yaml",
        "{model: model.py, iterations: 0, failure: {kind: crash}, matrix: [{sdk: toy, releases: 1.1}]}",
    )

    away = steady.start_run(workspace)
    local, remote = workspace.run(), finish(away)

    def essence(result):
        keys = ("verdict", "hash", "signature", "summary", "attempts")
        return {cell["scenario"]: [cell[key] for key in keys] for cell in result.cells}

    assert remote.verdicts("scenario") == {"case": "reproduced", "model": "reproduced"}, remote
    assert essence(remote) == essence(local)
    log = workspace.log_of(next(cell for cell in remote.cells if cell["scenario"] == "case"))
    assert f"the tool ran\n{9 << 20} from next door, by <project>/" in log
    (built,) = steady.root.glob("*/cache/workloads/build-*/files/built.txt")
    assert str(steady.root) in built.read_text()  # it was the worker's copy that ran


@pytest.mark.slow
def test_a_rerun_measures_again_with_the_files_as_they_are_now(steady, workspace):
    def run():
        done = reprogrid.run(project=workspace.root, cluster=steady.address)
        return done.records[0].verdict

    flag = workspace.root / "flag"
    workspace.script(f"import os\nif os.path.exists({str(flag)!r}): os.abort()")
    assert run() == "pass"
    flag.touch()
    assert run() == "reproduced"
    for copy in steady.root.glob("*/cache/workloads/transfer-*/scenarios/case/run.py"):
        copy.write_text("")
    assert run() == "reproduced"  # a damaged copy is sent again
    workspace.script("print('mended')")
    assert run() == "pass"


@pytest.mark.slow
def test_cells_go_to_the_device_they_need_and_the_rest_are_blocked(steady, workspace):
    workspace.write("scenarios/case/run.py", "")
    workspace.write(
        "scenarios/case/scenario.yaml",
        """
        script: run.py
        failure: {kind: crash}
        matrix:
          - {sdk: toy, releases: 1.0, device: {kind: npu, each: model}}
          - {sdk: toy, releases: 1.0, device: tpu}
          - {sdk: toy, releases: 1.0, threads: 4096}
          - {sdk: toy, releases: 1.0, inputs: {vendor: secret.npz}}
        """,
    )
    workspace.script("", name="bad", top="build: build.py")
    workspace.write("scenarios/bad/build.py", "raise SystemExit('no luck')")

    result = steady.run(workspace)

    cells = {(cell["row"], cell["device_model"]): cell for cell in result.cells}
    assert [cells[1, model]["hardware"]["name"] for model in ("N1", "N2")] == ["left", "right"], result
    for row, reason in ((2, "no tpu device"), (3, "needs 4096 cores"), (4, "secret.npz is missing")):
        assert (cells[row, None]["verdict"], cells[row, None]["attempts"]) == ("blocked", 0)
        assert reason in cells[row, None]["summary"] and cells[row, None]["hash"]
    assert result.status == 2 and "bad/build.py failed: no luck" in result.err


def test_a_cell_goes_to_the_host_that_has_its_environment(steady, workspace):
    def host_of(warm):
        for server in (steady.a, steady.b):
            shutil.rmtree(server.home / "cache/environments", ignore_errors=True)
        folder = steady.root / warm / "cache/environments/toy-1.0-0"
        folder.mkdir(parents=True)
        (folder / "entry.json").touch()
        return reprogrid.run(project=workspace.root, cluster=steady.address).records[0].hardware.name

    workspace.script("", row="sdk: toy, releases: 1.0, device: npu")
    assert [host_of("a"), host_of("b")] == ["left", "right"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_stopping_a_run_stops_its_cells_and_keeps_the_finished_ones(steady, workspace, number):
    started = workspace.root / "started"
    code = f"""
        import os, time
        if os.environ["REPROGRID_RELEASE"] == "1.1" and not os.path.exists({str(started)!r}):
            open({str(started)!r}, "w").write(str(os.getpid()))
            time.sleep(1000)
    """
    workspace.script(code, top="timeout: 2000", row="sdk: toy, releases: [1.0, 1.1]")
    run = steady.start_run(workspace)
    pid = int(wait_for(lambda: started.exists() and started.read_text()))
    wait_for(lambda: reprogrid.read_ledger(workspace.root / "results").records)

    run.send_signal(number)

    assert finish(run).status == (130 if number == signal.SIGINT else -number)
    wait_for(lambda: is_gone(pid))
    resumed = reprogrid.run(project=workspace.root, cluster=steady.address, resume=True)
    assert [record.verdict for record in resumed.records] == ["pass", "pass"]
    assert len(reprogrid.read_ledger(workspace.root / "results").records) == 2


def test_each_server_opens_one_port_and_that_on_loopback(steady):
    for server in steady.servers:
        sockets = psutil.Process(server.process.pid).net_connections()
        assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]


@pytest.mark.slow
def test_a_candidate_wheel_is_installed_from_the_workers_own_copy(lab, workspace):
    lab.open()
    cache = Path(os.environ["REPROGRID_CACHE"])  # the shared one, which spares installing a Python
    worker = workspace.start("worker", lab.address)  # it must reach the index
    lab.processes.append(worker)
    token = secrets.token_hex(8)
    wheel = workspace.root / f"onnxruntime-{ORT_GOOD}-py3-none-any.whl"
    info = f"onnxruntime-{ORT_GOOD}.dist-info"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("candidate.py", f"TOKEN = '{token}'")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {ORT_GOOD}")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
        archive.writestr(f"{info}/RECORD", "")
    workspace.write("containers/shipped/sdk.yaml", "{module: candidate, sources: [{index: onnxruntime}]}")
    code = "import candidate; print(candidate.TOKEN)"
    workspace.script(code, f"{{kind: wrong-result, log: '{token}'}}", row="sdk: shipped")
    assert worker.stdout.readline().startswith("Joined")

    cell = workspace.run("--cluster", lab.address, "--release", wheel).cell

    assert (cell["verdict"], cell["environment"]["wheel"]) == ("reproduced", wheel.name), cell
    (environment,) = (cache / "environments").glob(f"shipped-{cell['release']}-*")
    (origin,) = environment.glob("venv/lib/*/site-packages/*.dist-info/direct_url.json")
    (sent,) = re.findall(r"/(transfer-\w+)/", origin.read_text())
    for folder in (environment, cache / "workloads" / sent):
        shutil.rmtree(folder)


def test_a_file_that_differs_on_the_worker_gives_an_error_not_a_verdict(steady, workspace):
    # One absolute path, with other content in every process: as on two hosts with different disks.
    workspace.script(SEGFAULT, top="inputs: /proc/self/cmdline")
    (record,) = reprogrid.run(project=workspace.root, cluster=steady.address).records
    assert record.verdict == "error" and "not the same on the worker" in record.summary


def test_another_build_in_the_same_interpreter_does_not_fit(workspace):
    workspace.write(
        "containers/own/sdk.yaml", f"{{module: idna, sources: [{{interpreter: {sys.executable}}}]}}"
    )
    workspace.script("", row="sdk: own")
    host = Host(workspace.root)
    (cell,) = plan(Project(workspace.root), Selection(), host.catalogue, host.device_pool.devices).cells

    assert appraise(cell, host).lacks == ()
    (lack,) = appraise(replace(cell, release=replace(cell.release, digest="other")), host).lacks
    assert "holds another build of own" in lack


@pytest.mark.slow
def test_a_sign_off_is_screened_and_confirmed_on_the_workers(steady, workspace):
    import numpy as np

    healthy = "def infer(feeds): return {'y': 2 * feeds['x']}"
    codes = {f"m{n}.toy": f"# {n}\n{healthy}" for n in range(10)}
    codes["crash.toy"] = (
        f"import os\nif release == '2.0': print('last words', flush=True); os.abort()\n{healthy}"
    )
    names = [workspace.write(f"models/{name}", code) for name, code in codes.items()]
    np.savez(workspace.root / "models/inputs.npz", x=np.ones(4, np.float32))
    words = ("signoff", "toy", *names, "--baseline", "1.0", "--candidate", "2.0", "--json")
    result = finish(steady.start(workspace.root, *words, "--cluster", steady.address))
    *passing, crash = result.cell["findings"]
    assert (result.status, crash["outcome"]) == (1, "regression")
    assert [each["outcome"] for each in passing] == ["passing"] * 10
    assert "last words" in (workspace.root / crash["candidate"]["log"]).read_text()
    assert "screening 11 models" in steady.a.said + steady.b.said and "screening" not in result.err
