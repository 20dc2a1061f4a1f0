"""The command that each no-go prints, run as printed, with the stand-in SDK.

A slowdown here is a sleep that dwarfs the work, and no test needs a build to be fast.
"""

import os
import shlex
import subprocess
import sys

import numpy as np
import pytest
import yaml

from helpers import STANDINS, finish

LENIENT = ("--max-slowdown", "1000")
SAVES = "import os, numpy, toy\nnumpy.save(os.path.join(os.environ['REPROGRID_OUTPUTS'], 'loss'), {})\n"


def guard(workspace, code, keys="matrix: [{sdk: toy}]", folder="scenarios/case"):
    place = workspace.write(f"{folder}/model.toy", code).parent
    np.savez(place / "inputs.npz", x=np.linspace(1, 2, 8, dtype=np.float32))
    workspace.write(f"{folder}/scenario.yaml", f"model: model.toy\ninputs: inputs.npz\nthreads: 1\n{keys}")


def follow(workspace, *arguments):
    """Sign 2.0 off, and run the command of its last no-go. Returns its outcome, result and bundle."""
    signoff = workspace.cli("signoff", "toy", "--baseline", "1.0", "--candidate", "2.0", "--json", *arguments)
    finding = [each for each in signoff.cell["findings"] if each["triage"]][-1]
    words = shlex.split(finding["triage"])
    result = workspace.cli(*words[1:])
    assert result.status == 0, result
    return finding["outcome"], result, workspace.root / words[-1]


def repro(bundle, release, *flags):
    env = os.environ | {"REPROGRID_RELEASE": release}
    env.pop("PYTHONPATH", None)  # a reader's own would replace the one that finds the stand-in
    return subprocess.run(
        [sys.executable, "repro.py", *flags], cwd=bundle, env=env, capture_output=True
    ).returncode


def written(bundle):
    (file,) = bundle.glob("scenarios/*/scenario.yaml")
    return yaml.safe_load(file.read_text())


@pytest.mark.slow
def test_changed_answers_that_no_reference_can_judge_are_held_to_the_good_release(workspace):
    code = "def infer(feeds): return {'y': feeds['x'] * (2.1 if release >= context.options['since'] else 2)}"
    rows = "matrix: [{sdk: toy, options: {since: '3'}}, {sdk: toy, options: {since: '1.1'}}]"
    guard(workspace, code, rows, "elsewhere/case")
    outcome, result, bundle = follow(workspace, "elsewhere/case", *LENIENT)
    assert outcome == "drifted" and "Broke in 1.1" in result.out
    assert np.load(bundle / "expected.npz")["y"][0] == 2
    assert [repro(bundle, each) for each in ("1.0", "2.0")] == [0, 1]
    assert written(bundle)["matrix"][0]["fails"] == ["1.1", "2.0"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (SAVES.format("1.0 + (toy.__version__ == '2.0')"), "drifted"),
        ("import toy\nif toy.__version__ == '2.0':\n    raise ValueError('no such kernel')", "regression"),
    ],
    ids=["drifted", "regression"],
)
@pytest.mark.slow
def test_a_script_is_learnt_bisected_and_bundled(workspace, code, expected):
    workspace.write("jobs/data.txt", "1")
    workspace.write("jobs/my train.py", "open('data.txt').close()\n" + code)
    outcome, result, bundle = follow(workspace, "jobs/my train.py", *LENIENT)
    assert outcome == expected and "Broke in 2.0" in result.out
    assert "data.txt" not in (bundle / "minimal.py").read_text()
    assert [repro(bundle, each) for each in ("1.0", "2.0")] == [0, 1]
    assert written(bundle)["matrix"][0]["fails"] == ["2.0"]


@pytest.mark.slow
def test_a_described_failure_outside_the_project_is_reduced_by_its_path(workspace):
    code = "import os\nrelease == '2.0' and os.abort()\ndef infer(feeds): return feeds"
    guard(workspace, code, "failure: {kind: crash}\nmatrix: [{sdk: toy}]", "elsewhere/case")
    assert repro(follow(workspace, "elsewhere/case")[2], "2.0") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "expected", "failure"),
    [
        ("import time\ntime.sleep(0.3 * (release == '2.0'))", "slower", ("slow", "load")),
        ("kept = b'x' * (200 << 20 if release == '2.0' else 1)", "more-memory", ("memory", None)),
    ],
    ids=["slower", "more-memory"],
)
def test_more_time_or_memory_is_bisected_and_bundled(workspace, code, expected, failure):
    guard(workspace, code + "\ndef infer(feeds): return feeds")
    outcome, result, bundle = follow(workspace, "--max-memory-growth", "2")
    assert outcome == expected and "Broke in 2.0" in result.out
    learnt = written(bundle)["failure"]
    assert (learnt["kind"], learnt.get("phase"), learnt["than"]) == (*failure, "1.0")
    assert [repro(bundle, each, "--against", sys.executable) for each in ("1.1", "2.0")] == [0, 1]


def test_a_slowdown_shrinks_to_the_step_that_holds_most_of_it(workspace):
    steps = ["feeds = dict(feeds)", "sleep(0.01)", "sleep(0.2)", "feeds = dict(feeds)"]
    steps = [each.replace("sleep(", "release == '2.0' and __import__('time').sleep(") for each in steps]
    code = "\n".join(["def infer(feeds):", *(f"    {each}" for each in steps), "    return feeds"])
    guard(workspace, code, "failure: {kind: slow, than: 1.0, ratio: 3}\nmatrix: [{sdk: toy}]")
    command = [sys.executable, STANDINS / "toy_format.py", "reduce", "case", "--release", "2.0", "-o", "out"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    result, bundle = finish(subprocess.Popen(command, cwd=workspace.root, **pipes)), workspace.root / "out"
    assert result.status == 0, result
    assert (bundle / "model.toy").read_text().splitlines()[1:-1] == [f"    {steps[2]}"]
    readme = (bundle / "README.md").read_text()
    assert "Median inference time" in readme and "repro.py --against" in readme
    assert repro(bundle, "2.0", "--against", "no-such-python") == 125


def test_healthy_randomness_is_no_failure(workspace):
    guard(workspace, "import numpy\ndef infer(feeds): return {'y': numpy.random.rand(5000)}")
    asked = ("triage", "case", "--sdk", "toy", "--release", "2.0", "--good", "1.0", "-o", "out")
    result = workspace.cli(*asked, "--outcome", "drifted")
    assert result.status == 1 and "its outputs against those of 1.0" in result.err


def test_a_search_on_a_guard_names_the_command_that_learns_its_failure(workspace):
    guard(workspace, "def infer(feeds): return feeds")
    reduced = workspace.cli("reduce", "case", "--release", "2.0", "--good", "1.0", "-o", "out")
    assert reduced.status == workspace.cli("bisect", "case").status == 2
    assert "reprogrid triage case --sdk toy --release 2.0 --good 1.0 -o out" in " ".join(reduced.err.split())
