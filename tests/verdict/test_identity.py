"""Which pairs of failures are one: across attempts, builds, and edits of a model or a script."""

import ast
from dataclasses import replace

import pytest

from reprogrid.execution.jobs import HOST_CPU
from reprogrid.execution.recording import attempt_record
from reprogrid.formats.script.identity import identity
from reprogrid.formats.script.source import ScriptSource
from reprogrid.ledger.failures import failure_id
from reprogrid.runners.result import AttemptResult
from reprogrid.verdict.identity import same_failure
from reprogrid.verdict.judge import Criteria, judge
from reprogrid.verdict.observation import Difference, Observation
from reprogrid.verdict.symptoms import FailureSpec

pytestmark = pytest.mark.unit

LISTED = [FailureSpec(kind=kind) for kind in ("crash", "hang", "exception", "wrong-result")]
SCRIPT = ScriptSource(ast.parse("run()"), "run.py")


def of_model(seen, listed=LISTED):
    return failure_id(
        attempt_record(AttemptResult(seen, judge(seen, Criteria(failures=listed)), HOST_CPU), str)
    )


def of_script(seen):
    seen = seen.replace(script="run.py")
    return identity(SCRIPT, of_model(seen), seen)


def crash(*functions, address=0x7F00000A1234, signal="SIGSEGV", phase="load"):
    frames = (f"#{n}  {address:#x} in {name} () from /sdk/libsdk.so.1\n" for n, name in enumerate(functions))
    return Observation(
        ending="signal", signal=signal, exit_code=None, phase=phase, native_stack="".join(frames)
    )


def raised(message, *causes, kind="RuntimeError"):
    return Observation(exit_code=1, exception_type=kind, exception=message, causes=causes)


def asserted(message):
    return raised(message, kind="AssertionError")


def hang(line, phase="run"):
    stack = f'Thread 0x1 (most recent call first):\n  File "run.py", line {line} in <module>\n'
    return Observation(ending="hang", exit_code=None, script="run.py", python_stack=stack, phase=phase)


def wrong(kind="values"):
    return Observation(finished=True, differences=(Difference(output="y", kind=kind),))


SPREAD = "outfall: spread [{}], expected [nan nan nan]"
GARBAGE = asserted(SPREAD.format("6.94163196e-310 6.94163196e-310 4.67669735e-310"))
SORTS = "unsupported number of sorted inputs"
# The pair is one failure across: (a)ttempts, (b)uilds, edits of a (m)odel, edits of a (s)cript.
PAIRS = {
    "other numbers": (raised("in Gather: index 9"), raised("in Gather: index 2"), "abms"),
    "another operator": (raised("in Gather: index 9"), raised("in Reshape: size 9"), ""),
    "another class": (raised("no kernel"), raised("no kernel", kind="ValueError"), "ab"),
    "another cause": (raised("it failed", "no kernel"), raised("it failed", "bad shape"), "abs"),
    "nan or a number": (asserted("got nan in output"), asserted("got 3.5 in output"), "s"),
    "another rank": (raised("bad shape [2, 3]"), raised("bad shape [2, 3, 4]"), "s"),
    "passed on by a stage": (raised(f"INTERNAL: {SORTS}"), raised(SORTS), "s"),
    "by another stage": (raised(f"INTERNAL: {SORTS}"), raised(f"lowering: {SORTS}"), "s"),
    "another check of its own": (asserted(f"loss: {SORTS}"), asserted(f"gradient: {SORTS}"), ""),
    "zeros for garbage": (GARBAGE, asserted(SPREAD.format("0. 0. 0.")), "s"),
    "padded garbage": (GARBAGE, asserted(SPREAD.format("           nan 7.20576111e+16            nan")), "s"),
    "infinite garbage": (GARBAGE, asserted(SPREAD.format(" 1.5e+300 -2.5e-010     -inf")), "s"),
    "a word for garbage": (GARBAGE, asserted(SPREAD.format("info")), ""),
    "another quantity": (GARBAGE, asserted(SPREAD.format("0. 0. 0.").replace("spread", "trend")), ""),
    "two forms of one bug": (crash("fuse"), wrong(), "b"),
    "values or shape": (wrong(), wrong("shape"), "s"),
    "another signal": (crash("fuse"), crash("fuse", signal="SIGABRT"), ""),
    "another phase": (crash("fuse"), crash("fuse", phase="inference 1"), ""),
    "another function": (crash("fuse", "run"), crash("pack", "run"), ""),
    "inlined": (crash("read", "fuse", "run"), crash("fuse", "run"), "abms"),
    "moved into a namespace": (crash("_inverse", "_inv"), crash("linalg::_inverse", "_inv"), "abms"),
    "another class's method": (crash("Pool::run", "step"), crash("Conv::run", "step"), ""),
    "loaded elsewhere": (crash("??"), crash("??", address=0x7E00000B7234), "abms"),
    "another instruction": (crash("??"), crash("??", address=0x7F00000A1240), "ab"),
    "in a named function": (crash("fuse"), crash("fuse", address=0x7F00000A1240), "abms"),
    "without gdb": (crash("??"), crash(), "abms"),
    "a hang at another line": (hang(3), hang(4), "as"),
    "a hang in another phase": (hang(3), hang(3, "load"), "s"),
}


@pytest.mark.parametrize(("one", "other", "expected"), PAIRS.values(), ids=PAIRS)
def test_pairs(one, other, expected):
    a, b = of_model(one), of_model(other)
    found = {
        "a": same_failure(a, b, "attempts"),
        "b": same_failure(a, b, "builds"),
        "m": same_failure(a, b, "edits"),
        "s": same_failure(of_script(one), of_script(other), "edits"),
    }
    assert "".join(key for key, is_same in found.items() if is_same) == expected
    for across in ("attempts", "builds"):
        assert same_failure(a, b, across) == same_failure(b, a, across)
    assert all(same_failure(a, a, across) for across in ("attempts", "builds", "edits"))


def test_two_kinds_are_forms_of_one_bug_only_if_the_scenario_lists_both():
    only_crashes = [FailureSpec(kind="crash")]
    assert not same_failure(of_model(crash("fuse"), only_crashes), of_model(wrong(), only_crashes), "builds")


def test_the_numbers_in_a_message_can_be_held_too():
    held = replace(of_script(raised("index 9 at 0x7f12")), exact=True)
    assert same_failure(held, of_script(raised("index 9 at 0x7f99")), "edits")
    assert not same_failure(held, of_script(raised("index 2 at 0x7f12")), "edits")


def test_only_what_the_original_does_every_time_is_held():
    moves = of_model(crash("??")).shared_with(of_model(crash("??", address=0x7F00000A1240)))
    assert moves.is_located and same_failure(moves, of_model(crash("??", address=0x7F00000A1999)), "edits")
    assert not of_model(crash("fuse")).shared_with(of_model(crash("pack"))).is_located
