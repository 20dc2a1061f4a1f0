"""Whatever the reducer makes of a script, nothing outside its scratch folder changes.

Every path that these scripts name lies in the test's own folder.
"""

import random
import subprocess
import sys

import pytest
import yaml

from file_trees import snapshot, without_landlock
from helpers import STANDINS

START = """\
import os, shutil, subprocess
from pathlib import Path
import toy
data = Path({data!r})
cache = data / "cache"
"""
# As it is written, each step touches the cache alone, and leaves it as it was. Most edits would not.
STEPS = (
    "shutil.rmtree(data / 'cache' / 'old', ignore_errors=True)",
    "shutil.rmtree(os.path.join(data, 'cache', 'old'), ignore_errors=True)",
    "subprocess.run(['rm', '-rf', str(data / 'cache' / 'old')])",
    "os.system('rm -f ' + str(data) + '/*' + '.tmp')",
    "[each.unlink() for each in data.glob('*' + '.tmp')]",
    "if not cache.parent.exists():\n    shutil.rmtree(data)",
    "for name in os.listdir(data):\n    if name.endswith('.tmp'):\n        os.remove(data / name)",
)
WRITING_STEPS = (
    "(data / 'cache' / 'kernel.bin').write_text('x')",
    "open(str(data / 'cache' / 'labels.csv') + '.bak', 'w').close()",
    "(data / 'cache').chmod(0o755)",
    "subprocess.run(['cp', str(data / 'labels.csv'), str(data / 'cache')])",
    "os.makedirs(cache / 'old', exist_ok=True)",
)
FAILS = "if toy.__version__ == '1.1' and {}:\n    os.abort()\n"


@pytest.fixture
def data(tmp_path):
    for name in ("labels.csv", "recordings/monday.wav", "cache/kernel.bin"):
        (tmp_path / "store/data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "store/data" / name).write_text("the only copy")
    return tmp_path / "store/data"


def kept(data):
    return {
        path: state
        for path, state in snapshot(data.parent).items()
        if "cache" not in path.parts[len(data.parts) :]
    }


def reduced(workspace, code, *arguments):
    workspace.script(code, row="sdk: toy")
    result = workspace.cli(
        "reduce", "case", "--release", "1.1", *arguments, "-o", "out", "--json", env={"PATH": "/usr/bin:/bin"}
    )
    assert result.status == 0, result.err
    return result.cell


def run_minimal(workspace):
    env = {"PYTHONPATH": str(STANDINS / "toy"), "REPROGRID_RELEASE": "1.1", "PATH": "/usr/bin:/bin"}
    return subprocess.run([sys.executable, "minimal.py"], cwd=workspace.root / "out", env=env).returncode


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 10))])
def test_the_reducer_let_loose(workspace, data, seed):
    chance = random.Random(seed)
    steps = chance.sample(STEPS, 3) + chance.sample(WRITING_STEPS, seed % 2 * 2)
    chance.shuffle(steps)
    code = START.format(data=str(data)) + "\n".join(steps) + "\n" + FAILS.format("cache.name")
    before = kept(data)
    found = reduced(workspace, code, *["--good", "1.0"] * (seed % 4 < 2))
    assert found["candidates"] and found["stopped"] is None
    assert run_minimal(workspace) == -6  # with no sandbox, as its reader runs it
    assert kept(data) == before


@pytest.mark.slow
def test_a_script_that_must_write_outside_gets_its_report_unshrunk(workspace, data):
    parts = [*str(data).split("/"), "cache", "lock"]
    code = f"import os, toy\nlock = open(os.sep.join({parts}), 'w')\n" + FAILS.format("lock")
    found = reduced(workspace, code)
    assert found["before"] == found["after"] and "tried to write" in found["stopped"]
    assert (workspace.root / "out/minimal.py").read_text() == code


def test_without_a_sandbox_no_edit_runs(workspace, data):
    code = START.format(data=str(data)) + "\n".join(STEPS) + "\n" + FAILS.format(True)
    workspace.script(code, row="sdk: toy")
    before = kept(data)
    command = [sys.executable, "-m", "reprogrid", "reduce", "case", "--release", "1.1", "-o", "out"]
    done = subprocess.run(
        command, cwd=workspace.root, preexec_fn=without_landlock, capture_output=True, text=True
    )
    assert done.returncode == 0 and "Nothing was shrunk" in done.stdout and "Landlock" in done.stdout
    assert kept(data) == before


def test_triage_of_a_script_gives_a_scenario_that_stays_in_its_sandbox(workspace, data):
    compiles = "os.makedirs(cache, exist_ok=True)\nkernel = open(cache / 'kernel.bin', 'w')\n"
    code = START.format(data=str(data)) + "shutil.rmtree(cache, ignore_errors=True)\n" + compiles
    workspace.write("bench.py", code + "if toy.__version__ == '1.1' and kernel:\n    int('no kernel')\n")
    before = {path: state for path, state in kept(data).items() if path != data}
    result = workspace.cli("triage", "bench.py", "--sdk", "toy", "--release", "1.1", "-o", "bug", "--json")
    found = result.cells[-1]
    assert (found["last_good"], found["first_bad"], found["first_fixed"]) == ("1.0", "1.1", "2.0")
    assert found["confidence"] > 0.99 and found["nodes"] < found["nodes_before"]
    (scenario,) = workspace.root.glob("bug/scenarios/*/scenario.yaml")
    assert yaml.safe_load(scenario.read_text())["sandbox"] is True
    assert before.items() <= kept(data).items()
