"""How the bundle of a slowdown decides, on given figures."""

import importlib.util
import sys

import pytest

from reprogrid.scenario.sdk import PACKAGE
from reprogrid.verdict import speed

pytestmark = pytest.mark.unit


@pytest.fixture
def interleaved(monkeypatch):
    monkeypatch.setitem(sys.modules, "supervisor.verdict.speed", speed)
    spec = importlib.util.spec_from_file_location("interleaved", PACKAGE / "bundle/templates/interleaved.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def failure_spec(bad, processor="another"):
    return {
        "phase": "inference",
        "threads": 1,
        "limit": 1.5,
        "good": 0.01,
        "bad": bad,
        "processor": processor,
    }


def takes(seconds):
    return {("inference", 1): speed.Figure(value=seconds)}


@pytest.mark.parametrize("pace", [0.2, 1, 50])
def test_by_turns_the_pace_of_the_machine_plays_no_part(interleaved, pace):
    for ratio, verdict in ((1, "pass"), (2.5, "reproduced")):
        pair = takes(0.01 * pace), takes(0.01 * pace * ratio)
        assert interleaved.against(failure_spec(0.025), lambda _, pair=pair: pair)[0] == verdict


@pytest.mark.parametrize("pace", [0.4, 0.7, 1, 1.6, 2.9])
def test_alone_on_another_machine_it_is_right_or_undecided(interleaved, pace):
    for bad, undecided in ((0.02, {"error"}), (4, set())):
        assert interleaved.alone(failure_spec(bad), lambda: takes(0.01 * pace))[0] in {"pass", *undecided}
        assert interleaved.alone(failure_spec(bad), lambda bad=bad: takes(bad * pace))[0] in {
            "reproduced",
            *undecided,
        }


def test_alone_on_the_reporters_processor_a_small_gap_decides(interleaved):
    asked = failure_spec(0.02, interleaved.processor())
    assert [interleaved.alone(asked, lambda each=each: takes(each))[0] for each in (0.011, 0.019)] == [
        "pass",
        "reproduced",
    ]


def test_alone_a_gap_within_a_shared_cores_noise_decides_nothing(interleaved):
    asked = failure_spec(0.012, interleaved.processor())
    assert {interleaved.alone(asked, lambda each=each: takes(each))[0] for each in (0.009, 0.014)} == {
        "error"
    }


def test_figures_that_contradict_each_other_decide_nothing(interleaved):
    assert (
        interleaved.against(failure_spec(4), lambda first: (takes(1 + first), takes(4 - 3 * first)))[0]
        == "error"
    )
