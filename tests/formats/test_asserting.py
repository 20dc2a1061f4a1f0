"""A script that only prints or computes, made to fail by itself. `sdk.double` is wrong for four values."""

import tempfile
import textwrap
from pathlib import Path

import pytest

from reprogrid.execution.jobs import HOST_CPU
from reprogrid.formats.editor import ChangedAnswer
from reprogrid.formats.workload import Workload
from reprogrid.runners.result import AttemptResult
from reprogrid.verdict.judge import Judgement
from standins import script_trials
from standins.script_trials import EDITOR

pytestmark = pytest.mark.unit
FOUR = "sdk.double(np.arange(4.0))"


@pytest.fixture
def first_check(tmp_path):
    """The first version that fails on the bad release and passes on the good one."""

    def first_check(code, part="stdout:x", tolerance=None):
        (tmp_path / "run.py").write_text("import numpy as np\nimport sdk\n" + textwrap.dedent(code))
        workload = Workload(key="", folder=tmp_path, script="run.py")

        def run(model, on_good):
            folder = Path(tempfile.mkdtemp(dir=tmp_path.parent))
            seen, outputs = script_trials.run(EDITOR.write(model, workload, folder), not on_good)
            return AttemptResult(seen, Judgement(), HOST_CPU, outputs=(outputs,))

        for each in EDITOR.asserting(EDITOR.parse(workload), ChangedAnswer(part, "changed", run, tolerance)):
            good, bad = (run(each, on_good).observation for on_good in (True, False))
            if good.ran_through and bad.exception.startswith("changed: got"):
                return each.text
        return None

    return first_check


@pytest.mark.parametrize(
    "code",
    [
        f"x = {FOUR}\nprint('sum', x.sum())",
        f"print(f'x: {{{FOUR}.sum():.2f}}')",
        f"def main():\n    print({FOUR})\nif __name__ == '__main__':\n    main()",
        "for n in (2, 4, 3):\n    print(sdk.double(np.arange(n * 1.0)))",
        "for a in range(3):\n    for b in (1, 2):\n        print(sdk.double(np.ones(a * b)))",
        "def show(n):\n    print(sdk.double(np.ones(n)))\nshow(1)\nshow(4)\nshow(2)",
        "print(sdk.double(np.random.rand(4)) - sdk.double(np.random.default_rng().random(1)))",
        f"import time\nprint(time.perf_counter(), {FOUR})",
        f"unused = sdk.noise(3)\nprint({FOUR})",
    ],
)
def test_the_check_is_on_the_call_that_goes_wrong(first_check, code):
    *_, last, check = (line for line in first_check(code).splitlines() if not line.startswith("expected"))
    assert "= sdk.double(" in last and check.startswith("assert np.allclose(")


def test_a_tolerance_that_is_given_decides(first_check):
    code = "x = sdk.double(np.full(4, 1e7))"
    assert first_check(code, "variable:x") is None and "rtol=1e-09" in first_check(code, "variable:x", 1e-9)


def test_a_scripts_test_of_the_version_is_not_taken_for_the_cause(first_check):
    text = first_check(f"is_new = sdk.__version__ > '1'\nprint(0 * is_new + {FOUR})")
    assert "result = sdk.double(" in text


def test_a_loop_that_carries_its_state_keeps_its_turns(first_check):
    text = first_check("x = []\nfor n in range(6):\n    x.append(n)\n    print(sdk.double(x))")
    assert "result = values[3]" in text


@pytest.mark.parametrize(
    ("good", "bad", "check"),
    [
        ("14", "14.0", "result == '14'"),
        ("np.ones(2)", "np.ones((2, 1))", "result == (2,)"),
        ("np.ones(2)", "np.ones(2, 'float32')", "result == 'float64'"),
        ("{'a': [1, 2.5]}", "{'a': [1, 2.6]}", "abs(result - 2.5) <= 0.003"),
        ("float('nan')", "0.0", "result == 'nan'"),
        ("range(2)", "range(3)", "result == 'range(0, 2)'"),
        ("False", "True", "result == False"),
        ("None", "0", "result == 'None'"),
        ("0j", "-0j", None),
        ("'numpy 2.2.6'", "'numpy 2.3.0'", None),
        ("1.0", "1.0 + 1e-9", None),
    ],
)
def test_each_kind_of_value_has_its_check(first_check, monkeypatch, good, bad, check):
    usual = script_trials.release

    def release(is_bad):
        sdk = usual(is_bad)
        sdk.answer = lambda: eval(bad if is_bad else good, {"np": script_trials.np})
        return sdk

    monkeypatch.setattr(script_trials, "release", release)
    text = first_check("sdk.answer()", "variable:line 3")
    assert check in text if check else text is None
