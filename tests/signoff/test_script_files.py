"""A named script sees its whole project, and its records hold for as long as the files that it opened do."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from reprogrid.execution.cell import run_cell
from reprogrid.execution.host import Host
from reprogrid.execution.observe import observe
from reprogrid.execution.opened_files import is_outdated
from reprogrid.scenario.cell import expand
from reprogrid.scenario.project import Project
from reprogrid.workloads.paths import guards


@pytest.fixture(autouse=True)
def in_the_workspace(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)


def named(workspace, name):
    project, host = Project(workspace.root), Host(workspace.root)
    sdk = project.sdk("toy")
    (scenario,), problems = guards([Path(name)], sdk, project, "cpu")
    assert not problems
    (cell,) = expand(scenario, 1, sdk, host.catalogue.find(sdk, "1.0", "cpu"))
    return cell, host


def test_a_record_depends_on_what_was_opened_or_listed_and_on_nothing_else(workspace, tmp_path):
    far = workspace.write("../store/far.toy", "1")
    script = f"""
        from pathlib import Path
        models = [*Path("models").rglob("*" + "yot."[::-1]), Path({str(tmp_path)!r}, "store", "far.toy")]
        assert [each.read_text() for each in models] == ["1", "1"]
        assert open("beside").read() == "1"
    """
    workspace.write("checks/run.py", script)
    near, beside, unread = (workspace.write(n, "1") for n in ("models/a/b.toy", "checks/beside", "models/c"))
    cell, host = named(workspace, "checks/run.py")
    record = run_cell(cell, host).record
    assert record.verdict == "pass", record.summary
    assert str(tmp_path) not in str(record.outside)
    elsewhere = replace(record, host="another")
    unread.write_text("2")
    assert not is_outdated(record, cell)
    for file in (near, beside, far):
        file.write_text("2")
        assert is_outdated(record, cell) and is_outdated(elsewhere, cell) == (file != far)
        file.write_text("1")
    assert not is_outdated(record, cell)
    workspace.write("models/a/new.toy", "1")
    assert is_outdated(record, cell)


def test_a_notebook_starts_in_its_own_folder_and_changes_nothing(workspace, tmp_path):
    code = "n = open('../data/n').read()\\nopen('out', 'w').write(n)"
    cells = f'[{{"cell_type": "code", "source": "{code}", "metadata": {{}}, "outputs": []}}]'
    workspace.write("notebooks/a.ipynb", f'{{"nbformat": 4, "metadata": {{}}, "cells": {cells}}}')
    workspace.write("data/n", "7")
    did = observe(*named(workspace, "notebooks/a.ipynb"), seed=0, keep=tmp_path / "keep")
    assert (did.values, list(did.files)) == ({"n": "7"}, ["notebooks/out"]), did.observation.log
    assert str(workspace.root / "data/n") in did.observation.opened_elsewhere
    assert not (workspace.root / "notebooks/out").exists()


def test_a_test_file_is_run_as_tests_unless_it_runs_itself(workspace):
    workspace.write("tests/conftest.py", "import yaml")
    workspace.write("tests/test_a.py", "def test_it(): pass")
    workspace.write("test_b.py", "def test_it(): pass\nif __name__ == '__main__':\n    test_it()")
    row = named(workspace, "tests/test_a.py")[0].row
    assert (row.command, row.requires) == (
        ("python", "-m", "pytest", "tests/test_a.py"),
        ("pytest", "pyyaml"),
    )
    assert named(workspace, "test_b.py")[0].row.script == "test_b.py"
