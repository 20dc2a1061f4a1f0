"""Real bugs of JAX and PyTorch, each buried in a script, from `triage` to a minimal.py."""

import ast
import json
import shutil

import pytest

from helpers import ROOT
from reprogrid.support.versions import sort_key

pytestmark = pytest.mark.slow

CASES = ROOT / "tests/data/scripts"


@pytest.mark.parametrize("name", sorted(each.name for each in CASES.glob("*/")))
def test_a_customers_script_is_bisected_and_reduced(workspace, name):
    truth = json.loads((CASES / name / "truth.json").read_text())
    bad = [version for version, result in truth["releases"].items() if result == "fail"]
    good = ["--good", next(iter(truth["releases"]))] if truth["kind"] == "slow" else []
    shutil.copy(CASES / name / "customer.py", workspace.root)
    arguments = ["customer.py", "--sdk", truth["sdk"], "--release", bad[0], *good, "-o", "bug", "--json"]
    found = workspace.cli("triage", *arguments).cell
    for version in truth["releases"]:
        is_inside = sort_key(found["first_bad"]) <= sort_key(version) <= sort_key(found["last_bad"])
        assert is_inside == (version in bad), version
    tree = ast.parse((workspace.root / "bug/minimal.py").read_text())
    assert sum(isinstance(each, ast.stmt) for each in ast.walk(tree)) <= truth["least_statements"] + 3
    assert found["good"]
    assert "was not seen" not in (workspace.root / "bug/README.md").read_text()
