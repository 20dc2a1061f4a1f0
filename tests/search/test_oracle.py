"""The oracle's rules for flaky failures, hangs and slowdowns, on scripted runs that take no time."""

import itertools
import math
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec import structs

from reprogrid.execution.cell import CellResult
from reprogrid.execution.jobs import HOST_CPU, criteria
from reprogrid.execution.recording import attempt_record, blank_record
from reprogrid.formats.workload import Workload
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure, Row
from reprogrid.scenario.sdk import Release, Source
from reprogrid.scenario.switches import IMPORT, SwitchCode
from reprogrid.search import build_tests
from reprogrid.search.attempts import Tally
from reprogrid.search.oracle import Oracle
from reprogrid.search.results import Results
from reprogrid.search.slowdowns import Slowdown
from reprogrid.search.variant import Variant
from reprogrid.verdict.judge import combine, judge
from reprogrid.verdict.observation import Observation

pytestmark = pytest.mark.unit

GOOD, BAD, OTHER = (Release(version=each, source=Source()) for each in ("1", "2", "3"))
PASS = Observation(script="run.py", seconds=0.5)
CRASH, HANG, WRONG = Failure(kind="crash"), Failure(kind="hang"), Failure(kind="exception")
SLOW = Failure(kind="slow", than="1", ratio=2, phase="run")


class ScriptedRuns:
    """`script` gives what a release does, from its version, its timeout and the number of its attempt."""

    def __init__(self, script):
        self.script, self.made, self.counters = script, [], {}
        workload = Workload(key="", folder=Path(), script="run.py")
        self.host = SimpleNamespace(jobs=1, scrubber=lambda _: str, workload=lambda _: workload)

    def attempt(self, cell, _, how):
        version, timeout = cell.release.version, cell.row.timeout
        self.made.append(SimpleNamespace(version=version, timeout=timeout, how=how, traced=cell.fresh_stacks))
        seen = self.script(version, timeout, next(self.counters.setdefault(version, itertools.count())))
        return AttemptResult(seen, judge(seen, criteria(cell.row)), HOST_CPU)

    def cell(self, cell):
        results = [self.attempt(cell, None, None) for _ in range(cell.row.repeat)]
        record = blank_record(cell)
        attempts = tuple(attempt_record(each, str) for each in results)
        verdict = combine([each.judgement for each in results]).verdict
        return CellResult(structs.replace(record, verdict=verdict, observations=attempts))


def oracle_for(script, *failures, timeout=60, **settings):
    row = Row(sdk="toy", script="run.py", failure=failures, timeout=timeout)
    cell = Cell(
        scenario="case", folder=Path(), number=1, row=row, sdk=SimpleNamespace(name="toy"), release=BAD
    )
    return Oracle(cell=cell, runs=ScriptedRuns(script), **settings)


def with_ledger(script, *failures, results=None, **settings):
    written = []
    oracle = oracle_for(script, *failures, ledger=written.append, results=results or Results(), **settings)
    oracle.results.bad = Variant(BAD)
    oracle.test(Variant(BAD))
    return oracle, written


def crash(function):
    stack = f"#0  0x7f0000001234 in {function} () from /sdk/libsdk.so\n"
    return PASS.replace(ending="signal", signal="SIGSEGV", exit_code=None, native_stack=stack)


def takes(seconds, timeout, line=3):
    if seconds > timeout:
        stack = f'Thread 0x1 (most recent call first):\n  File "run.py", line {line} in <module>\n'
        return PASS.replace(ending="hang", exit_code=None, seconds=timeout, python_stack=stack)
    spent = {"wall": seconds, "cpu": seconds, "waited": 0, "asleep": 0, "unseen": 0}
    timing = {"phase": "run", "threads": 1, "cores": 1, "calls": 1, "spent": spent}
    return PASS.replace(seconds=seconds, timings=(timing,))


@pytest.mark.parametrize(
    ("failing", "tally"), [({1, 4, 5}, Tally(2, 3)), (set(), Tally(0, 11)), ({10}, Tally(1, 11))]
)
def test_attempts_stop_once_the_failures_that_are_needed_are_there_or_out_of_reach(failing, tally):
    oracle = oracle_for(lambda _, __, number: crash("fuse") if number in failing else PASS, CRASH)
    assert oracle.test(Variant(), 12, quick=True, needed=2) == tally


def test_full_attempts_add_up_and_quick_ones_are_neither_counted_nor_recorded():
    oracle, written = with_ledger(lambda _, __, number: PASS if number % 2 else crash("fuse"), CRASH)
    oracle.test(Variant(BAD), 4, quick=True)
    assert oracle.test(Variant(BAD), 3) == Tally(2, 2)
    assert [len(each.record.observations) for each in written] == [1, 3]


def test_another_crash_is_neither_good_nor_bad_once_it_has_shown_often_enough():
    oracle, _ = with_ledger(lambda version, *_: crash("fuse" if version == "2" else "pack"), CRASH)
    assert oracle.test(Variant(OTHER)) == Tally(other=5)
    assert all(each.traced for each in oracle.runs.made)


def test_a_release_that_shows_both_crashes_by_chance_makes_one_failure_of_them():
    oracle, _ = with_ledger(lambda v, _, n: crash("pack" if v == "3" or n == 3 else "fuse"), CRASH)
    assert oracle.test(Variant(OTHER)) == Tally(failed=5)


def test_gdb_looks_at_a_scripts_first_crash_on_each_release_only():
    oracle, _ = with_ledger(lambda *_: crash("fuse"), CRASH)
    oracle.test_all([(Variant(BAD), 1), (Variant(OTHER), 1)])
    assert [each.traced for each in oracle.runs.made] == [True, False, True]


@pytest.mark.parametrize(("errors_fail", "tally"), [(False, Tally(other=1)), (True, Tally(failed=1))])
def test_an_import_that_fails_counts_only_where_the_environment_is_the_suspect(errors_fail, tally):
    failed = PASS.replace(exit_code=1, exception_type="ImportError", exception="no symbol")
    oracle, written = with_ledger(lambda *_: failed, CRASH, results=Results(errors_fail=errors_fail))
    assert oracle.results.tally(Variant(BAD)) == tally
    assert written[0].record.verdict == ("reproduced" if errors_fail else "error")


def test_a_build_is_told_by_its_failure_though_a_later_attempt_could_not_run(monkeypatch):
    seen = {"2": [crash("fuse"), PASS.replace(ending="machine")], "3": [PASS.replace(exit_code=1)]}
    oracle = oracle_for(lambda version, _, number: seen[version][number], CRASH)
    monkeypatch.setattr(build_tests, "Runs", lambda _: oracle.runs)
    context = SimpleNamespace(host=None, record=lambda _: None)
    tests = build_tests.OneFailure(context, oracle.cell, {"bad": BAD, "other": OTHER}.__getitem__)
    tests.follow("bad")
    tests.measure([("bad", 1), ("bad", 1), ("other", 1)])
    assert [each.verdict for each in tests.records("bad")] == ["reproduced", "error"]
    assert tests.latest("bad").verdict == "reproduced"
    assert tests.tally("other").skipped and not tests.tally("never resolved").tested


def test_a_setting_is_held_to_every_form_that_the_unchanged_cell_has_shown():
    forms = [crash("fuse"), crash("pack"), crash("pack"), crash("tile")]
    oracle = oracle_for(lambda _, __, number: forms[number], CRASH)
    oracle.results.bad, setting = Variant(), Variant(switches=(SwitchCode(code="pass"),))
    oracle.test(Variant(), 2)
    assert oracle.test(setting, 2) == Tally(failed=1, other=1)


def test_a_setting_that_goes_before_the_import_is_never_forked():
    oracle = oracle_for(lambda *_: PASS, CRASH)
    for before in ((), (IMPORT,)):
        oracle.run(Variant(switches=(SwitchCode(code="pass", before=before),)), quick=True)
    assert [each.how.forked for each in oracle.runs.made] == [True, False]


def test_a_quick_test_waits_for_a_hang_some_times_as_long_as_the_good_release_takes():
    oracle = oracle_for(
        lambda v, timeout, _: takes(2 if v == "1" else 20, timeout), HANG, good=GOOD, wait_margin=1.5
    )
    assert oracle.test(Variant(), 2, quick=True) == Tally(failed=2)
    assert oracle.test(Variant()) == Tally(passed=1)  # it was only slow
    assert [(each.version, each.timeout) for each in oracle.runs.made] == [
        ("1", 60),
        ("2", 7),
        ("2", 7),
        ("2", 90),
    ]


def test_a_run_that_is_stopped_before_it_reaches_the_hang_gets_longer():
    def script(version, timeout, _):
        return (
            takes(0, timeout)
            if version == "1"
            else takes(math.inf, timeout).replace(phase="step" if timeout > 9 else "load")
        )

    oracle = oracle_for(script, Failure(kind="hang", phase="step"), good=GOOD)
    assert oracle.run(Variant(), quick=True).fails_alike
    assert [each.timeout for each in oracle.runs.made[1:]] == [1, 4, 16]


def test_with_nothing_to_go_by_a_hang_gets_its_whole_timeout():
    oracle = oracle_for(lambda _, timeout, __: takes(20, timeout), HANG)
    assert oracle.run(Variant(), quick=True).passed


def test_an_edit_that_loops_for_ever_is_given_up_early():
    oracle = oracle_for(lambda _, timeout, __: takes(math.inf, timeout), CRASH, usual=2)
    assert oracle.test(Variant(), quick=True) == Tally(other=1)
    assert [each.timeout for each in oracle.runs.made] == [10]


@pytest.mark.parametrize(("line", "tally"), [(3, Tally(failed=1)), (1, Tally(passed=1))])
def test_a_learned_timeout_is_trusted_only_where_the_known_hang_stands(line, tally):
    def script(version, timeout, _):
        return takes(math.inf, timeout) if version == "2" else takes(10, timeout, line)

    oracle, written = with_ledger(script, HANG, timeout=3, longest_wait=30)
    assert oracle.test(Variant(OTHER)) == tally
    assert len(written) == 2


def timed(*seconds, good=1.0):
    def script(version, timeout, number):
        return takes(good, timeout) if version == "1" else takes(seconds[number], timeout)

    return oracle_for(script, SLOW, good=GOOD, slowdown=Slowdown(SLOW, "run", difference=0.5, ratio=2))


@pytest.mark.parametrize(
    ("seconds", "good", "tally"),
    [
        ([100], 1, Tally(failed=1)),
        ([1.9], 1, Tally(passed=1)),
        ([2.2, 2.1], 1, Tally(failed=1)),
        ([2.2, 1.2], 1, Tally(passed=1)),  # the first figure was noise
        ([0.3], 0.01, Tally(passed=1)),  # many times as long, but too little to measure
    ],
)
def test_one_timing_must_clear_both_the_ratio_and_the_difference(seconds, good, tally):
    oracle = timed(*seconds, good=good)
    assert oracle.test(Variant(), quick=True) == tally
    assert len(oracle.runs.made) == 1 + len(seconds)


def test_a_run_that_is_clearly_too_slow_is_not_waited_for_and_the_baseline_is_timed_once():
    oracle = timed(100, 100)
    oracle.test(Variant(), 2, quick=True)
    assert [(each.version, each.timeout) for each in oracle.runs.made] == [("1", 600), ("2", 3), ("2", 3)]


def test_without_a_figure_of_the_good_release_nothing_is_slower():
    oracle = replace(timed(), runs=ScriptedRuns(lambda *_: crash("fuse")))
    assert oracle.test(Variant(), quick=True) == Tally(other=1)


def test_a_threshold_lies_between_the_scenarios_limit_and_the_original():
    found = Slowdown(SLOW, "inference", 0, 2).below(good=0.01, bad=1)
    assert 2 * 0.01 < found.relaxed().over(0.01) < found.over(0.01) < 1
