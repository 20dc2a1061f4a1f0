"""A project's own command, signed off from end to end on an index of stand-in wheels."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import wheelhouse
from helpers import ROOT

slow = pytest.mark.slow
UNITTEST = ("--", "python", "-m", "unittest")
TESTS = """
    import unittest
    import adder, namer

    class Checks(unittest.TestCase):
        def test_sum(self): self.assertEqual(adder.add(2, 2), 4)
        def test_name(self): self.assertEqual(namer.NAME, "Ada")
        def test_steady(self): self.assertEqual(adder.add(0, 0) * 0, 0)
        def test_always_fails(self): self.fail()
"""


@pytest.fixture
def project(workspace, tmp_path, monkeypatch, own_cache):
    """adder breaks in 1.2, and namer in 3.0. Nothing imports idle."""
    index = wheelhouse.serve(tmp_path / "index", monkeypatch)
    for version in ("1.0", "1.1", "1.2", "1.3"):
        wheelhouse.wheel(index, "adder", version, f"def add(a, b): return a + b + {version >= '1.2'}")
    for version in ("1.0", "2.0", "3.0"):
        wheelhouse.wheel(index, "namer", version, f"NAME = {'Ada' if version < '3' else 'ada'!r}")
        wheelhouse.wheel(index, "idle", version)
    workspace.write("test_all.py", TESTS)
    for name, (adder, namer, idle) in {
        "old": ("1.0", "1.0", "1.0"),
        "safe": ("1.1", "2.0", "3.0"),
        "new": ("1.3", "3.0", "3.0"),
        "idle": ("1.0", "1.0", "3.0"),
        "absent": ("9.9", "1.0", "1.0"),
    }.items():
        workspace.write(f"{name}.txt", f"adder=={adder}\nnamer=={namer}\nidle=={idle}\n")
    return workspace


def sign(project, candidate, *words, baseline="old.txt"):
    done = project.cli("signoff", "--json", "--baseline", baseline, "--candidate", candidate, *words)
    assert done.out, done.err
    return done.status, json.loads(done.out)


def tree(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def git(project, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *words], cwd=project.root, check=True, capture_output=True)


def test_a_harmless_upgrade_is_a_go_and_leaves_the_project_as_it_was(project):
    before = tree(project.root)
    status, found = sign(project, "safe.txt", *UNITTEST)
    assert (status, found["reasons"][0]) == (0, "nothing got worse in 3 tests.")
    assert {"package": "idle", "baseline": "1.0", "candidate": "3.0", "loaded": False} in found["changes"]
    assert any("never loaded by the command: idle" in each for each in found["not_compared"])
    assert tree(project.root) == before


@slow
def test_every_cause_is_named_with_its_parts_and_the_pins_make_it_go(project):
    status, found = sign(project, "new.txt", *UNITTEST)
    causes = {each["package"]: each for each in found["causes"]}
    edges = {name: (each["last_good"], each["first_bad"]) for name, each in causes.items()}
    assert (status, edges) == (1, {"adder": ("1.1", "1.2"), "namer": ("2.0", "3.0")})
    (adding,), (naming,) = causes["adder"]["parts"], causes["namer"]["parts"]
    assert adding.endswith("test_sum") and naming.endswith("test_name")
    assert {each["part"] for each in found["findings"] if each["outcome"] == "regression"} == {adding, naming}
    project.write("pinned.txt", "\n".join([*found["pins"], "idle==3.0"]))
    assert sign(project, "pinned.txt", *UNITTEST)[0] == 0
    assert sign(project, "new.txt", "--waive", adding, "--waive", naming, *UNITTEST)[0] == 0


@slow
def test_a_printed_answer_that_changes_is_a_no_go(project):
    project.write("report.py", "import adder, time\nprint('total', adder.add(2, 2), 'at', time.ctime())")
    status, found = sign(project, "new.txt", "--", "report.py")
    assert (status, found["reasons"][0]) == (1, "adder 1.2 changes 1 printed result.")


TIMED = """
    import time, timeit
    from datetime import datetime
    import adder

    def work():
        time.sleep(0.02 if adder.__version__ == "1.0" else 0.06)

    def main():
        began, day = time.perf_counter(), datetime.now()
        work()
        print("first", adder.add(2, 2) / 8, time.perf_counter() - began)
        print("second", 50 / (datetime.now() - day).total_seconds())
        print("third", round(timeit.timeit(work, number=1), 1), isinstance(day, datetime))

    main()
"""


@pytest.mark.parametrize(
    ("candidate", "worse"), [("safe.txt", []), pytest.param("new.txt", ["stdout:first"], marks=slow)]
)
def test_a_time_without_a_label_never_decides_and_hides_no_answer_beside_it(project, candidate, worse):
    project.write("timed.py", TIMED)
    status, found = sign(project, candidate, "--", "python", "timed.py")
    causes = [(each["package"], each["first_bad"], each["parts"]) for each in found["causes"]]
    assert (status, causes) == ((1, [("adder", "1.2", worse)]) if worse else (0, [])), found["reasons"]


@slow
def test_a_command_that_loads_no_changed_package_decides_nothing(project):
    status, found = sign(project, "idle.txt", *UNITTEST)
    assert status == 3 and "never loaded a changed package" in found["reasons"][0]


@slow
@pytest.mark.parametrize(
    ("command", "cause"),
    [("python -m pytest", "No module named pytest"), ("no-such-program", "no-such-program")],
)
def test_a_baseline_that_cannot_run_the_command_is_incomplete_with_its_log(project, command, cause):
    status, found = sign(project, "safe.txt", "--", *command.split())
    assert status == 3 and found["reasons"][0].startswith("the baseline cannot run")
    assert cause in Path(found["findings"][0]["baseline"]["log"]).read_text()


@slow
def test_a_list_that_does_not_install_counts_only_against_the_candidate(project):
    assert sign(project, "absent.txt", *UNITTEST)[0] == 1
    assert sign(project, "old.txt", *UNITTEST, baseline="absent.txt")[0] == 3
    assert sign(project, "old.txt", *UNITTEST)[0] == 3


@slow
def test_a_broken_lock_file_is_named_with_its_line(project):
    project.write("uv.lock", 'version = 1\n<<<<<<< HEAD\n[[package]]\nname = "adder"\n')
    done = project.cli("signoff", "--baseline", "old.txt", "--candidate", "uv.lock", *UNITTEST)
    assert done.status == 2 and "uv.lock" in done.err and ("line 2" in done.err or "uv.lock:2" in done.err)


@slow
def test_the_bots_workflow_signs_off_the_last_commit(project, tmp_path):
    workflow = yaml.safe_load((ROOT / "docs/examples/dependency-upgrade.yml").read_text())
    step = next(each for each in workflow["jobs"]["signoff"]["steps"] if each.get("name") == "Sign off")
    script = step["run"].replace("uv.lock", "requirements.txt").replace("pytest", "unittest")
    git(project, "init")
    for name in ("old.txt", "new.txt"):
        project.write("requirements.txt", (project.root / name).read_text())
        git(project, "add", ".")
        git(project, "commit", "-m", name)
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "RUNNER_TEMP": str(tmp_path / "runner"),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
    }
    assert (
        subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=project.root, env=env).returncode == 1
    )
    assert (tmp_path / "summary").read_text().startswith("# NO-GO: adder 1.2 breaks 1 test; namer 3.0")
    assert len(list(tmp_path.glob("runner/signoff/*/logs/*.log"))) == 2


@slow
def test_a_build_command_runs_once_for_each_build(project, tmp_path):
    project.write("show.c", '#include <stdio.h>\nint main(void) { printf("sum: %d\\n", SUM); return 0; }\n')
    build = "cc show.c -DSUM=$(python -c 'import adder; print(adder.add(2, 2))') -o show"
    build += f" && echo >>{tmp_path / 'builds'}"
    words, before = (
        ("--build", build, "--", "sh", "-c", "python -c 'import adder' && ./show"),
        tree(project.root),
    )
    assert sign(project, "safe.txt", *words)[0] == sign(project, "safe.txt", *words)[0] == 0
    assert (tmp_path / "builds").read_text() == "\n\n"
    status, decided = sign(project, "new.txt", *words)
    assert (status, [(each["package"], each["first_bad"]) for each in decided["causes"]]) == (
        1,
        [("adder", "1.2")],
    )
    assert tree(project.root) == before
