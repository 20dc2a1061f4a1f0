"""All that reprogrid knows of an SDK comes from its folder, so a project's own lacks nothing."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bundles import reported
from helpers import STANDINS
from reprogrid.drafting.create import create
from reprogrid.execution.fingerprint import sdk_digest
from reprogrid.scenario.project import Project
from reprogrid.scenario.sdk import built_in_sdks
from reprogrid.support.errors import BadInput
from reprogrid.workloads import model_files

SCENARIO = """
    model: twice.beads
    inputs: twice.npz
    expected: expected.npz
    failure: {kind: wrong-result}
    matrix: [{sdk: abacus}]
"""


@pytest.fixture
def folder(workspace, monkeypatch):
    """The stand-in's, in a project with one of its bugs."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    case = workspace.write("scenarios/case/scenario.yaml", SCENARIO).parent
    (case / "twice.beads").write_text("2")
    np.savez(case / "twice.npz", x=np.float32([1, 5]))
    np.savez(case / "expected.npz", y=np.float32([2, 10]))
    return shutil.copytree(STANDINS / "abacus", workspace.root / "containers/abacus")


def recipe(workspace, keys):
    workspace.write("containers/own/sdk.yaml", f"{keys}\nsources: [{{index: own}}]")
    return Project(workspace.root).sdk("own")


def test_its_models_are_known_by_its_suffixes(workspace, folder):
    sdk, case = Project(workspace.root).sdk("abacus"), workspace.root / "scenarios/case"
    assert list(model_files.in_folder(case, sdk, workspace.root / "results")) == [case / "twice.beads"]
    assert model_files.subject_of(case / "twice.beads", sdk)[1].inputs == "twice.npz"
    with pytest.raises(BadInput, match=r"an ONNX model, which abacus cannot load.*takes \.beads files"):
        model_files.subject_of(workspace.write("other.onnx", ""), sdk)


def test_its_report_has_its_form_and_a_minimal_script_of_its_own_calls(workspace, folder):
    code, readme = reported(workspace, "1.1", "1.0")
    assert re.findall(r"(?m)^## (.+)", readme) == ["Your frame", "What slipped", "How to slide it"]
    assert "abacus.Frame(" in code and "drive_sdk" not in code and "Not verified" not in readme
    for release, status in (("1.0", 0), ("1.1", 1)):
        command = [folder / f"installed/python-{release}", "minimal.py"]
        assert subprocess.run(command, cwd=workspace.root / "out", timeout=300).returncode == status


def test_a_broken_snippet_is_named_and_costs_no_report(workspace, folder, monkeypatch):
    (folder / "snippet.py").write_text("def calls(case):\n    return {'imports': 'import abacus'}\n")
    warnings = []
    monkeypatch.setattr("reprogrid.Observer.warn", lambda _, text: warnings.append(text))
    code, readme = reported(workspace, "1.1", "1.0")
    assert "drive_sdk" in code and "Not verified" not in readme
    assert any("snippet.py gave no calls" in each and "imports" in each for each in warnings)


def test_a_draft_knows_it_by_its_alias_and_by_what_it_prints(workspace, folder):
    log = workspace.write("report.txt", "With abacus==1.1:\n\nBeadError: the rod is bent\n")
    workspace.write("containers/unfinished/sdk.yaml", "title: Not used, so not in the way")
    pasted = create(Project(workspace.root), "pasted", log=str(log)).draft
    assert (pasted.sdk, pasted.release) == ("abacus", "1.1")
    assert create(Project(workspace.root), "named", sdk="Beads").draft.sdk == "abacus"


def test_describing_an_sdk_makes_no_record_stale(workspace, folder):
    (folder / "smoke.py").write_text("import abacus")  # it may read any file beside it
    (folder / "sdk.yaml").write_text("smoke: {script: smoke.py}\n" + (folder / "sdk.yaml").read_text())
    described = sdk_digest(Project(workspace.root).sdk("abacus"))
    (folder / "snippet.py").unlink()
    lines = (folder / "sdk.yaml").read_text().partition("companions:")[0].splitlines()
    kept = [line for line in lines if not line.startswith(("aliases", "suffixes", "snippet"))]
    (folder / "sdk.yaml").write_text("\n".join(kept))
    assert sdk_digest(Project(workspace.root).sdk("abacus")) == described


@pytest.mark.parametrize("sdk", built_in_sdks(), ids=lambda sdk: sdk.name)
def test_a_built_in_recipe_is_valid_as_a_projects_own(workspace, sdk):
    shutil.copytree(sdk.folder.parent, workspace.root / "containers", dirs_exist_ok=True)
    copy = Project(workspace.root).sdk(sdk.name)
    assert not copy.is_built_in and copy.recipe == sdk.recipe
    assert bool(copy.suffixes) == bool(copy.probe)


def test_a_recipe_takes_what_it_leaves_out_from_the_built_in_one_that_it_is_like(workspace):
    own, torch = recipe(workspace, "module: torch\nprobe: torch"), Project(workspace.root).sdk("torch")
    assert own.suffixes[".pt"] == "constants.pkl" and own.suffixes[".pt2"] is None
    assert (own.snippet, own.bug_form) == (torch.folder / "snippet.py", torch.recipe.bug_form)
    assert "torchvision" in own.companions.in_step
    other = recipe(workspace, "module: acme\nprobe: torch\nsuffixes: .PT")
    assert other.suffixes == {".pt": None} and not other.companions.in_step


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("suffixes: onnx", "'onnx' is no suffix"),
        ("suffixes: .a\nmust_hold: {graph: .b}", "'.b' is not in 'suffixes'"),
        ("snippet: absent.py", "'absent.py' is not in"),
        (
            "bug_form: {All: [symptom, snippet, values, window, model, steps, steps, environment]}",
            "log, steps",
        ),
        ("bug_form: {All: [symptoms]}", "symptoms"),
        ("companions: {built_on: '('}", "not a regular expression"),
        ("in_reports: {names: own, prints: [fine, '(?i)flag']}", "not a regular expression"),
    ],
)
def test_a_mistake_in_a_description_is_named(workspace, keys, message):
    with pytest.raises(BadInput, match=message):
        recipe(workspace, keys)
