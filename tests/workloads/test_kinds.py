"""A kind of workload is its own code and one registry entry."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import STANDINS, finish
from reprogrid.formats.workload import Workload
from reprogrid.scenario.model import Subject
from reprogrid.workloads.registry import kind_for, kind_of

# It is no Python, so it fails in another way on every release unless a shell runs it.
STEPS = """
    release=$(python -c 'import toy; print(toy.__version__)')
    if [ "$release" = "$(cat 'broken.txt')" ]; then echo "the table is corrupt"; exit 3; fi
"""
SCENARIO = """
    script: check.steps
    failure: {kind: exception, log: table is corrupt, exit_status: 3}
    matrix: [{sdk: toy, passes: 1.0, fails: 1.1}]
"""


@pytest.fixture
def cli(workspace):
    workspace.write("scenarios/case/check.steps", STEPS)
    workspace.write("scenarios/case/broken.txt", "1.1")
    workspace.write("scenarios/case/scenario.yaml", SCENARIO)

    def run(*arguments):
        command = [sys.executable, STANDINS / "shell_kind.py", *arguments, "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return finish(subprocess.Popen(command, cwd=workspace.root, **pipes))

    return run


def test_a_kind_from_outside_the_source_is_run_and_bisected(cli):
    assert cli("run", "case").verdicts() == {"1.0": "pass", "1.1": "reproduced", "2.0": "pass"}
    found = cli("bisect", "case").cells[-1]
    assert [found[key] for key in ("last_good", "first_bad", "first_fixed")] == ["1.0", "1.1", "2.0"]


@pytest.mark.parametrize(
    ("candidate", "status", "outcome"), [("1.1", 1, "regression"), ("2.0", 0, "passing")]
)
@pytest.mark.slow
def test_its_file_is_signed_off_by_name(cli, candidate, status, outcome):
    result = cli(
        "signoff", "toy", "scenarios/case/check.steps", "--baseline", "1.0", "--candidate", candidate
    )
    assert (result.status, [each["outcome"] for each in result.cell["findings"]]) == (status, [outcome])


def test_its_bundle_shows_the_failure_without_the_kind(cli, workspace):
    result = cli("reduce", "case", "--release", "1.1", "--good", "1.0", "-o", "out")
    assert (result.status, result.cell["good"]) == (0, "1.0")
    readme = (workspace.root / "out/README.md").read_text()
    assert "this list of steps" in readme and "Not verified" not in readme
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    for release, statuses in (("1.0", [0, 0]), ("1.1", [1, 3])):
        env = {"TOY_VERSION": release, "PYTHONPATH": str(STANDINS / "toy"), "PATH": path}
        runs = [
            subprocess.run([sys.executable, name], cwd=workspace.root / "out", env=env)
            for name in ("repro.py", "minimal.py")
        ]
        assert [each.returncode for each in runs] == statuses


@pytest.mark.unit
def test_a_scenario_chooses_by_its_key_and_a_command_line_by_the_suffix():
    given = [Subject(script="run"), Subject(model="net.py"), Workload(key="", folder=Path(), script="a.onnx")]
    assert [kind_of(each).noun for each in given] == ["script", "model", "script"]
    assert [kind_for(Path(name)).noun for name in ("a.PY", "a.ipynb", "a.onnx")] == [
        "script",
        "script",
        "model",
    ]
