"""`reduce` and `triage` of a script, in real processes."""

import subprocess
import sys

import pytest

from helpers import STANDINS

pytestmark = pytest.mark.slow

# Release 1.1 is wrong for any length, and 2.0 has fixed that only from eight values up.
PARTLY_FIXED = """
    import os
    import numpy as np

    def double(x):
        release = os.environ["REPROGRID_RELEASE"]
        return x * 2 + (release == "1.1" or (release == "2.0" and x.size < 8))

    def wait(x):
        while x.size > 2 and os.environ["REPROGRID_RELEASE"] == "1.1":
            pass
"""
CUSTOMER = """
    import numpy as np
    import kernels

    def main():
        open("notes.txt", "w").write("overwritten")
        x = np.random.default_rng(0).normal(size=32)
        print(x.mean())
        {}
        print("done")

    main()
"""


@pytest.fixture
def workspace(workspace):
    workspace.write("site-packages/kernels.py", PARTLY_FIXED)
    recipe = (workspace.root / "containers/toy/sdk.yaml").read_text()
    path = f"{STANDINS / 'toy'}:{workspace.root / 'site-packages'}"
    workspace.write("containers/toy/sdk.yaml", recipe.replace(str(STANDINS / "toy"), path))
    return workspace


def test_a_size_that_would_move_the_window_is_kept(workspace):
    check = 'assert np.allclose(kernels.double(x), x + x), "not twice"'
    workspace.script(
        CUSTOMER.format(check), "{kind: wrong-result, log: not twice}", row="sdk: toy, passes: '*'"
    )
    notes = workspace.write("scenarios/case/notes.txt", "mine")
    workspace.run("--release", "1.1", "--reduce")
    (minimal,) = workspace.root.glob("results/*/bundles/*/minimal.py")
    assert "np.ones((8,))" in minimal.read_text()
    assert notes.read_text() == "mine"
    for release, status in {"1.0": 0, "1.1": 1, "2.0": 0}.items():
        env = {"REPROGRID_RELEASE": release, "PYTHONPATH": str(workspace.root / "site-packages")}
        assert subprocess.run([sys.executable, minimal], env=env, capture_output=True).returncode == status


@pytest.mark.parametrize("good", [["--good", "1.0"], []])
def test_a_hang_is_reduced_with_or_without_a_good_release(workspace, good):
    workspace.script(CUSTOMER.format("kernels.wait(x)"), "{kind: hang}", top="timeout: 4", row="sdk: toy")
    found = workspace.cli("reduce", "case", "--release", "1.1", *good, "-o", "out", "--json").cell
    assert found["nodes"] == 3
    assert "kernels.wait(np.ones((4,)))" in (workspace.root / "out/minimal.py").read_text()


def test_a_script_that_cannot_shrink_says_so(workspace):
    workspace.script("import os\nos.abort()\n")
    result = workspace.cli("reduce", "case", "--release", "1.0", "-o", "out")
    assert "Nothing was shrunk" in result.out
    assert (workspace.root / "out/minimal.py").read_text() == "import os\nos.abort()\n"


def test_a_script_that_sets_a_variable_before_its_imports_is_not_forked_past_it(workspace):
    workspace.write(
        "site-packages/eager.py", "import os\nMODE = os.environ.get('MODE')\ndef go(): assert not MODE"
    )
    code = "import os\nprint(1)\nos.environ['MODE'] = 'fast'\nimport eager\nprint(2)\neager.go()\n"
    workspace.script(code, "{kind: exception, log: AssertionError}")
    assert workspace.cli("reduce", "case", "--release", "1.0", "-o", "out", "--json").cell["nodes"] == 4
