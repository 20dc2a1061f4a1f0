"""Scenarios whose failure is a changed answer, a leak or a test's, on the stand-in SDK."""

import pytest

ALL = "sdk: toy"
PRINTS = """
    import random, warnings, toy
    is_bad = toy.__version__ == "1.1"
    print("toy version", toy.__version__)
    warnings.warn(f"new in {toy.__version__}")
    print("zero:", -0.0 if toy.__version__ == "2.0" else 0.0)
    print("units:", 14.0 if is_bad else 14)
    2 + (toy.__version__ == "2.0") * random.SystemRandom().random()
"""
TESTS = """
    import pytest, toy

    def test_other():
        assert False

    @pytest.mark.parametrize("n", [1, 2])
    def test_sum(n):
        if toy.__version__ == "2.0":
            pytest.skip("not here")
        assert n + (toy.__version__ == "1.1") == n
"""


def test_only_the_named_answer_decides(workspace):
    workspace.script(PRINTS, "{kind: wrong-result, than: 1.0, part: stdout}", row=ALL)
    result = workspace.run()
    assert result.verdicts() == {"1.0": "pass", "1.1": "reproduced", "2.0": "pass"}
    assert any("stdout:units: 14 became 14.0" in each["summary"] for each in result.cells)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("failure", "verdicts"),
    [
        ("than: 1.0, part: 'variable:line 7'", ["pass", "pass", "reproduced"]),
        ("than: 1.0", ["pass", "reproduced", "reproduced"]),
        ("than: 1.0, part: 'stdout:unit'", ["error"] * 3),
        ("lacks: 'units: 14$'", ["pass", "reproduced", "pass"]),
    ],
)
def test_other_ways_to_name_an_answer(workspace, failure, verdicts):
    workspace.script(PRINTS, f"{{kind: wrong-result, {failure}}}", row=ALL)
    assert workspace.run().verdicts() == dict(zip(("1.0", "1.1", "2.0"), verdicts, strict=True))


@pytest.mark.slow
def test_a_tests_failure_is_its_own_and_a_skip_is_no_pass(workspace):
    workspace.write("scenarios/case/test_sums.py", TESTS)
    keys = "command: test_sums.py\nfailure: {kind: wrong-result, test: test_sum}\nmatrix: [{sdk: toy}]"
    workspace.write("scenarios/case/scenario.yaml", keys)
    assert workspace.run().verdicts() == {"1.0": "pass", "1.1": "reproduced", "2.0": "error"}


@pytest.mark.slow
def test_an_endless_loop_is_watched_and_only_a_call_that_stands_still_is_a_hang(workspace):
    code = """
        import time, toy
        kept = [b"x" * (100 << 20)]
        while True:
            kept.append(b"x" * (300_000 if toy.__version__ == "1.1" else 0))
            time.sleep(1000 if toy.__version__ == "2.0" else 0.005)
    """
    workspace.script(code, "{kind: memory, leak_mib: 10}", top="watch: 2\ntimeout: 4", row=ALL)
    assert workspace.run().verdicts() == {"1.0": "pass", "1.1": "reproduced", "2.0": "different"}
