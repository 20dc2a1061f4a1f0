"""Which runs are made to compare two builds."""

from types import SimpleNamespace

import msgspec
import pytest

from reprogrid.execution import runs
from reprogrid.execution.observer import Observer
from reprogrid.verdict.behaviour import Behaviour, PartResult, TestResult
from reprogrid.verdict.observation import Observation

pytestmark = pytest.mark.unit


@pytest.fixture
def compare(monkeypatch, tmp_path):
    def with_program(program, **options):
        made = []

        def observe(build, _host, *, seed, only_tests=(), clock_pace=1, **_):
            made.append(("hurried" if clock_pace > 1 else build, seed, tuple(only_tests)))
            return Behaviour(seed=seed, only_tests=tuple(only_tests), **program(build, len(made)))

        monkeypatch.setattr(runs, "observe", observe)
        host = SimpleNamespace(observer=Observer(), jobs=2)
        return runs.compare_runs(("old", "new"), host, keep=tmp_path, **options), sorted(made)

    return with_program


def test_a_go_takes_one_run_of_each(compare):
    ran, made = compare(lambda _, number: {"stdout": f"MAE 6.46 in {number}.5 s"})
    assert made == [("new", 0, ()), ("old", 0, ())]
    assert not ran.worse and "stdout:MAE" in [each.part for each in ran.parts if each.was_compared]


def test_a_word_that_varies_takes_one_more_of_the_baseline(compare):
    ran, made = compare(lambda _, number: {"stdout": f"name: x{number}"})
    assert not ran.worse and [build for build, *_ in made] == ["new", "old", "old"]


@pytest.mark.parametrize(("old", "new", "hurried"), [(6.4612, 9.1234, 0), (0.1, 0.3, 2)])
def test_only_a_number_that_a_clock_could_give_takes_a_faster_one(compare, old, new, hurried):
    ran, made = compare(lambda build, _: {"stdout": f"MAE {old if build == 'old' else new}"})
    assert [each.part for each in ran.worse] == ["stdout:MAE"]
    assert [build for build, *_ in made].count("hurried") == hurried
    assert (ran.worse[0].needs, ran.worse[0].detail) == (None, f"{old} became {new}")


def test_a_number_that_follows_the_faster_clock_is_no_answer(monkeypatch, tmp_path):
    def observe(build, _host, *, seed, clock_pace, **_):
        return Behaviour(seed=seed, stdout=f"first {build * clock_pace}")

    monkeypatch.setattr(runs, "observe", observe)
    ran = runs.compare_runs((0.1, 0.3), SimpleNamespace(observer=Observer(), jobs=2), keep=tmp_path)
    assert {each.part: each.outcome for each in ran.parts}["stdout:first"] == "varies"


def test_a_stored_part_with_a_key_that_is_gone_still_opens():
    stored = b'{"part":"stdout:MAE","kind":"printed","outcome":"worse","needs":null,"may_be_time":true}'
    assert msgspec.json.decode(stored, type=PartResult) == PartResult("stdout:MAE", "printed", "worse")


def test_only_the_tests_that_differ_run_again_each_time_with_another_seed(compare):
    def program(build, _):
        return {
            "tests": {"a": TestResult("passed"), "b": TestResult("failed" if build == "new" else "passed")}
        }

    ran, made = compare(program)
    assert [each.part for each in ran.worse] == ["b"]
    assert made[:5] == [("new", 0, ()), *(("new", seed, ("b",)) for seed in range(1, 5))]


def test_a_baseline_that_cannot_run_is_not_repeated(compare):
    failed = {"verdict": "different", "summary": "no such program", "observation": Observation(exit_code=127)}
    ran, made = compare(lambda *_: failed)
    assert (ran.baseline_failure, ran.parts, len(made)) == ("no such program", (), 2)


def test_a_difference_stays_undecided_if_the_machine_fails(compare):
    failed = {"verdict": "error", "summary": "the disk is full", "observation": Observation(ending="machine")}
    ran, _ = compare(lambda build, number: failed if number > 2 else {"stdout": f"says: {build}"})
    assert (ran.parts[-1].outcome, ran.parts[-1].detail) == ("undecided", "the disk is full")


def test_builds_that_want_one_port_run_in_turn(compare):
    ran, made = compare(lambda _, number: {"stderr": "OSError: Address already in use" * (number == 2)})
    assert len(made) == 4 and not any(each.stderr for each in (*ran.baseline, *ran.candidate))
