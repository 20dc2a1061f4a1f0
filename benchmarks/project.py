"""A project's sign-off: what a go adds to the command itself, and two causes from an empty cache."""

import json
import os
import sys
import tempfile
from pathlib import Path

from _timing import BIN, REPROGRID, medians, table, timed

COMMAND = ["python", "-m", "pytest", "-q"]
COMMON = "iniconfig==2.0.0 python-dateutil==2.9.0.post0 six==1.16.0 threadpoolctl==3.5.0 pluggy==1.5.0"
LISTS = {
    "old": "numpy==1.26.2 pandas==2.1.4 scikit-learn==1.3.2 scipy==1.11.4 joblib==1.3.2 pytest==7.4.4 "
    "packaging==23.2 pytz==2023.3.post1 tzdata==2023.4",
    "safe": "numpy==1.26.4 pandas==2.2.2 scikit-learn==1.4.2 scipy==1.13.0 joblib==1.4.0 pytest==8.2.0 "
    "packaging==24.0 pytz==2024.1 tzdata==2024.1",
    "new": "numpy==2.4.2 pandas==3.0.1 scikit-learn==1.8.0 scipy==1.17.1 joblib==1.5.3 pytest==8.3.5 "
    "packaging==26.0",
}
CULPRITS = {"pandas": "3.0.0", "scikit-learn": "1.5.0"}
QUICK = """
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression


def test_names_are_objects():
    assert pd.Series(["a", "b"]).dtype == object


def test_a_classifier_leaves_the_choice_of_scheme_open():
    assert LogisticRegression().get_params().get("multi_class") == "auto"


@pytest.mark.parametrize("size", range(1, 21))
def test_sum(size):
    assert pd.Series(range(size)).sum() == size * (size - 1) // 2
"""
LONG = """
import time

import numpy as np
import pytest


@pytest.mark.parametrize("seed", range(100))
def test_sorting(seed):
    values, end = np.random.default_rng(seed).random(10_000), time.process_time() + 0.1
    while time.process_time() < end:
        assert (np.diff(np.sort(values)) >= 0).all()
"""


def signoff(candidate: str, *more: str) -> list[str | Path]:
    builds = ["--baseline", "old.txt", "--candidate", f"{candidate}.txt", "--python", "3.11"]
    return [REPROGRID, "signoff", *builds, *more, "--", *COMMAND]


def cold(project: Path) -> None:
    env = os.environ | {"REPROGRID_CACHE": str(project.parent / "cache")}
    seconds = timed(signoff("new", "-o", "../found.json"), allowed=(1,), cwd=project, env=env)
    causes = json.loads((project.parent / "found.json").read_text())["causes"]
    if {each["package"]: each["first_bad"] for each in causes} != CULPRITS:
        sys.exit(f"the sign-off named other causes: {causes}")
    table(("Work", "Time"), ("A no-go with two causes, from an empty cache", f"{seconds:.0f} s"))


def warm(project: Path) -> None:
    (project / "test_long.py").write_text(LONG)
    pythons = [project.parent / name / "bin/python" for name in ("old", "safe")]
    for python in pythons:
        folder = python.parent.parent
        timed([BIN / "uv", "venv", "--python", sys.executable, folder])
        timed([BIN / "uv", "pip", "install", "--python", python, "-r", project / f"{folder.name}.txt"])
    contenders = {
        "bare": lambda: sum(timed([python, *COMMAND[1:]], cwd=project) for python in pythons),
        "ours": lambda: timed(signoff("safe"), cwd=project),
    }
    medians(contenders, 1)  # installs, and writes bytecode
    bare, ours = medians(contenders, 3).values()
    table(
        ("Work", "The command, once in each", "reprogrid", "Ratio"),
        ("A go, with warm environments", f"{bare:.1f} s", f"{ours:.1f} s", f"{ours / bare:.2f}×"),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (root := Path(scratch, "project")).mkdir()
        (root / "test_quick.py").write_text(QUICK)
        for name, pins in LISTS.items():
            (root / f"{name}.txt").write_text("\n".join(f"{pins} {COMMON}".split()))
        for measure in (cold, warm):
            if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
                measure(root)
