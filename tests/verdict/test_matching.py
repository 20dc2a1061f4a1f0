"""Whether two attempts failed alike."""

import pytest

from reprogrid.verdict.judge import Criteria, judge
from reprogrid.verdict.matching import new_symptoms, recorded
from reprogrid.verdict.observation import Difference, Observation
from reprogrid.verdict.symptoms import FailureSpec

pytestmark = pytest.mark.unit


def shown(seen, *failures):
    return recorded(judge(seen, Criteria(failures=failures)), seen)


def crash(*calls, library="libsdk.so.1", base=0x7F00, **more):
    frames = [f"{name} () from /opt/{base}/{library}" for name in calls]
    frames = ["raise () from /lib/libc.so.6", *frames, "_PyEval_EvalFrameDefault ()", "main ()"]
    stack = "".join(f"#{n}  {base + n:#018x} in {frame}\n" for n, frame in enumerate(frames))
    return shown(Observation(ending="signal", signal="SIGSEGV", exit_code=None, native_stack=stack, **more))


def wrong(*differences):
    return shown(Observation(finished=True, differences=differences))


KNOWN = crash("sdk::v20230101::Pool<float>::run", "sdk::Graph::step", "sdk::infer")


@pytest.mark.parametrize(
    "rebuilt",
    [
        crash("sdk::v20230101::Pool<float>::run", "sdk::Graph::step", library="libsdk.so.2", base=0x1200),
        crash("void sdk::v20230101::Pool<double, 4>::run", "sdk::Graph::step.isra.0", "sdk::infer"),
        crash("sdk::Graph::step", "sdk::infer"),
        crash("std::vector<int>::at", "sdk::v20230101::Pool<float>::run", "sdk::Graph::step"),
        crash("??", "??", library="libsdk-4f2a.so"),
    ],
    ids=["moved", "other types", "inlined", "through the standard library", "stripped"],
)
def test_a_crash_is_known_again_in_another_build(rebuilt):
    assert not new_symptoms(rebuilt, [KNOWN])


@pytest.mark.parametrize(
    "other",
    [crash("sdk::Conv::run", "sdk::Graph::step", "sdk::infer"), crash("??", library="libother.so")],
    ids=["another function", "another library"],
)
def test_a_crash_elsewhere_is_another_failure(other):
    assert set(new_symptoms(other, [KNOWN])) == {"site"}


def test_a_crash_on_another_line_of_the_script_is_another_failure():
    def at(line):
        stack = f'Current thread 0x1 (most recent call first):\n  File "run.py", line {line} in <module>\n'
        return crash("??", script="run.py", python_stack=stack)

    assert not new_symptoms(at(3), [at(3)])
    assert "site" in new_symptoms(at(3), [at(9)])


OFF = Difference(output="a", size=0.5, share=0.1)


@pytest.mark.parametrize(
    ("now", "respects"),
    [
        ([OFF.replace(size=0.9, share=0.2)], set()),
        ([OFF.replace(size=0.01)], set()),
        ([OFF.replace(size=50)], {"size"}),
        ([OFF.replace(share=1)], {"share"}),
        ([OFF, OFF.replace(output="b")], {"values"}),
        ([OFF, OFF.replace(step=1)], {"values"}),
        ([OFF, Difference(output="b", kind="NaN", share=0.1)], {"NaN"}),
    ],
)
def test_a_known_wrong_result_hides_no_further_or_far_worse_one(now, respects):
    assert set(new_symptoms(wrong(*now), [wrong(OFF)])) == respects


def test_a_script_that_reports_a_far_larger_error_has_news():
    def reports(line):
        return shown(Observation(script="run.py", log=line), FailureSpec(kind="wrong-result", log=["WRONG"]))

    known = [reports("WRONG by 0.25 after 1.5 s")]
    assert not new_symptoms(reports("WRONG by 0.3 after 90.5 s"), known)
    assert set(new_symptoms(reports("WRONG by 25.0 after 1.5 s"), known)) == {"size"}


def test_an_exception_in_a_thread_is_a_symptom():
    thread = (
        'Exception in thread loader:\nTraceback (most recent call last):\n  File "x", line 1\nOSError: gone\n'
    )
    assert set(new_symptoms(crash("f", log=thread), [crash("f")])) == {"symptom"}
