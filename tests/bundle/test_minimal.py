"""minimal.py fails on the bad release and passes on the good one, or else its README says so."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from bundles import reported
from helpers import ORT_BAD, ORT_GOOD, STANDINS
from reprogrid.execution.host import Host
from reprogrid.scenario.project import Project
from reprogrid.schedule.plan import Selection, plan
from reprogrid.support.concurrency import time_limit

slow = pytest.mark.slow

PAD = """<ir_version: 8, opset_import: ["" : 17]>
g (float[1,1,2,2] x) => (float[1,1,2,2] y) <int64[8] border = {0, 0, 1, 1, 0, 0, 1, 1}> {
    padded = Pad(x, border)
    y = AveragePool<kernel_shape=[3, 3], pads=[0, 0, 0, 0]>(padded)
}"""
# What the stand-in does on release 1.1, and the scenario's keys.
KINDS = {
    "sequence": ("return {'y': feeds['x'] * (calls != [1, 1])}", "failure: {kind: wrong-result}"),
    "crash": ("os.abort()", "failure: {kind: crash, signal: SIGABRT}"),
    "exception": ("raise KeyError('tile')", "failure: {kind: exception, log: tile}"),
    "hang": ("time.sleep(999)", "failure: {kind: hang}\ntimeout: 2"),
    "memory": ("kept.append(b'x' * 2**20)", "failure: {kind: memory, growth_mib: 40}\niterations: 80"),
    "variable": (
        "b'MALLOC_PERTURB_=7' in open('/proc/self/environ', 'rb').read() and os.abort()",
        "failure: {kind: crash}\nenv: {MALLOC_PERTURB_: 7}",
    ),
    "stack": (
        "resource.getrlimit(resource.RLIMIT_STACK)[0] == 2**20 and os.abort()",
        "failure: {kind: crash}\nlimits: {stack: 1MiB}",
    ),
    "options": (
        "(context.options, context.threads) == ({'tile': 3}, 1) and os.abort()",
        "failure: {kind: crash}\noptions: {tile: 3}\nthreads: 1",
    ),
}


def toy(workspace, bad, keys, good="pass"):
    model = f"""
        import os, resource, time
        calls, kept = [], []
        def infer(feeds):
            calls.append(1)
            if release == '1.1':
                {bad}
            else:
                {good}
            return {{'y': feeds['x']}}
    """
    folder = workspace.write("scenarios/case/model.toy", model).parent
    for name, key in (("inputs", "x"), ("expected", "y")):
        np.savez(folder / name, **{f"{key}@{n}": np.float32([n, 5]) for n in range(2)})
    files = "model: model.toy\ninputs: inputs.npz\nexpected: expected.npz"
    workspace.write("scenarios/case/scenario.yaml", f"{files}\n{keys}\nmatrix: [{{sdk: toy}}]")


def on_toy(workspace, release):
    env = {"PYTHONPATH": str(STANDINS / "toy"), "TOY_VERSION": release}
    return subprocess.run(
        [sys.executable, "minimal.py"], cwd=workspace.root / "out", env=env, timeout=300
    ).returncode


def statuses(workspace, folder, *releases):
    host = Host(workspace.root)
    cells = plan(Project(workspace.root), Selection(), host.catalogue, host.device_pool.devices).cells
    found = {
        cell.release.version: host.setup(cell).environment
        for cell in cells
        if cell.release.version in releases
    }
    env = {name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")}
    return [
        subprocess.run([found[each].python, "minimal.py"], cwd=folder, env=env | found[each].env).returncode
        for each in releases
    ]


@pytest.mark.slow
def test_a_small_model_is_one_short_file_and_its_report_shows_the_values(workspace, tmp_path):
    rows = f"[{{sdk: onnxruntime, releases: [{ORT_GOOD}, {ORT_BAD}]}}]"
    keys = "model: m.onnx\ninputs: x.npz\nexpected: y.npz\nfailure: {kind: wrong-result}"
    folder = workspace.write("scenarios/case/scenario.yaml", f"{keys}\nmatrix: {rows}").parent
    onnx.save(onnx.parser.parse_model(PAD), folder / "m.onnx")
    np.savez(folder / "x.npz", x=np.full((1, 1, 2, 2), 9, "float32"))
    np.savez(folder / "y.npz", y=np.full((1, 1, 2, 2), 4, "float32"))
    code, readme = reported(workspace, ORT_BAD, ORT_GOOD)
    assert len(code.splitlines()) < 40 and 'node("AveragePool"' in code and code in readme
    assert r"| \[0, 0, 1, 1\] | 4.0 | 9.0 |" in readme and "Nothing was shrunk" in readme
    (tmp_path / "minimal.py").write_text(code)
    assert statuses(workspace, tmp_path, ORT_GOOD, ORT_BAD) == [0, 1]


@slow
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_failure_shows_through_a_projects_own_probe(workspace, kind):
    toy(workspace, *KINDS[kind])
    assert "Not verified" not in reported(workspace, "1.1", "1.0")[1]
    assert on_toy(workspace, "1.0") == 0 != on_toy(workspace, "1.1")


@slow
def test_an_accepted_error_is_a_pass(workspace):
    toy(workspace, "os.abort()", "failure: {kind: crash}\naccept: by zero", good="1 / 0")
    assert "Not verified" not in reported(workspace, "1.1", "1.0")[1]
    assert on_toy(workspace, "1.0") == 0 != on_toy(workspace, "1.1")


@slow
def test_a_flaky_failure_is_sought_in_fresh_processes(workspace, tmp_path):
    diary = ascii(str(tmp_path / "diary"))
    fails = f"open({diary}, 'a').write('x'); os.path.getsize({diary}) % 6 or os.abort()"
    toy(workspace, fails, "failure: {kind: crash}")
    assert "Not verified" not in reported(workspace, "1.1", "1.0", attempts=4)[1]
    assert on_toy(workspace, "1.0") == 0 != on_toy(workspace, "1.1")


@slow
def test_the_report_says_what_was_not_verified(workspace):
    under_the_harness = "'REPROGRID_ITER' + 'ATIONS' in os.environ"
    toy(
        workspace,
        f"{under_the_harness} and os.abort()",
        "failure: {kind: crash}",
        good=f"assert {under_the_harness}",
    )
    doubts = reported(workspace, "1.1", "1.0")[1].partition("**Not verified:**")[2].partition("\n")[0]
    assert "to fail in this way on 1.1, where it exits with 0" in doubts
    assert "to pass on 1.0, where it exits with 1" in doubts


@slow
def test_a_spent_budget_leaves_the_bundle_and_says_so(workspace, monkeypatch):
    toy(workspace, *KINDS["crash"])
    monkeypatch.setattr("reprogrid.bundle.minimal.make._TO_FINISH", 1000)
    with time_limit(900):
        assert "was not run: the time budget ran out" in reported(workspace, "1.1", "1.0")[1]
    assert on_toy(workspace, "1.0") == 0 != on_toy(workspace, "1.1")


@slow
@pytest.mark.parametrize("size", ["7", "open('size.txt').read()", "__import__('os').environ['SIZE']"])
def test_a_script_is_shown_and_gets_what_it_needs(workspace, size):
    code = (
        f"import toy\nprint('tiles:', {size}, toy.__version__)\nassert toy.__version__ != '1.1', 'too many'"
    )
    workspace.script(code, "{kind: exception, log: too many}", top="env: {SIZE: 7}", row="sdk: toy")
    workspace.write("scenarios/case/size.txt", "7")
    code, readme = reported(workspace, "1.1", "1.0")
    assert code in readme and "Not verified" not in readme and "tiles: 7 1.0" in readme
    assert (" SIZE=7 " in readme) == ("SIZE" in size)
    if "SIZE" not in size:
        assert on_toy(workspace, "1.0") == 0 != on_toy(workspace, "1.1")


@slow
def test_a_slow_script_asserts_its_time(workspace):
    code = "import time, toy\ntime.sleep(1.5 if toy.__version__ == '1.1' else 0.01)"
    workspace.script(code, "{kind: slow, than: 1.0, ratio: 5}", row="sdk: toy")
    assert workspace.cli("reduce", "case", "--release", "1.1", "-o", "out").status == 0
    assert on_toy(workspace, "1.0") == 0 != on_toy(workspace, "1.1")


@slow
def test_large_arrays_are_drawn_and_their_worst_values_checked(workspace, tmp_path):
    rows = f"[{{sdk: onnxruntime, releases: [{ORT_GOOD}, {ORT_BAD}]}}]"
    keys = "model: m.onnx\nfailure: {kind: wrong-result}"
    folder = workspace.write("scenarios/case/scenario.yaml", f"{keys}\nmatrix: {rows}").parent
    onnx.save(onnx.parser.parse_model(PAD.replace("1,1,2,2", "1,3,32,32")), folder / "m.onnx")
    code, readme = reported(workspace, ORT_BAD, ORT_GOOD)
    assert len(code.splitlines()) < 40 and "rng.uniform" in code
    first = code.partition('expected = {"y": np.array([')[2].partition(",")[0]
    assert f"{first} |" in readme
    (tmp_path / "minimal.py").write_text(code)
    assert statuses(workspace, tmp_path, ORT_GOOD, ORT_BAD) == [0, 1]
