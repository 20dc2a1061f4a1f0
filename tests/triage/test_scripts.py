"""`triage` of a script, with the stand-in SDK and with a real one."""

import json

import pytest
import yaml

from helpers import ORT_BAD

pytestmark = pytest.mark.slow


def triage(workspace, *arguments, script="jobs/train.py", sdk="toy", release="1.1"):
    return workspace.cli("triage", script, "--sdk", sdk, "--release", release, "-o", "bug", *arguments)


def scenario(workspace):
    (file,) = workspace.root.glob("bug/scenarios/*/scenario.yaml")
    return yaml.safe_load(file.read_text())


def test_a_window_in_the_middle_is_found_with_local_modules_and_data(workspace):
    workspace.write("jobs/helper.py", "def read():\n    return open('limit' + 's.' + 'txt').read().strip()")
    workspace.write("jobs/limits.txt", "1.1")
    workspace.write("jobs/private.log", "not sent")
    code = """
        import random, toy, helper
        assert toy.__version__ != helper.read(), f"{random.random()} is off by {random.choice('abc')}"
    """
    workspace.write("jobs/train.py", code)
    result = triage(workspace, "--json")
    assert [result.cell[key] for key in ("last_good", "first_bad", "first_fixed")] == ["1.0", "1.1", "2.0"]
    assert scenario(workspace)["failure"] == {"kind": "wrong-result", "log": ["^AssertionError", "is off by"]}
    assert not list(workspace.root.glob("bug/**/private.log"))


def test_a_release_on_which_the_script_cannot_run_is_not_a_failing_one(workspace):
    code = """
        import sys, toy
        if toy.__version__ == "1.0":
            raise TypeError("the environment is broken")
        print("largest error", toy.__version__)
        sys.exit(toy.__version__ == "1.1")
    """
    workspace.write("jobs/train.py", code)
    found = triage(workspace, "--json").cell
    assert (found["failing"], found["skipped"], found["passing"]) == (["1.1"], ["1.0"], ["2.0"])


def test_a_scripts_own_error_is_not_passed_off_as_the_sdks(workspace):
    workspace.write("jobs/train.py", "import toy\nsettings = {}\nprint(settings['rate'])")
    result = triage(workspace)
    for text in (result.out, (workspace.root / "bug/README.md").read_text()):
        assert "Every release tried fails alike" in text and "mistake in the script" in text


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("x = = 1", "cell 2, line 2: Python 3"),
        ("import utils", "cell 2, line 2 imports 'utils'"),
        ("open('data.csv')", "cell 2, line 2 needs the file 'data.csv'"),
        ("%time import utils", "cell 2, line 2 imports 'utils'"),
    ],
)
def test_a_mistake_is_never_triaged(workspace, cell, message):
    cells = [{"cell_type": "code", "source": each} for each in ("import toy", f"%matplotlib inline\n{cell}")]
    workspace.write("jobs/a.ipynb", json.dumps({"cells": cells}))
    result = triage(workspace, script="jobs/a.ipynb")
    assert result.status == 2 and message in " ".join(result.err.split()), result
    assert not (workspace.root / "bug").exists()


def test_a_hang_gets_a_short_timeout_and_a_slow_release_is_not_taken_for_it(workspace):
    code = """
        import time, toy
        if toy.__version__ == "1.0":
            time.sleep(7)
        if toy.__version__ == "1.1":
            time.sleep(1000)
    """
    workspace.write("jobs/train.py", code)
    found = triage(workspace, "--json").cell
    assert (found["failing"], found["passing"]) == (["1.1"], ["1.0", "2.0"])
    assert scenario(workspace)["matrix"][0]["fails"] == ["1.1"]


def test_imports_and_a_freeze_are_installed_beside_a_real_sdk(workspace):
    code = f"""
        import onnxruntime, yaml, tabulate
        assert tabulate.__version__ == "0.8.9" and yaml.safe_load("1") == 1
        assert onnxruntime.__version__ != "{ORT_BAD}", "the answer is wrong"
    """
    workspace.write("jobs/train.py", code)
    workspace.write("freeze.txt", f"onnxruntime-gpu=={ORT_BAD}\nnumpy==1.26.4\ntabulate==0.8.9")
    result = triage(workspace, "--requirements", "freeze.txt", "--json", sdk="onnxruntime", release=ORT_BAD)
    assert result.cell["failing"] == [ORT_BAD] and result.cell["first_fixed"], result
    assert "its imports need pyyaml, tabulate" in result.err
    assert scenario(workspace)["requires"] == ["pyyaml", "tabulate==0.8.9"]
