"""A class name has one meaning across the source, so that a reader need not ask which one is meant."""

import ast
from collections import defaultdict

import pytest

from helpers import ROOT

pytestmark = pytest.mark.unit
SOURCE = ROOT / "harness/reprogrid"


def test_no_two_modules_define_a_class_of_one_name():
    homes = defaultdict(list)
    for file in sorted(SOURCE.rglob("*.py")):
        for statement in ast.parse(file.read_bytes()).body:
            if isinstance(statement, ast.ClassDef):
                homes[statement.name].append(str(file.relative_to(SOURCE)))
    assert homes["AttemptResult"] == ["runners/result.py"]
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}
