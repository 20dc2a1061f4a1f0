"""All that a command or a script did, seen through real processes of the stand-in SDK's Python."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from bundles import only_cell
from helpers import CV_GOOD
from reprogrid.execution.host import Host
from reprogrid.execution.observe import observe
from reprogrid.probes.project_copy import ProjectCopy
from reprogrid.runners import attempt

SUITE = """
    import subprocess, sys, pytest

    @pytest.fixture
    def broken_after():
        yield
        raise OSError("in teardown")

    def test_passes():
        subprocess.run([sys.executable, "-c", "import os; os.abort()"])
    def test_fails(): assert 1 == 2
    def test_errs(broken_after): pass
    def test_skips(): pytest.skip("no camera")
    @pytest.mark.xfail
    def test_xfails(): assert False
    @pytest.mark.parametrize("n", [1, 2])
    def test_each(n): pass
"""
OUTCOMES = {
    "passes": "passed",
    "fails": "failed",
    "errs": "error",
    "skips": "skipped",
    "xfails": "xfailed",
    "each[1]": "passed",
    "each[2]": "passed",
}
OUTCOMES = {f"tests/test_a.py::test_{name}": outcome for name, outcome in OUTCOMES.items()}


class Project:
    def __init__(self, workspace, folder, row="sdk: toy, releases: 1.0", runner="local"):
        workspace.script("", row=row)
        self.cell, self.host = only_cell(workspace)[0], Host(workspace.root, runner)
        self.root, self.keep = folder / "repository/project", folder / "keep"
        self.root.mkdir(parents=True)

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(textwrap.dedent(text))

    def run(self, *command, seed=0, **how):
        row = replace(self.cell.row, script=None, command=command, failure=None)
        cell = replace(self.cell, folder=self.root, row=row)
        return observe(cell, self.host, seed=seed, keep=self.keep, **how)


@pytest.fixture
def project(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return Project(workspace, tmp_path.resolve())


@pytest.fixture(params=["overlay", "links"])
def either_copy(request, monkeypatch):
    usual = attempt.description
    if request.param == "links":
        monkeypatch.setattr(attempt, "description", lambda *a, **k: usual(*a, **k) | {"overlay": False})


def outcomes(did):
    return {name: each.outcome for name, each in did.tests.items()}


def state(folder):
    found = (Path(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files)
    return {each: (s.st_mode, s.st_size, s.st_mtime_ns) for each in found for s in [each.lstat()]}


def test_each_test_of_pytest_is_noted_though_the_command_sets_its_own_path(project):
    project.write("tests/test_a.py", SUITE)
    did = project.run("PYTHONPATH=src pytest -q")
    assert outcomes(did) == OUTCOMES, did.observation.log
    assert did.tests["tests/test_a.py::test_fails"].message == "assert 1 == 2"
    assert "pytest" in did.loaded and "onnx" not in did.loaded and "onnx" in did.versions
    assert (did.files, did.died, did.values, did.unobserved) == ({}, {}, {}, {})
    assert "1 failed" in did.stdout and "reprogrid" not in did.stdout.replace(did.places[0], "")


def test_some_tests_run_alone_whatever_stops_the_others(project):
    project.write("tests/test_a.py", SUITE)
    project.write("tests/test_b.py", "print(open('imported', 'w'))")
    project.write("tests/test_c.py", "import nothing_of_the_kind")
    only = ["tests/test_a.py::test_fails", "tests/test_a.py::test_each[2]", "tests/test_c.py"]
    did = project.run("python", "-m", "pytest", "-x", only_tests=only)
    assert outcomes(did) == dict(zip(only, ["failed", "passed", "error"], strict=True))
    assert not did.files


def test_a_test_that_ends_its_process_is_an_error_and_a_test_file_runs_as_tests(project):
    project.write("test_a.py", "import os\ndef test_1(): os.abort()\ndef test_2(): pass")
    did = project.run("test_a.py")
    assert outcomes(did) == {"test_a.py::test_1": "error"}
    assert did.observation.signal == "SIGABRT" and "test_a.py::test_2" in did.unobserved["tests"]


@pytest.mark.slow
def test_the_workers_of_xdist_are_followed(project):
    project.write("tests/test_a.py", SUITE)
    project.write("tests/test_b.py", "import os\ndef test_dies():\n    import numpy; os.abort()")
    command = ("python", "-m", "pytest", "-p", "xdist", "-n", "2")
    did = project.run(*command)
    assert outcomes(did) == OUTCOMES | {"tests/test_b.py::test_dies": "error"}, did.observation.log
    assert "numpy" in did.loaded
    only = ["tests/test_a.py::test_fails"]
    assert outcomes(project.run(*command, only_tests=only)) == {only[0]: "failed"}


def test_each_test_of_unittest_is_noted(project):
    project.write("test_gone.py", "import nothing_of_the_kind")
    suite = """
        import unittest
        class A(unittest.TestCase):
            def test_passes(self):
                class Inner(unittest.TestCase):
                    def runTest(self): self.fail()
                Inner().run(unittest.TestResult())
            def test_parts(self):
                for n in (0, 1):
                    with self.subTest(n): self.assertTrue(n)
            @unittest.skip("no")
            def test_skips(self): pass
        class B(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise OSError
            def test_never(self): pass
    """
    project.write("test_a.py", suite)
    assert outcomes(project.run("python", "-m", "unittest")) == {
        "test_a.A.test_passes": "passed",
        "test_a.A.test_parts": "failed",
        "test_a.A.test_skips": "skipped",
        "test_a.B": "error",
        "test_gone": "error",
    }
    alone = project.run("python", "-m", "unittest", only_tests=["test_a.A.test_parts"])
    assert outcomes(alone) == {"test_a.A.test_parts": "failed"}


def test_the_users_files_stay_as_they_were_even_through_links(project, tmp_path, either_copy):
    for name in ("small", "gone", "../beside/file", "../../store/sub/file", "../../single"):
        project.write(name, "old")
    with (project.root / "large.bin").open("wb") as file:
        file.truncate(50 << 30)
    with (project.root / "medium.bin").open("wb") as file:
        file.truncate(17 << 20)
    (project.root / "data").symlink_to(tmp_path / "store")
    (project.root / "one").symlink_to("../../single")
    steps = f"""
        set -e
        cat small ../beside/file data/sub/file one; stat -L -c ' %s' large.bin
        (cd -P data/sub; echo new >file; rm -f file) 2>/dev/null || true
        (echo new >{project.root}/small) 2>/dev/null || true
        for each in small medium.bin one ../beside/file data/sub/file; do echo new >>$each; done
        mkdir reports; echo 14 >reports/n.txt; echo 1 >$REPROGRID_OUTPUTS/y; rm gone
    """
    project.write("check.sh", steps)
    before = [state(tmp_path / each) for each in ("repository", "store")]
    did = project.run("check.sh")
    assert did.stdout == f"oldoldoldold {50 << 30}\n" and did.verdict == "pass", did.observation.log
    assert [state(tmp_path / each) for each in ("repository", "store")] == before
    assert (tmp_path / "single").read_text() == "old"
    changed = {"small", "medium.bin", "one", "../beside/file", "data/sub/file"}
    assert set(did.files) == {*changed, "reports/n.txt", "$REPROGRID_OUTPUTS/y"}
    assert did.files["one"].read_text() == "oldnew\n"
    assert did.loaded is None and "packages" in did.unobserved


def test_a_folder_beside_the_project_is_emptied_only_by_its_full_path(project, either_copy):
    for name in ("../near/cache/file", "../far/cache/file"):
        project.write(name, "old")
    near, far = (project.root.parent / each / "cache" for each in ("near", "far"))
    project.write(
        "empty.py",
        f"import shutil\nshutil.rmtree('../near/cache', ignore_errors=True)\nshutil.rmtree({str(far)!r})\n",
    )
    did = project.run("python", "empty.py")
    assert did.verdict == "pass", did.observation.log
    assert (near / "file").read_text() == "old" and not far.exists()


@pytest.mark.unit
def test_where_no_call_can_be_held_no_link_leads_out(tmp_path):
    for name in ("project/net.onnx", "project/net.onnx.data", "project/large", "store/sub/file"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        with (tmp_path / name).open("wb") as file:
            file.truncate(17 << 20)
    (tmp_path / "project/data").symlink_to("../store")
    job = {"folder": str(tmp_path / "attempt"), "project": str(tmp_path.resolve() / "project"), "home": None}
    copy = ProjectCopy(job | {"overlay": False, "laid_over": [], "command": ["true"]})

    def links():
        return {each.name for each in state(tmp_path / "attempt") if each.is_symlink()}

    assert links() >= {"large", "data", "store"} and "net.onnx.data" not in links()
    assert copy.do_without_links() and not links()
    assert Path(copy.root, "data/sub/file").stat().st_size == 17 << 20


def test_the_projects_own_environment_gives_way_to_the_builds(project, either_copy):
    project.write(".venv/pyvenv.cfg", "")
    project.write(".venv/bin/python", "#!/bin/sh\necho stale")
    (project.root / ".venv/bin/python").chmod(0o755)
    did = project.run(". .venv/bin/activate && .venv/bin/python -c 'import msgspec; print(1)'")
    assert did.stdout == "1\n" and "msgspec" in did.loaded, did.observation.log


def test_generators_draw_by_the_seed_and_variables_are_kept(project):
    script = """
        import random, sys, numpy as np
        drawn = [random.random(), np.random.rand(), np.random.default_rng().random(), hash("a")]
        table, _private, model = {"n": np.int64(14), "rows": np.eye(2)}, 1, object()
        print("out"), print("err", file=sys.stderr)
        sys.exit(3)
    """
    project.write("run.py", script)
    first, again, other = (project.run("python", "run.py", seed=seed) for seed in (1, 1, 2))
    assert first.values["drawn"] == again.values["drawn"]
    assert all(a != b for a, b in zip(first.values["drawn"], other.values["drawn"], strict=True))
    assert set(first.values) == {"drawn", "table.n", "table.rows"} and first.values["table.n"] == 14
    assert np.load(first.values["table.rows"]).tolist() == [[1, 0], [0, 1]]
    assert (first.stdout, first.stderr, first.observation.exit_code) == ("out\n", "err\n", 3)


def test_children_that_die_are_named_but_not_those_that_were_ended(project):
    script = """
        import multiprocessing, os, subprocess
        worker = multiprocessing.Process(target=os.abort)
        worker.start(), worker.join()
        subprocess.run(["sh", "-c", "exit 4"]), os.system("true")
        server = subprocess.Popen(["sleep", "60"])
        server.kill(), server.wait()
        raise KeyError
    """
    project.write("run.py", script)
    did = project.run("python run.py; python -c 'import os; os.abort()'; true")
    assert did.died == {
        "process abort": "SIGABRT",
        "sh -c exit 4": "exit status 4",
        "python run.py": "KeyError",
        "python -c import os; os.abort()": "it crashed or was killed",
    }


def test_the_builds_packages_keep_their_bytecode_where_the_users_code_may_not(tmp_path):
    for place in ("environment", "own"):
        (tmp_path / place).mkdir()
        (tmp_path / place / f"in_{place}.py").touch()
    code = f"""
        import sys
        from reprogrid.probes import bytecode
        bytecode.keep_for({str(tmp_path / "environment")!r})
        sys.path += [{str(tmp_path)!r} + "/" + each for each in ("environment", "own")]
        import in_environment, in_own
        assert sys.dont_write_bytecode
    """
    subprocess.run([sys.executable, "-B", "-c", textwrap.dedent(code)], check=True)
    assert [each.name.partition(".")[0] for each in tmp_path.rglob("*.pyc")] == ["in_environment"]


def test_a_command_has_the_shells_variables_but_no_secret_and_its_own_sitecustomize(project, monkeypatch):
    monkeypatch.setenv("MODEL_DIR", "models")
    monkeypatch.setenv("DEPLOY_TOKEN", "abcdefgh12345678")
    project.write("site/sitecustomize.py", "print('chained')")
    did = project.run("PYTHONPATH=site python -c 'import json, os; print(json.dumps(dict(os.environ)))'")
    chained, variables = did.stdout.splitlines()
    assert chained == "chained" and json.loads(variables)["MODEL_DIR"] == "models"
    assert "DEPLOY_TOKEN" not in variables


@pytest.mark.slow
def test_a_notebook_can_be_the_command_and_its_failed_shell_line_is_named(project):
    cell = {"cell_type": "code", "source": "n = 1\n!false", "metadata": {}, "outputs": []}
    project.write("a.ipynb", json.dumps({"nbformat": 4, "metadata": {}, "cells": [cell]}))
    did = project.run("a.ipynb")
    assert (did.values, did.died, did.files) == ({"n": 1}, {"!false": "exit status 1"}, {}), (
        did.observation.log
    )


def test_a_missing_program_ends_as_in_a_shell(project):
    did = project.run("no-such-program")
    assert (did.observation.exit_code, did.stderr) == (127, "no-such-program: not found\n")


def test_a_script_is_observed_in_its_own_process(workspace, tmp_path):
    workspace.script("import sys, msgspec\nscore = 0.5\nopen('out.txt', 'w').write('a')\nsys.exit()")
    workspace.write("scenarios/case/given.txt", "b")
    did = observe(*only_cell(workspace), seed=0, keep=tmp_path / "keep")
    assert (did.verdict, did.values, list(did.files)) == ("pass", {"score": 0.5}, ["out.txt"])
    assert "msgspec" in did.loaded


@pytest.mark.slow
def test_a_scenario_can_hold_a_command(workspace):
    workspace.write("scenarios/case/check.py", "import os\nos.abort()")
    text = "command: python check.py\nfailure: {kind: crash}\nmatrix: [{sdk: toy, releases: 1.0}]"
    workspace.write("scenarios/case/scenario.yaml", text)
    first = workspace.run().cell
    workspace.write("scenarios/case/check.py", "pass")
    assert (first["verdict"], workspace.run().cell["verdict"]) == ("reproduced", "pass")


@pytest.mark.slow
def test_a_commands_bundle_shows_the_failure(workspace):
    code = "import os, toy\nif toy.__version__ == open('bad').read(): os.abort()"
    for name, text in {"check.py": code, "bad": "1.1", "private": "x"}.items():
        workspace.write(f"scenarios/case/{name}", text)
    text = "command: python check.py\nfailure: {kind: crash}\nmatrix: [{sdk: toy, releases: 1.1}]"
    workspace.write("scenarios/case/scenario.yaml", text)
    result = workspace.cli("reduce", "case", "--release", "1.1", "--good", "1.0", "-o", "out")
    assert result.status == 0, result.err
    assert "Not verified" not in (workspace.root / "out/README.md").read_text()
    assert str(workspace.root) not in (workspace.root / "out/repro.py").read_text()
    assert (workspace.root / "out/files/bad").exists() and not (workspace.root / "out/files/private").exists()


@pytest.mark.slow
def test_a_command_runs_in_a_container(workspace, tmp_path, debian_12):
    project = Project(workspace, tmp_path.resolve(), f"sdk: opencv, releases: {CV_GOOD}", "docker")
    project.write("../../store/file", "old")
    (project.root / "data").symlink_to(tmp_path / "store")
    project.write("run.py", "import cv2\nopen('data/file', 'a').write('new')\nn = 1")
    did = project.run("python", "run.py")
    assert did.files["data/file"].read_text() == "oldnew", did.observation.log
    assert (tmp_path / "store/file").read_text() == "old"
    assert did.values == {"n": 1} and any(each.startswith("opencv") for each in did.loaded)
