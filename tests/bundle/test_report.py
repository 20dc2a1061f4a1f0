"""What a report says of values and of a failure, and when a run of minimal.py counts as that failure."""

import numpy as np
import pytest

from reprogrid.bundle import values, wording
from reprogrid.bundle.evidence import Evidence
from reprogrid.bundle.minimal.matching import fails_alike
from reprogrid.execution.jobs import HOST_CPU
from reprogrid.scenario.model import Failure, Row
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.symptoms import Symptom

pytestmark = pytest.mark.unit


def raised(last):
    return Observation(
        exit_code=1, log=f'Traceback (most recent call last):\n  File "m.py", line 1\n{last}\n'
    )


def died(signal, *functions):
    stack = "".join(
        f"#{n}  0x00007f0{n} in {name} () from /lib/libsdk.so\n" for n, name in enumerate(functions)
    )
    return Observation(ending="signal", signal=signal, exit_code=None, native_stack=stack)


OVERFLOW = Observation(exit_code=1, exception_type="Fail", exception="tile 12 overflows")
CASES = [
    ("wrong-result", None, raised("AssertionError: \nNot equal"), True),
    ("wrong-result", None, raised("ValueError: cannot reshape"), False),
    ("wrong-result", None, died("SIGSEGV"), False),
    ("wrong-result", None, Observation(log="AssertionError"), False),
    ("exception", OVERFLOW, raised("sdk.errors.Fail: tile 3 overflows\nA note."), True),
    ("exception", OVERFLOW, raised("sdk.errors.Fail: no such file"), False),
    ("exception", OVERFLOW, raised("KeyError: tile 12 overflows"), False),
    ("exception", None, raised("NameError: x"), False),
    ("crash", died("SIGSEGV"), died("SIGSEGV"), True),
    ("crash", died("SIGSEGV"), died("SIGABRT"), False),
    ("crash", died("SIGSEGV", "pad", "run"), died("SIGSEGV", "pad", "run"), True),
    ("crash", died("SIGSEGV", "pad", "run"), died("SIGSEGV", "parse", "load"), False),
    ("hang", None, Observation(exit_code=1, log="Timeout (0:00:08)!\nThread 0x7f"), True),
    ("hang", None, raised("ImportError: sdk"), False),
]


@pytest.mark.parametrize(("kind", "seen", "ran", "alike"), CASES)
def test_only_the_same_failure_counts(kind, seen, ran, alike):
    evidence = seen and Evidence(seen, Symptom(kind=kind), HOST_CPU, {}, {})
    assert fails_alike(ran, Row(sdk="toy", model="m", failure=Failure(kind=kind)), evidence) is alike


def test_a_script_that_reports_in_its_log_must_also_exit_with_an_error():
    row = Row(sdk="toy", script="s.py", failure=Failure(kind="wrong-result", log="^changed"))
    verdicts = [Observation(exit_code=1, log="changed"), Observation(log="changed"), raised("AssertionError")]
    assert [fails_alike(each, row, None) for each in verdicts] == [True, False, False]


def test_the_values_that_are_furthest_off_stand_side_by_side():
    expected = np.zeros((3, 4), "float32")
    actual = expected.copy()
    actual[0, 1], actual[2, 3] = 0.1, np.nan
    table, note = values.side_by_side("y|<b>", actual, expected)
    assert table.splitlines() == [
        r"| y\|\<b\> | Expected | Actual |",
        "|---|---|---|",
        r"| \[0, 1\] | 0.0 | 0.1 |",
        r"| \[2, 3\] | 0.0 | nan |",
    ]
    assert "float32 (3, 4)" in note
    assert "| float32 (3, 4) | float32 (12,) |" in next(values.side_by_side("y", actual.ravel(), expected))


def test_a_title_names_the_operations_and_the_symptom():
    symptom = wording.symptom(
        Evidence(OVERFLOW, Symptom(kind="exception", phase="load"), HOST_CPU, {}, {}), None, ""
    )
    title = wording.title(["Pad", "Conv", "Pad"], "A model", symptom, "Toy 1.1")
    assert title.startswith("Pad + Conv raises Fail while loading in Toy 1.1: tile")
    assert (
        wording.title(list("abcdef"), "A model", "hangs", "Toy 1") == "a + b + c + d + 2 more hangs in Toy 1"
    )
