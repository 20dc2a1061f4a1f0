"""`reprogrid waive`, and the sign-offs before and after it."""

import json
import re
import shutil
import subprocess

import pytest

import wheelhouse
from helpers import TOY_SDK

slow = pytest.mark.slow
LATER, EARLIER = "2099-01-31", "2020-01-31"
BREAKS = """
    import os
    if os.environ["REPROGRID_RELEASE"] in ("2.0", "3.0"): raise ValueError("no such kernel")
    if os.environ["REPROGRID_RELEASE"] == "4.0": os.abort()
"""


def sign(workspace, baseline, candidate, *words, sdk=("toy",)):
    done = workspace.cli("signoff", *sdk, "--json", "--baseline", baseline, "--candidate", candidate, *words)
    assert done.out, done.err
    return done.status, json.loads(done.out)


def waive(workspace, name, *words):
    done = workspace.cli("waive", name, "--reason", "fixed upstream", "--until", LATER, *words)
    assert done.status == 0, done.err
    return workspace.root / "waivers.yaml"


def expire(workspace):
    file = workspace.root / "waivers.yaml"
    file.write_text(file.read_text().replace(LATER, EARLIER))


def states(signoff):
    return {each["name"]: each["state"] for each in signoff["waivers_on_file"]}


@pytest.fixture
def toy(workspace):
    workspace.write("containers/toy/sdk.yaml", TOY_SDK.replace("1.1, 2.0", "2.0, 3.0, 4.0, 5.0"))
    workspace.script(BREAKS, "{kind: exception, log: no such kernel}")
    return workspace


def test_a_waiver_makes_a_go_and_both_decisions_are_in_the_history(toy):
    assert sign(toy, "1.0", "2.0")[0] == 1
    waive(toy, "case", "--by", "the release team")
    status, signoff = sign(toy, "1.0", "2.0")
    assert (status, states(signoff)) == (0, {"case": "active"})
    assert signoff["since_last"] == ["Waivers added: case."]
    history = json.loads(toy.cli("report", "--format", "json").out)
    assert [each["decision"] for each in history["decisions"]] == ["no-go", "go"]
    assert history["decisions"][1]["signer"]["command"].startswith("reprogrid signoff toy --json")
    assert history["decisions"][1]["waivers"][0]["by"] == "the release team"


def test_one_row_is_waived_by_its_label(toy):
    text = (file := toy.root / "scenarios/case/scenario.yaml").read_text()
    file.write_text(re.sub(r"(?m)^matrix:(?s:.*)", "matrix: [{sdk: toy}, {sdk: toy, timeout: 50}]", text))
    assert [each["label"] for each in sign(toy, "1.0", "2.0")[1]["findings"]] == [
        "case (report)",
        "case (report, row 2)",
    ]
    waive(toy, "case (report, row 2)")
    assert re.findall("check: (.*)", (toy.root / "waivers.yaml").read_text()) == ["report, row 2"]
    assert [each["waived"] for each in sign(toy, "1.0", "2.0")[1]["findings"]] == [False, True]


@slow
def test_a_waiver_covers_one_failure_until_its_date_with_or_without_a_ledger(toy):
    toy.script("", name="fine")
    sign(toy, "1.0", "2.0")
    waive(toy, "case")
    status, signoff = sign(toy, "2.0", "3.0")
    assert (status, signoff["waivers_on_file"][0]["broke_in"]) == (0, "2.0")
    status, signoff = sign(toy, "1.0", "4.0")
    assert (status, states(signoff)) == (1, {"case": "another-failure"})
    expire(toy)
    shutil.rmtree(toy.root / "results")
    status, signoff = sign(toy, "2.0", "3.0")
    assert (status, states(signoff)) == (1, {"case": "expired"})
    assert sign(toy, "2.0", "3.0", "--waive", "case")[0] == 0
    status, signoff = sign(toy, "3.0", "5.0")
    assert (status, states(signoff)) == (0, {"case": "removable"})


@slow
def test_a_deleted_scenario_is_named_in_every_later_go_of_that_candidate(toy):
    toy.script("", name="fine")
    sign(toy, "1.0", "2.0")
    waive(toy, "case")
    shutil.rmtree(toy.root / "scenarios/case")
    for _ in range(2):
        status, signoff = sign(toy, "1.0", "2.0")
        assert (status, states(signoff)) == (0, {"case": "unchecked"})
        assert "Removed, after it failed: case." in signoff["since_last"]
    expire(toy)
    assert sign(toy, "1.0", "2.0")[0] == 3


@slow
def test_a_failure_that_was_let_go_with_the_option_is_remembered(toy):
    toy.script("", name="fine")
    assert sign(toy, "1.0", "2.0", "--waive", "case")[0] == 0
    status, signoff = sign(toy, "2.0", "3.0", "--max-slowdown", "2")
    assert status == 0 and any("It broke in 2.0" in each for each in signoff["notes"])
    assert signoff["since_last"] == [
        "--max-slowdown was 1.1, and is now 2.",
        "No longer given to --waive: case.",
    ]


@slow
def test_a_waiver_for_a_scenarios_suite_covers_only_the_tests_that_failed(toy):
    tests = """
        import toy, unittest

        class Tests(unittest.TestCase):
            def test_sound(self): pass
            def test_one(self): self.assertFalse(toy.__version__ in ("2.0", "3.0"))
            def test_other(self): self.assertFalse(toy.__version__ == "4.0")
    """
    toy.write("scenarios/case/test_all.py", tests)
    toy.write("scenarios/case/scenario.yaml", "command: python -m unittest\nmatrix: [{sdk: toy}]")
    assert sign(toy, "1.0", "2.0")[0] == 1
    waive(toy, "test_all.Tests.test_one")
    assert [sign(toy, "1.0", each)[0] for each in ("2.0", "4.0")] == [0, 1]
    expire(toy)
    status, signoff = sign(toy, "2.0", "3.0")
    assert (status, states(signoff)) == (1, {"case": "expired"})


@slow
def test_a_waived_slowdown_lasts_behind_a_slow_baseline_and_may_not_grow(toy):
    code = """
        import os, time
        time.sleep({"2.0": 0.6, "3.0": 0.6, "4.0": 1.8}.get(os.environ["REPROGRID_RELEASE"], 0.2))
    """
    toy.write("app.py", code)
    app = {"sdk": ["toy", "app.py"]}
    assert sign(toy, "1.0", "2.0", **app)[0] == 1
    waive(toy, "app.py")
    assert [sign(toy, "1.0", each, **app)[0] for each in ("3.0", "4.0")] == [0, 1]
    expire(toy)
    status, signoff = sign(toy, "2.0", "3.0", **app)
    assert (status, states(signoff)) == (1, {"app.py": "expired"})


@slow
def test_three_releases_of_onnxruntime(workspace):
    name, ort = "ort-fp16-rmsnorm", {"sdk": ["onnxruntime"]}
    workspace.gallery(name)
    assert sign(workspace, "1.22.1", "1.23.0", **ort)[0] == 1
    waive(workspace, name)
    status, signoff = sign(workspace, "1.22.1", "1.23.0", **ort)
    assert status == 0 and re.fullmatch("[0-9a-f]{64}", signoff["candidate"]["sha256"])
    assert signoff["candidate"]["wheel"].startswith("onnxruntime-1.23.0-cp")

    done = workspace.cli("signoff", "onnxruntime", "--baseline", "1.23.0", "--candidate", "1.23.2")
    shown = " ".join(done.out.partition("\nWaivers\n")[2].split())
    assert done.status == 0 and "broke in 1.23.0, after 1.22.1 reason fixed upstream" in shown

    file = workspace.root / "waivers.yaml"
    written = file.read_text()
    file.write_text(written.replace("Attempting to get index", "Unable to find a kernel"))
    status, signoff = sign(workspace, "1.22.1", "1.23.0", **ort)
    assert (status, states(signoff)) == (1, {name: "another-failure"})

    file.write_text(written.replace(LATER, EARLIER))
    status, signoff = sign(workspace, "1.23.0", "1.23.2", **ort)
    assert (status, states(signoff)) == (1, {name: "expired"})


@pytest.fixture
def project(workspace, tmp_path, monkeypatch, own_cache):
    """adder's sums are off by 1 in 2.0 and 3.0, and by 50 in 4.0."""
    index = wheelhouse.serve(tmp_path / "index", monkeypatch)
    for version, error in {"1.0": 0, "2.0": 1, "3.0": 1, "4.0": 50, "5.0": 0}.items():
        wheelhouse.wheel(index, "adder", version, f"def add(a, b): return a + b + {error}")
        workspace.write(f"{version}.txt", f"adder=={version}\n")
    return workspace


def sign_command(project, baseline, candidate, *command):
    return sign(project, f"{baseline}.txt", f"{candidate}.txt", "--", *command, sdk=())


def files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@slow
def test_a_test_of_a_project_is_waived_and_its_tree_gains_only_the_file(project):
    code = """
        import unittest, adder
        class Checks(unittest.TestCase):
            def test_sum(self): self.assertEqual(adder.add(2, 2), 4)
            def test_steady(self): self.assertEqual(adder.add(0, 0) * 0, 0)
    """
    project.write("test_all.py", code)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "-m", "start"]):
        subprocess.run(["git", "-C", project.root, *identity, *words], check=True, capture_output=True)
    before, name, command = files(project.root), "test_all.Checks.test_sum", ("python", "-m", "unittest")
    status, signoff = sign_command(project, "1.0", "2.0", *command)
    assert status == 1 and len(signoff["signer"]["commit"]) == 40
    file = waive(project, name)
    status, signoff = sign_command(project, "2.0", "3.0", *command)
    assert (status, signoff["waivers_on_file"][0]["broke_in"]) == (0, "adder 2.0")
    assert files(project.root) == before | {file: file.read_bytes()}
    assert sign_command(project, "3.0", "4.0", *command)[0] == 1
    expire(project)
    assert sign_command(project, "2.0", "3.0", *command)[0] == 1

    project.write("test_all.py", code.replace("2, 2), 4", "2, 2), 5"))
    status, signoff = sign_command(project, "2.0", "3.0", *command)
    assert status == 0 and f"It or its inputs changed, after it failed: {name}." in signoff["since_last"]
    assert "Sign-offs\n" in project.cli("report").out


@slow
def test_a_changed_answer_is_accepted_once_and_no_secret_is_recorded(project, tmp_path):
    project.write("report.py", "import adder\nprint('total', adder.add(2, 2))")
    command = ("python", "report.py", "--api-key", "plum", "--token=Tree4711plumTree")
    assert sign_command(project, "1.0", "2.0", *command)[0] == 1
    file = waive(project, "stdout:total")
    assert sign_command(project, "1.0", "3.0", *command)[0] == 0
    assert sign_command(project, "1.0", "4.0", *command)[0] == 1
    status, signoff = sign_command(project, "2.0", "3.0", *command)
    assert (status, states(signoff)) == (0, {"stdout:total": "active"})
    status, signoff = sign_command(project, "3.0", "5.0", *command)
    assert (status, states(signoff)) == (0, {"stdout:total": "removable"})
    expire(project)
    assert sign_command(project, "2.0", "3.0", *command)[0] == 1
    kept = [file.read_bytes(), *files(tmp_path / "state").values()]
    assert len(kept) > 6 and not any(b"plum" in each for each in kept)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--until", "01/02/2099"], "is no date"),
        pytest.param(["--until", EARLIER], "has passed", marks=slow),
        pytest.param(["--until", LATER], "Run `reprogrid signoff` first", marks=slow),
    ],
)
def test_bad_usage_writes_nothing(workspace, words, complaint):
    done = workspace.cli("waive", "case", "--reason", "why", *words)
    assert done.status == 2 and complaint in done.err
    assert not (workspace.root / "waivers.yaml").exists()
