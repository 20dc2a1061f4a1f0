"""Whatever runs inside an SDK's environment must be good Python 3.5."""

import re
import subprocess
import tomllib

import numpy as np
import pytest

from bundles import bundled, last_line, only_cell, repro
from helpers import ROOT, STANDINS, TOY_SDK
from prerequisites import require
from reprogrid.bundle.runtime import CARRIED
from reprogrid.scenario.sdk import PACKAGE, PROBES

COMPILE = "import sys\nfor name in sys.argv[1:]: compile(open(name, 'rb').read(), name, 'exec')"


def complaint(python, *files):
    done = subprocess.run([python, "-c", COMPILE, *files], capture_output=True, text=True)
    return done.stderr if done.returncode else None


def test_every_probe_carried_module_and_founding_script_compiles(python_35, tmp_path):
    probes = [*PROBES.rglob("*.py"), *PACKAGE.glob("bundle/templates/*.py"), *(PACKAGE / n for n in CARRIED)]
    scripts = [*ROOT.glob("scenarios/caffe-*/train.py"), ROOT / "containers/caffe/smoke.py"]
    assert PROBES / "sdks/ncsdk.py" in probes
    assert complaint(python_35, *probes, *scripts) is None

    # A formatter adds such a comma whenever it breaks a long line.
    for newer in ("f'{1}'", "def f(*, x,): pass", "def f(**x,): pass"):
        (tmp_path / "newer.py").write_text(newer)
        assert "SyntaxError" in complaint(python_35, tmp_path / "newer.py")


@pytest.mark.unit
def test_the_formatter_knows_every_carried_module():
    targets = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["ruff"]["per-file-target-version"]
    listed = set()
    for pattern in targets:
        if found := re.fullmatch(r"harness/reprogrid/(\w+)/\{(.*)\}\.py", pattern):
            listed |= {f"{found[1]}/{name}.py" for name in found[2].split(",")}
    assert listed == {name for name in CARRIED if not name.startswith("probes/")}


@pytest.mark.parametrize(
    ("code", "keys", "status", "line"),
    [
        ("y = x + np.float16(0.005)", "failure: {kind: wrong-result}", 0, "PASSED"),
        ("y = x * np.nan", "failure: {kind: wrong-result}", 1, "wrong NaN in inference 1: y holds a new NaN"),
        ("y = x * 2", "failure: {kind: wrong-result}", 1, "y is off by up to 1 in 4 of 4 values"),
        ("raise ValueError('\\xe9 7')", "failure: {kind: exception, log: '\\w \\d+'}", 1, "ValueError: ? 7"),
        ("raise ValueError('no')", "failure: {kind: crash}\naccept: n.+", 0, "failed in the accepted way"),
        ("os.abort()", "failure: {kind: crash, frame: abort}\nlimits: {stack: 4}", 1, "at abort"),
        ("time.sleep(999)", "failure: {kind: hang}\ntimeout: 0.3", 1, "no result in 0.3 s"),
    ],
    ids=["pass", "NaN", "values", "pattern", "accept", "frame", "hang"],
)
@pytest.mark.slow
def test_a_bundle_judges_with_the_oldest_numpy(
    workspace, tmp_path, python_35, numpy_113, code, keys, status, line
):
    if "frame" in keys:
        require("gdb")
    model = f"""
        import os, time, numpy as np
        def infer(feeds):
            x = feeds["x"]
            {code}
            return dict(y=y)
    """
    folder = workspace.write("scenarios/case/net.toy", model).parent
    np.savez(folder / "inputs.npz", x=np.ones(4, "f2"))
    np.savez(folder / "expected.npz", y=np.ones(4, "f2"))
    files = "model: net.toy\ninputs: inputs.npz\nexpected: expected.npz"
    workspace.write("scenarios/case/scenario.yaml", f"{files}\n{keys}\nmatrix: [{{sdk: toy, releases: 1.0}}]")
    bundle = bundled(*only_cell(workspace), tmp_path / "bundle")
    path = f"{STANDINS / 'toy'}:{numpy_113}"
    done = repro(bundle, python=python_35, PYTHONPATH=path, REPROGRID_RELEASE="3.0")
    assert done.returncode == status and last_line(done).endswith(line), done


@pytest.mark.parametrize("probe", sorted(file.stem for file in PROBES.glob("sdks/[!_]*.py")))
def test_a_bundle_carries_all_that_a_built_in_probe_imports(workspace, tmp_path, python_35, probe):
    workspace.write("containers/toy/sdk.yaml", TOY_SDK.replace("probe.py", probe))
    workspace.write("scenarios/case/net.toy", "")
    keys = "model: net.toy\niterations: 0\nfailure: {kind: crash}\nmatrix: [{sdk: toy, releases: 1.0}]"
    workspace.write("scenarios/case/scenario.yaml", keys)
    bundle = bundled(*only_cell(workspace), tmp_path / "bundle")
    subprocess.run([python_35, "-B", "-c", "import drive_sdk"], cwd=bundle, check=True)
    assert sorted(file.name for file in bundle.glob("*.py")) == ["drive_sdk.py", "repro.py"]
