"""The rules, over made-up ledgers. Nothing is run here."""

import itertools
from pathlib import Path

import msgspec
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from reprogrid.ledger.read import read_ledger
from reprogrid.ledger.record import JUDGE, AttemptRecord, Hardware, Installed, Record, judge_for
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import DeviceNeed, Row
from reprogrid.scenario.sdk import Release, Sdk, SdkFile, Source
from reprogrid.signoff.decide import decide
from reprogrid.signoff.evidence import gather, may_hide_a_failure
from reprogrid.signoff.findings import finding
from reprogrid.signoff.pairs import Pair
from reprogrid.signoff.result import Thresholds
from reprogrid.signoff.rules import missing, rule
from reprogrid.verdict.matching import Part, RecordedSymptom

pytestmark = pytest.mark.unit
TICKS = itertools.count(10**9)  # a record that is made later is later

# An attempt is a letter.
ATTEMPTS = {
    "x": ("reproduced", "SIGSEGV in load"),
    "y": ("reproduced", "hang in load"),
    "d": ("different", "SIGSEGV in load"),
    "e": ("error", None),
    "b": ("blocked", None),
    ".": ("pass", None),
}


def record(release, letters, model="A", driver="1", image_id=None, **changes):
    seen = tuple(AttemptRecord(verdict=ATTEMPTS[each][0], signature=ATTEMPTS[each][1]) for each in letters)
    verdict, signature = ATTEMPTS[min(letters or "e", key=list(ATTEMPTS).index)]
    made = Record(
        scenario="case",
        row=1,
        sdk="toy",
        release=release,
        verdict=verdict,
        signature=signature,
        attempts=len(seen),
        observations=seen,
        hash="now",
        judge=JUDGE,
        time=str(next(TICKS)),
        build=f"build-{release}",
        hardware=Hardware(id="0", model=model, driver=driver) if seen else None,
        environment=Installed(image_id=image_id),
    )
    return replace(made, **changes)


def old(letters, **changes):
    return record("1.0", letters, **changes)


def new(letters, **changes):
    return record("2.0", letters, **changes)


def smoke(side, cause="start", **changes):
    return side("", error_cause=cause, **changes)


def wrong(side, *sizes):
    """An attempt for each size of error."""
    made = side("x" * len(sizes))
    shown = [
        RecordedSymptom(kind="wrong-result", signature="w", parts=(Part(kind="values", size=n),))
        for n in sizes
    ]
    return replace(
        made, observations=tuple(replace(made.observations[0], symptoms=(each,)) for each in shown)
    )


def evidence(records, repeat=1, each=None, models=(), digest=True, kind="cpu"):
    row = Row(sdk="toy", repeat=repeat, device=DeviceNeed(kind=kind, each=each))
    sdk = Sdk("toy", Path(), SdkFile(sources=(Source(),)))
    releases = [Release(version=v, source=Source(), digest=f"build-{v}" * digest) for v in ("2.0", "1.0")]
    cells = [Cell(scenario="case", folder=Path(), number=1, row=row, sdk=sdk, release=r) for r in releases]
    return gather([Pair(*cells, "now", "local", models)], records)[0]


def findings(records, waivers=(), **pair):
    found = evidence(records, **pair)
    return [
        finding(found, each, folders={}, waivers=waivers, paths={}, thresholds=Thresholds())
        for each in rule(found)
    ]


def outcomes(*records, **pair):
    return [each.outcome for each in findings(records, **pair)]


def decision(*records, **pair):
    return decide(findings(records, **pair), (), ())[0]


def refused(side, message, kind="exception", phase="load"):
    symptom = RecordedSymptom(kind=kind, signature=message)
    seen = AttemptRecord(verdict="different", signature=message, phase=phase, symptoms=(symptom,))
    return side("d", signature=message, observations=(seen,))


def to_run(*records, **pair):
    return [(c.release.version, c.device_model, c.row.repeat) for c in missing(evidence(records, **pair))]


@pytest.mark.parametrize(
    ("before", "now", "outcome"),
    [
        (".", ".", "passing"),
        (".", "x", "regression"),
        (".", "d", "regression"),
        (".", "...................x", "regression"),
        ("x", ".", "fixed"),
        ("d", ".", "fixed"),
        ("x", "x", "still-failing"),
        ("x", "y", "changed"),
        ("x", "d", "changed"),
        ("d", "d", "not-measured"),
        ("xxx", "xxy", "changed"),
        ("xxxxxxxxxy", "yyyyyyyyyy", "changed"),
        ("xxx", "x..", "flaky"),
        ("x.x.......", "x.x..x....", "flaky"),
        ("x.........", "xxxxxxxxxx", "regression"),
        ("x.", "x", "not-measured"),
        ("x....", ".", "flaky"),
        ("x.x.x.x.xx", "..........", "fixed"),
        ("x.x.x.x.x.", "xxxxxeeeee", "not-measured"),
        *((broken, now, "not-measured") for broken in "eb" for now in ".x"),
        *((before, broken, "not-measured") for broken in "eb" for before in ".x"),
    ],
)
def test_a_pair(before, now, outcome):
    assert outcomes(old(before), new(now)) == [outcome]


@pytest.mark.parametrize("order", list(itertools.permutations([old("."), new("x"), new("." * 50)])))
def test_no_pass_erases_a_failure_of_the_same_build(order):
    assert decision(*order) == "no-go"


def test_moving_a_row_does_not_erase_its_failure():
    assert decision(old("."), new("x", row=7), new(".")) == "no-go"


@pytest.mark.parametrize(
    "other",
    [{"hash": "before"}, {"build": "another"}, {"runner": "docker"}, {"params": {"n": 1}}, {"python": "3.8"}],
)
def test_a_pass_of_something_else_is_no_evidence(other):
    records = old("."), new(".", **other)
    assert decision(*records) == "incomplete"
    assert to_run(*records) == [("2.0", None, 1)]


@pytest.mark.parametrize("other", [{"hash": "before"}, {"build": "another"}])
def test_a_failure_of_something_else_is_not_held_against_the_candidate(other):
    assert decision(old("."), new("x", **other), new(".")) == "go"


@pytest.mark.parametrize("other", [{"model": "B"}, {"driver": "2"}, {"image_id": "b"}, {"runner": "docker"}])
def test_builds_are_compared_within_one_setting(other):
    assert decision(old("x", **other), new("x")) == "incomplete"
    assert decision(old("x", **other), old("."), new("x")) == "no-go"
    assert decision(old("."), new("."), new("x", **other)) == "incomplete"
    assert decision(old("."), new("."), new("x", **other), old(".", **other)) == "no-go"
    assert decision(old("."), new("."), new(".", **other)) == "go"
    assert ("1.0", None, 1) in to_run(old("x", **other), new("x"))


def test_too_few_attempts_are_no_go_ahead_but_enough_for_a_regression():
    assert decision(old("..."), new("."), repeat=3) == "incomplete"
    assert to_run(old("..."), new("."), repeat=3) == [("2.0", None, 3)]
    assert decision(old("..."), new("."), new(".."), repeat=3) == "go"
    assert decision(old("."), new("x"), repeat=3) == "no-go"


def test_a_pass_does_not_outlive_a_later_error():
    assert decision(old("."), new("."), new("e")) == "incomplete"
    assert decision(old("."), new("e"), new(".")) == "go"
    assert decision(old("."), new("."), new("b")) == "go"


def test_each_model_takes_in_the_models_of_other_machines():
    on_a = old(".", device_model="A"), new(".", device_model="A")
    assert decision(*on_a, each="model") == "go"
    assert decision(*on_a, each="model", models=("A", "B")) == "incomplete"
    assert decision(*on_a, old(".", model="B", device_model="B"), each="model") == "incomplete"


def test_what_is_run():
    assert to_run(old("."), new(".")) == []
    assert to_run(old("."), old("x"), new("x")) == [("2.0", None, 10), ("1.0", None, 10)]
    assert to_run(models=("A", "B")) == [("2.0", "A", 1), ("1.0", "A", 1)]
    assert to_run(new("x", model="B"), models=("A", "B")) == [("1.0", "B", 1)]
    assert len(to_run(old(".", build=""), new(".", build=""), digest=False)) == 2


def test_a_smoke_test_is_held_against_the_candidate_only_if_the_baseline_works():
    assert outcomes(old("."), smoke(new)) == ["unusable"]
    assert decision(old("x"), smoke(new)) == "no-go"
    assert decision(old("."), smoke(new), new(".")) == "no-go"
    assert decision(old("."), new("."), smoke(new, runner="docker")) == "incomplete"
    assert decision(smoke(old), smoke(new)) == "incomplete"
    assert decision(smoke(old), new(".")) == "incomplete"
    assert decision(smoke(old), smoke(new), old("."), new(".")) == "go"
    assert decision(old("."), smoke(new, "machine")) == "incomplete"


def test_an_install_that_works_later_is_forgiven():
    failed = smoke(new, "install")
    assert decision(old("."), failed) == "no-go"
    assert decision(old("."), failed, new(".")) == "go"


def test_no_waiver_covers_a_build_that_does_not_start():
    assert decide(findings([old("."), smoke(new)], waivers=["case"]), ["case"], ())[0] == "no-go"


def test_an_error_on_another_host_stands_whatever_the_clocks_say():
    broke = new("e", host="b", run="b1", time="0")
    assert decision(old("."), broke, new(".")) == "incomplete"
    assert decision(old("."), broke, new(".", follows=("b1",))) == "go"


def test_outputs_that_were_compared_with_nothing_support_no_go():
    assert decision(old("."), new(".", uncompared="no reference")) == "incomplete"
    assert decision(old("."), new("x", uncompared="no reference")) == "no-go"


def test_a_far_worse_result_is_not_the_known_failure():
    assert outcomes(wrong(old, 1), wrong(new, 2)) == ["still-failing"]
    assert to_run(wrong(old, 1), wrong(new, 100)) == [("2.0", None, 10), ("1.0", None, 10)]
    assert outcomes(wrong(old, *[1] * 10), wrong(new, *[100] * 10)) == ["changed"]


def test_a_failure_that_is_never_the_same_twice_is_no_false_alarm():
    before = [10.0**n for n in range(10)]
    assert outcomes(wrong(old, *before), wrong(new, *before[1:], 1e12)) == ["still-failing"]


def test_an_earlier_judges_pass_proves_nothing_and_its_failure_stands():
    assert decision(old("."), new(".", judge=0)) == "incomplete"
    assert decision(old(".", judge=0), new("x", judge=0), old("."), new(".")) == "no-go"


def test_a_gpu_rows_pass_from_before_evidence_was_asked_for_is_run_again():
    stored = old(".", device="cuda"), new(".", device="cuda")
    assert decision(*stored, kind="cuda") == "incomplete" and len(to_run(*stored, kind="cuda")) == 2
    assert decision(*(replace(each, judge=judge_for("cuda")) for each in stored), kind="cuda") == "go"


FLAWS = [{"hash": "before"}, {"build": "another"}, {"judge": 0}, {"uncompared": "no reference"}]
RECORDS = st.tuples(
    st.sampled_from([old, new]),
    st.sampled_from([*"......xxydeb", "..", "x.", ".e"]),
    st.fixed_dictionaries(
        {
            "model": st.sampled_from("AAAB"),
            "runner": st.sampled_from(["local"] * 4 + ["docker"]),
            "host": st.sampled_from("ab"),
        }
    ),
    st.sampled_from([{}] * 12 + FLAWS),
)
SEEDED = settings(derandomize=True, deadline=None, max_examples=500, database=None)


def ledger_of(made, skew=0):
    """In the order of events. Host b's clock is off by `skew`."""
    return [
        side(letters, **place, **flaw, run=f"run{n}", time=str(1000 + n + skew * (place["host"] == "b")))
        for n, (side, letters, place, flaw) in enumerate(made)
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ledger")


def as_read(records, folder):
    lines = b"".join(msgspec.json.encode(each) + b"\n" for each in records)
    (folder / "cells.jsonl").write_bytes(lines)
    return read_ledger(folder).records


@SEEDED
@given(
    st.lists(RECORDS, max_size=7), st.integers(1, 2), st.integers(-99, 99), st.randoms(use_true_random=True)
)
def test_a_go_rests_on_current_results_however_the_ledger_was_put_together(
    folder, made, repeat, skew, random
):
    truth = ledger_of(made)
    copied = ledger_of(made, skew)
    copied += random.sample(copied, random.randint(0, len(copied)))
    random.shuffle(copied)
    decided = decision(*as_read(copied, folder), repeat=repeat)
    assert decided == decision(*truth, repeat=repeat)
    event(decided)
    if decided != "go":
        return
    current = [each for each in truth if (each.hash, each.build) == ("now", f"build-{each.release}")]
    before, now = ([each for each in current if each.release == release] for release in ("1.0", "2.0"))

    def support(records, model):
        here = [
            r for r in records if r.measured and r.judge and (r.runner, r.hardware.model) == ("local", model)
        ]
        return sum(each.verdict not in ("error", "blocked") for r in here for each in r.observations)

    def ways(records):
        return {(a.verdict, a.signature) for r in records for a in r.observations if a.signature}

    errors = [n for n, each in enumerate(now) if each.verdict == "error" and each.runner == "local"]
    vouching = [
        each
        for n, each in enumerate(now)
        if not each.uncompared and (each.verdict != "pass" or n > max(errors, default=-1))
    ]
    assert any(min(support(before, model), support(vouching, model)) >= repeat for model in "AB")
    assert ways(now) <= ways(before)


@pytest.mark.parametrize(
    ("line", "hides"),
    [
        ('{"format":1,"sdk":"toy","release":"2.0","verdict":"reproduced","att', True),
        ('{"format":1,"sdk":"toy","release":"2', True),
        ("<<<<<<< HEAD", True),
        ('{"format":1,"sdk":"other","rel{"format":1,"sdk":"toy"}', True),
        ('{"format":1,"sdk":"other","rel', False),
        ('{"format":1,"sdk":"toy","release":"1.1",', False),
        ('{"format":1,"sdk":"toy","release":"2.0","verdict":"pass","att', False),
    ],
)
def test_a_damaged_line(tmp_path, line, hides):
    (tmp_path / "cells.jsonl").write_text(f"\n{line}")
    assert may_hide_a_failure(f"{tmp_path}/cells.jsonl:2", "toy", "2.0") == hides


@pytest.mark.parametrize(
    ("before", "now", "outcome"),
    [
        (refused(old, "no kernel"), refused(new, "no kernel"), "not-compared"),
        (refused(old, "no kernel"), refused(new, "lacks a kernel", phase="compile"), "not-compared"),
        (refused(old, "SIGSEGV", "crash"), refused(new, "no kernel"), "not-compared"),
        (refused(old, "no kernel"), refused(new, "SIGSEGV", "crash"), "changed"),
        (refused(old, "bad shape", phase="inference 1"), refused(new, "no kernel"), "changed"),
        (refused(old, "no kernel"), refused(new, "bad shape", phase="inference 1"), "not-measured"),
        (old("."), refused(new, "no kernel"), "regression"),
    ],
)
def test_a_model_that_neither_build_loads_is_not_compared(before, now, outcome):
    assert outcomes(before, now) == [outcome] and not to_run(before, now)


def test_such_a_model_neither_holds_up_a_go_nor_supports_one():
    unloadable = findings([refused(old, "no kernel"), refused(new, "lacks a kernel")])
    passing = [replace(each, scenario="other") for each in findings([old("."), new(".")])]
    assert decide(unloadable + passing, (), ())[0] == "go"
    assert decide(unloadable, (), ())[0] == decide(unloadable + passing, ("other",), ())[0] == "incomplete"


def screened(made):
    return replace(made, observations=tuple(replace(each, started="screened") for each in made.observations))


def test_screened_records_never_make_a_no_go_without_fresh_processes():
    passed, failed = screened(old(".")), screened(new("d"))
    assert to_run(passed, failed) == [("2.0", None, 1), ("1.0", None, 1)]
    assert outcomes(passed, failed, old("."), new(".")) == ["passing"]
    assert to_run(screened(old("d")), new("d")) == [("1.0", None, 1)]  # nor do they excuse a failure
    assert not to_run(passed, screened(new(".")))
