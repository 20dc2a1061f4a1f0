"""bisect, reduce and triage as a user runs them, on real releases where the SDK matters."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import pytest
import yaml

import reprogrid
from _buried import bury
from helpers import CV_BAD, CV_GOOD, ORT_BAD, ORT_FIXED, ORT_GOOD, finish
from reprogrid.environments import conda

BREAKS_IN_1_1 = "import os, toy\nif toy.__version__ == '1.1':\n    os.abort()"
SIZE = "import os, toy\nsize = int(os.environ['REPROGRID_PARAM_SIZE'])\n"


def few_releases(workspace):
    """The built-in SDK, but with only the releases that the quick tests install anyway."""
    releases = f"[{ORT_GOOD}, {ORT_BAD}, {ORT_FIXED}]"
    recipe = "module: onnxruntime\nprobe: onnxruntime\nsmoke: onnx\n"
    workspace.write(
        "containers/onnxruntime/sdk.yaml", recipe + f"sources: [{{index: onnxruntime, releases: {releases}}}]"
    )


def operators(bundle):
    model = onnx.load(bundle / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    return [node.op_type for node in model.graph.node]


def repro(bundle, **env):
    done = subprocess.run([sys.executable, "repro.py"], cwd=bundle, env=os.environ | env, capture_output=True)
    return done.returncode


def test_bisect(workspace):
    workspace.script(BREAKS_IN_1_1, row="sdk: toy, fails: 2.0")
    for bad in (["--bad", "1.1"], []):
        result = workspace.cli("bisect", "case", "--json", *bad)
        bad_range = result.cells[-1]
        edges = [
            bad_range[key]
            for key in ("last_good", "first_bad", "last_bad", "first_fixed", "skipped", "tested")
        ]
        assert (result.status, edges) == (0, ["1.0", "1.1", "1.1", "2.0", [], 3])
    assert workspace.cli("bisect", "case", "--bad", "1").status == 2


@pytest.mark.parametrize(("row", "status"), [("sdk: toy", 1), ("sdk: toy, device: board", 3)])
@pytest.mark.slow
def test_a_failure_that_does_not_show_is_neither_bisected_nor_reduced(workspace, row, status):
    workspace.script("raise SystemExit(3)", row=row)
    assert workspace.cli("bisect", "case").status == status
    assert workspace.cli("reduce", "case", "--release", "1.0", "-o", "out").status == status
    assert not (workspace.root / "out").exists()


@pytest.mark.slow
def test_triage_of_a_buried_bug_gives_a_bundle_that_tox_can_run(workspace, tmp_path):
    few_releases(workspace)
    model = bury("ort-pad-avgpool", tmp_path / "reporter", channels=16, blocks=8) / "model.onnx"
    result = workspace.cli(
        "triage", model, "--sdk", "onnxruntime", "--release", ORT_BAD, "-o", "out", "--json"
    )
    found, bundle = result.cell, workspace.root / "out"
    assert (found["last_good"], found["first_bad"], found["first_fixed"]) == (ORT_GOOD, ORT_BAD, ORT_FIXED)
    assert operators(bundle) == ["Pad", "AveragePool"] and (bundle / "model.onnx").stat().st_size < 4096
    assert f"Broke in {ORT_BAD}" in (bundle / "README.md").read_text()
    rerun = workspace.run(found["scenario_folder"])
    assert [(c["verdict"], c["claim"]) for c in sorted(rerun.cells, key=lambda c: c["release"])] == [
        ("pass", "passes"),
        ("reproduced", "fails"),
        ("pass", "passes"),
    ]
    ledger = reprogrid.read_ledger(workspace.root / "results")
    assert [(ledger.folders[r.run] / r.bundle).resolve() for r in ledger.records if r.bundle] == [bundle]

    assert not any("import reprogrid" in path.read_text() for path in bundle.glob("*.py"))
    pythons = os.path.join(os.environ["REPROGRID_CACHE"], "pythons/3.11/prefix/bin")
    env = os.environ | {"PATH": os.environ["PATH"] + os.pathsep + pythons}
    command = [
        sys.executable,
        "-m",
        "tox",
        "run-parallel",
        "--workdir",
        tmp_path / "tox",
        "--result-json",
        tmp_path / "tox.json",
    ]
    done = subprocess.run(command, cwd=bundle, env=env, capture_output=True, text=True)
    runs = json.loads((tmp_path / "tox.json").read_text())["testenvs"]
    assert {name: run["test"][0]["retcode"] for name, run in runs.items()} == {"bad": 1, "good": 0}, (
        done.stdout
    )
    assert not list((tmp_path / "tox").rglob("reprogrid*"))


@pytest.mark.slow
def test_triage_says_what_it_tried_when_nothing_fails(workspace):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[2] x) => (float[2] y) {y = Relu(x)}'
    )
    onnx.save(model, workspace.root / "fine.onnx")
    result = workspace.cli("triage", "fine.onnx", "--sdk", "onnxruntime", "--release", ORT_BAD, "-o", "out")
    assert result.status == 1 and "nothing failed" in result.err and "watching for a leak" in result.err


@pytest.mark.parametrize(
    ("name", "detours", "bad", "good", "at_most"),
    [
        ("ort-transpose-cast-matmul", [], ORT_BAD, ORT_GOOD, 3),
        ("cv-conv-add-shared", ["sum", "again"], CV_GOOD, CV_BAD, 5),
    ],
)
@pytest.mark.slow
def test_reduce_digs_a_bug_out(workspace, name, detours, bad, good, at_most):
    original = onnx.load(
        bury(name, workspace.root, channels=8, blocks=6, detours=detours, seed=1) / "model.onnx"
    )
    result = workspace.cli("reduce", name, "--release", bad, "--good", good, "-o", "out", "--json")
    bundle = workspace.root / "out"
    reduced = onnx.load(bundle / "model.onnx")
    assert result.cell["good"] == good and len(operators(bundle)) <= at_most and reduced.ByteSize() < 4096
    assert (reduced.ir_version, reduced.opset_import) == (original.ir_version, original.opset_import)
    assert workspace.cli("reduce", name, "--release", bad, "-o", "out").status == 2


@pytest.mark.slow
def test_a_load_that_is_only_very_slow_is_not_reduced_until_it_ends(workspace):
    workspace.gallery("ort-nested-if-load-hang")
    result = workspace.cli("reduce", "ort-nested-if-load-hang", "--release", ORT_FIXED, "-o", "out", "--json")
    assert result.cell["nodes"] < 60 and result.cell["signature"] == "hang in load"


@pytest.mark.slow
def test_reduce_reaches_into_subgraphs_external_data_and_the_sequence(workspace):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        g (float[1,3,8,8] x, bool which) => (float[1,3,8,8] y) <int64[8] border = {0, 0, 1, 1, 0, 0, 1, 1}> {
            scaled = Mul (x, scale)
            y = If (which) <
                then_branch = t () => (float[1,3,8,8] a) {
                    negative = Neg (scaled)
                    padded = Pad (negative, border)
                    pooled = AveragePool <kernel_shape = [3, 3], pads = [0, 0, 0, 0]> (padded)
                    a = Abs (pooled)
                },
                else_branch = e () => (float[1,3,8,8] b) { b = Relu (scaled) }
            >
        }""")
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(np.full((1, 3, 8, 8), 2, np.float32), "scale")
    )
    keys = "model: model.onnx\ninputs: inputs.npz\nfailure: {kind: wrong-result, phase: inference 3}\n"
    folder = workspace.write("scenarios/case/scenario.yaml", keys + "matrix: [{sdk: onnxruntime}]").parent
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="w.data", size_threshold=500)
    np.savez(
        folder / "inputs.npz", x=np.ones((1, 3, 8, 8), np.float32), **{f"which@{n}": n == 2 for n in range(4)}
    )
    result = workspace.cli("reduce", "case", "--release", ORT_BAD, "-o", "out")
    assert operators(workspace.root / "out") == ["Pad", "AveragePool"], result
    assert len(np.load(workspace.root / "out/inputs.npz").files) == 1


@pytest.mark.slow
def test_params_shrink_but_never_into_another_failure_or_one_that_the_good_release_shares(workspace):
    code = (
        SIZE + "size < 5 and os.kill(os.getpid(), 11)\n(size < 20 or toy.__version__ == '1.1') and os.abort()"
    )
    workspace.script(code, row="sdk: toy, passes: 2.0, params: {size: 100}")
    assert (
        workspace.cli("reduce", "case", "--release", "1.1", "-o", "out", "--json").cell["after"]
        == "2 statements, size=20"
    )
    statuses = [
        repro(workspace.root / "out", **{key: value})
        for key, value in [("TOY_VERSION", "1.1"), ("TOY_VERSION", "2.0"), ("TOY_IMPORT", "1 / 0")]
    ]
    assert statuses == [1, 0, 125]


@pytest.mark.slow
def test_a_bundle_runs_on_python_3_5(workspace):
    workspace.script("import os; os.abort()")
    workspace.cli("reduce", "case", "--release", "1.0", "-o", "out")
    done = subprocess.run(
        [conda.interpreter("3.5"), "repro.py"], cwd=workspace.root / "out", capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "FAILED as reported: SIGABRT in run")


@pytest.mark.slow
def test_of_a_list_of_failures_the_one_seen_is_held(workspace):
    code = SIZE + "size < 10 and os.kill(os.getpid(), 11)\nos.abort()"
    workspace.script(
        code, "[{kind: crash, signal: ABRT}, {kind: crash, signal: SEGV}]", row="sdk: toy, params: {size: 16}"
    )
    assert (
        workspace.cli("reduce", "case", "--release", "1.0", "-o", "out", "--json").cell["after"]
        == "2 statements, size=10"
    )


@pytest.mark.parametrize(
    ("failure", "code"),
    [
        ("{kind: hang}", "import time\nsize >= 3 and time.sleep(999)"),
        (
            "{kind: crash}",
            # The first attempt passes, and a third of the later ones do.
            "if not os.path.exists('{count}'):\n    os.mkdir('{count}')\n"
            "elif size >= 3 and os.urandom(1)[0] % 3:\n    os.abort()",
        ),
    ],
    ids=["hang", "flaky"],
)
@pytest.mark.slow
def test_hangs_and_flaky_failures_reduce(workspace, tmp_path, failure, code):
    script = SIZE + code.replace("{count}", str(tmp_path / "count"))
    workspace.script(script, failure, top="timeout: 2", row="sdk: toy, params: {size: 5}")
    result = workspace.cli("reduce", "case", "--release", "1.1", "-o", "out", "--json", "-j", "1")
    assert result.cell["after"].endswith(", size=3")


@pytest.mark.parametrize("interrupt", [True, False])
@pytest.mark.slow
def test_ctrl_c_or_the_time_budget_keeps_the_best_so_far(workspace, interrupt):
    code = SIZE + "import time\nsize == 1 and exit()\nsize < 51 and time.sleep(999)\nos.abort()"
    workspace.script(code, top="timeout: 900", row="sdk: toy, params: {size: 100}")
    budget = [] if interrupt else ["--time-budget", "0"]
    process = workspace.start("reduce", "case", "--release", "1.1", "-o", "out", "--json", *budget)
    if interrupt:
        next(line for line in process.stderr if "reduced to size=51" in line)
        process.send_signal(signal.SIGINT)
    result = finish(process)
    assert (result.status, result.cell["after"]) == (0, f"6 statements, size={51 if interrupt else 100}")
    assert result.cell["stopped"] and repro(workspace.root / "out") == 1


def test_a_prototxt_loses_the_layers_that_do_not_matter(workspace):
    layers = [
        ("Input", ""),
        ("ReLU", "t0"),
        ("Sigmoid", "t1"),
        ("NoSuchLayer", "t2"),
        ("ReLU", "t3"),
        ("TanH", "t4"),
    ]
    text = "\n".join(
        f'layer {{ name: "t{n}" type: "{kind}" top: "t{n}" ' + (f'bottom: "{bottom}" }}' if bottom else "}")
        for n, (kind, bottom) in enumerate(layers)
    )
    np.savez(
        workspace.write("scenarios/case/net.prototxt", text).with_name("inputs.npz"),
        t0=np.ones((1, 1, 2, 2), "f"),
    )
    scenario = {"model": "net.prototxt", "inputs": "inputs.npz", "matrix": [{"sdk": "opencv"}]}
    workspace.write(
        "scenarios/case/scenario.yaml",
        yaml.dump(scenario | {"failure": {"kind": "exception", "log": "NoSuchLayer"}}),
    )
    assert workspace.cli("reduce", "case", "--release", CV_BAD, "-o", "out", "--json").cell["nodes"] == 2
    assert "NoSuchLayer" in (workspace.root / "out/model.prototxt").read_text()


@pytest.mark.parametrize("failure", ["{kind: crash}", "{kind: hang}"], ids=["regression", "different"])
@pytest.mark.slow
def test_run_reduce_links_a_bundle_to_each_surprise(workspace, failure):
    workspace.script(BREAKS_IN_1_1, failure, row="sdk: toy, passes: '*'")
    result = workspace.run("--reduce")
    assert result.status == 1 and len(result.cells) == 3
    ledger = reprogrid.read_ledger(workspace.root / "results")
    (linked,) = [record for record in ledger.records if record.bundle]
    assert linked.release == "1.1" and linked.surprise
    assert repro(ledger.folders[linked.run] / linked.bundle, TOY_VERSION="1.1") == 1
