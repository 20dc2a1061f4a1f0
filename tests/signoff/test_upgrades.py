"""Guards, and the two builds side by side, with the stand-in SDK.

A slowdown here is a sleep that dwarfs the work, and no test needs a build to be fast.
"""

import json
import shlex
import shutil

import numpy as np
import pytest

PAIR = ("--baseline", "1.0", "--candidate", "2.0")
LENIENT = ("--max-slowdown", "1000")
DOUBLE = "def infer(feeds): return {'y': 2 * feeds['x']}\n"


def guard(workspace, code, top="", name="case"):
    folder = workspace.write(f"scenarios/{name}/model.toy", code).parent
    np.savez(folder / "inputs.npz", x=np.linspace(1, 2, 8, dtype=np.float32))
    text = f"model: model.toy\ninputs: inputs.npz\nthreads: 1\n{top}\nmatrix: [{{sdk: toy}}]"
    return workspace.write(f"scenarios/{name}/scenario.yaml", text).parent


def sign(workspace, *arguments):
    result = workspace.cli("signoff", "toy", *PAIR, "--json", *arguments)
    return result.status, result.cell


def outcomes(signoff):
    return [each["outcome"] for each in signoff["findings"]]


def test_a_guard_is_claimed_to_pass_and_its_failure_is_shown_as_fail(workspace):
    workspace.write("scenarios/case/run.py", "import os\nassert os.environ['REPROGRID_RELEASE'] != '2.0'")
    workspace.write("scenarios/case/scenario.yaml", "script: run.py\nmatrix: [{sdk: toy}]")
    result = workspace.cli("run")
    assert result.status == 1 and "FAIL!" in result.out
    workspace.write("scenarios/case/scenario.yaml", "script: run.py\nmatrix: [{sdk: toy, fails: 2.0}]")
    assert "'failure' is missing" in workspace.cli("run").err


@pytest.mark.slow
def test_slower_and_more_memory_are_no_go_and_stay_so_in_a_merged_ledger(workspace, tmp_path):
    (flag := tmp_path / "flag").touch()
    code = f"""
        import os, time
        is_bad = release == "2.0" and os.path.exists("{flag}")
        kept = b"x" * (200 << 20 if is_bad else 1)
        def infer(feeds):
            time.sleep(0.2 * is_bad)
            return {{"y": feeds["x"]}}
    """
    guard(workspace, code)
    status, signoff = sign(workspace)
    slower, memory = signoff["findings"]
    assert (status, outcomes(signoff)) == (1, ["slower", "more-memory"])
    assert "inference takes" in slower["detail"] and memory["ratio"] > 4
    assert "--good 1.0" in slower["triage"]

    flag.unlink()
    for copy in ("one", "two"):
        shutil.copytree(workspace.root / "results", tmp_path / "merged" / copy)
    merged = sign(workspace, "--results", tmp_path / "merged")[1]["findings"]
    assert [each["comparison"] for each in merged] == [slower["comparison"]] * 2

    (file,) = (workspace.root / "results").glob("*/comparisons.jsonl")
    file.write_bytes(file.read_bytes()[:-20])
    status, signoff = sign(workspace, *LENIENT)
    assert status == 3 and "damaged" in signoff["reasons"][0]


@pytest.mark.parametrize(
    ("answer", "top", "outcome"),
    [
        ("2.0", "failure: {kind: crash}", "passing"),
        ("2.1", "failure: {kind: crash}", "drifted"),
        ("2.1", "failure: {kind: crash}\noutputs: {y: {cosine: 0.999}}", "passing"),
        ("2.1", "", "drifted"),
        ("float('nan')", "", "regression"),
    ],
)
@pytest.mark.slow
def test_the_baseline_is_a_reference_where_there_is_no_other(workspace, answer, top, outcome):
    guard(
        workspace,
        f"def infer(feeds): return {{'y': feeds['x'] * ({answer} if release == '2.0' else 2)}}",
        top,
    )
    assert outcomes(sign(workspace, *LENIENT)[1]) == [outcome]


@pytest.mark.slow
def test_an_output_that_expected_leaves_out_is_compared_too(workspace):
    code = "def infer(feeds): return {'y': feeds['x'], 'z': feeds['x'] * float(release)}"
    folder = guard(workspace, code, "failure: {kind: crash}\nexpected: expected.npz")
    np.savez(folder / "expected.npz", y=np.load(folder / "inputs.npz")["x"])
    (finding,) = sign(workspace)[1]["findings"]
    assert {each["name"]: each["result"] for each in finding["comparison"]["outputs"]} == {
        "y": "identical",
        "z": "drifted",
    }


@pytest.mark.parametrize(
    "code",
    [
        "def infer(feeds): return {'y': feeds['x'] * float('nan')}",
        "assert release == '2.0'\n" + DOUBLE,
    ],
    ids=["all NaN", "only the candidate runs it"],
)
@pytest.mark.slow
def test_outputs_that_were_compared_with_nothing_are_incomplete_and_come_first(workspace, code):
    guard(workspace, code)
    result = workspace.cli("signoff", "toy", *PAIR, *LENIENT)
    assert result.status == 3 and result.out.split("\n\n")[1].startswith("Not compared\n")


def test_a_candidate_that_fails_only_while_it_is_timed_is_a_regression(workspace):
    code = "import os, sys\nif release == '2.0' and hasattr(sys, 'loaded'): os.abort()\nsys.loaded = True\n"
    guard(workspace, code + DOUBLE)
    (finding,) = sign(workspace)[1]["findings"]
    assert (finding["outcome"], finding["candidate"]["summary"]) == ("regression", "SIGABRT in load")


@pytest.mark.slow
def test_a_named_script_needs_no_project_and_its_saved_arrays_are_compared(workspace):
    shutil.rmtree(workspace.root / "scenarios")
    code = """
        import os, numpy, toy
        numpy.savez(os.path.join(os.environ["REPROGRID_OUTPUTS"], "step"), loss=float(toy.__version__), n=1)
    """
    workspace.write("my train.py", code)
    status, signoff = sign(workspace, "my train.py", *LENIENT, "-o", "signoff.json")
    (finding,) = signoff["findings"]
    assert (status, finding["outcome"]) == (1, "drifted") and finding["detail"].startswith("step/loss")
    assert workspace.cli(*shlex.split(finding["rerun"])[1:]).status == 1
    assert json.loads((workspace.root / "signoff.json").read_text())["findings"] == [finding]


@pytest.mark.parametrize(
    "arguments", [(), ("missing.onnx",), ("--max-slowdown", "0.2"), ("--max-memory-growth", "nan")]
)
def test_nothing_to_sign_off_or_a_bad_threshold_is_bad_usage(workspace, arguments):
    assert workspace.cli("signoff", "toy", *PAIR, *arguments).status == 2


@pytest.mark.slow
def test_a_slowdown_runs_in_the_matrix_and_bisects(workspace):
    code = "import time\ntime.sleep(0.25 * (release == '1.1'))\n" + DOUBLE
    guard(workspace, code, "failure: {kind: slow, than: 1.0, ratio: 3, phase: load}")
    cells = workspace.run().cells
    assert {each["release"]: each["signature"] for each in cells} == {
        "1.0": None,
        "1.1": "slow in load",
        "2.0": None,
    }
    assert "Broke in 1.1; the last good release is 1.0" in workspace.cli("bisect", "case").out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "part"),
    [
        ("print('accuracy', 0.97 / float(toy.__version__))", "stdout:accuracy"),
        ("score = 0.125 * float(toy.__version__)", "variable:score"),
        (
            "numpy.save(OUT + '/y', numpy.random.randn(999) * (3 - 2 * float(toy.__version__)))",
            "$REPROGRID_OUTPUTS/y.npy",
        ),
    ],
)
def test_all_that_a_script_does_is_compared(workspace, code, part):
    start = "import os, numpy, toy\nOUT = os.environ['REPROGRID_OUTPUTS']\n"
    workspace.write("check.py", f"{start}open(OUT + '/metrics.json', 'w').write('{{}}')\n{code}\n")
    status, signoff = sign(workspace, "check.py", *LENIENT)
    assert (status, [(each["outcome"], each["part"]) for each in signoff["findings"]]) == (
        1,
        [("drifted", part)],
    )
