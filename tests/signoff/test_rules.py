"""The rules, over made-up ledgers. Nothing is run here."""

import itertools
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from reprogrid.execution.smoke import SMOKE_FAILED
from reprogrid.ledger.record import Attempt, Hardware, Installed, Record
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import DeviceNeed, Row
from reprogrid.scenario.sdk import Release, Sdk, SdkFile, Source
from reprogrid.signoff.decide import decide
from reprogrid.signoff.evidence import gather, may_hide_a_failure
from reprogrid.signoff.findings import finding
from reprogrid.signoff.pairs import Pair
from reprogrid.signoff.rules import missing, rule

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
    seen = tuple(Attempt(verdict=ATTEMPTS[each][0], signature=ATTEMPTS[each][1]) for each in letters)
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
        build=f"build-{release}",
        hardware=Hardware(id="0", model=model, driver=driver) if seen else None,
        environment=Installed(image_id=image_id),
    )
    return replace(made, **changes)


def old(letters, **changes):
    return record("1.0", letters, **changes)


def new(letters, **changes):
    return record("2.0", letters, **changes)


def smoke(side, why="SIGILL in import", **changes):
    return side("", summary=f"toy {side('').release} {SMOKE_FAILED}: {why}", **changes)


def evidence(records, repeat=1, each=None, models=(), digest=True):
    row = Row(sdk="toy", repeat=repeat, device=DeviceNeed(each=each))
    sdk = Sdk("toy", Path(), SdkFile(sources=(Source(),)))
    releases = [Release(version=v, source=Source(), digest=f"build-{v}" * digest) for v in ("2.0", "1.0")]
    cells = [Cell(scenario="case", folder=Path(), number=1, row=row, sdk=sdk, release=r) for r in releases]
    return gather([Pair(*cells, "now", "local", models)], records)[0]


def findings(records, waivers=(), **pair):
    found = evidence(records, **pair)
    return [finding(found, each, folders={}, waivers=waivers, paths={}) for each in rule(found)]


def outcomes(*records, **pair):
    return [each.outcome for each in findings(records, **pair)]


def decision(*records, **pair):
    return decide(findings(records, **pair), (), ())[0]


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
    assert decision(old("."), smoke(new, "No space left on device")) == "incomplete"


def test_an_install_that_works_later_is_forgiven():
    failed = new("", summary="the dependencies of toy 2.0 cannot be met: no such package")
    assert decision(old("."), failed) == "no-go"
    assert decision(old("."), failed, new(".")) == "go"


def test_no_waiver_covers_a_build_that_does_not_start():
    assert decide(findings([old("."), smoke(new)], waivers=["case"]), ["case"], ())[0] == "no-go"


LETTERS = st.text("xyde.b", min_size=1, max_size=4)
PLACES = st.fixed_dictionaries(
    {"model": st.sampled_from("AB"), "runner": st.sampled_from(["local", "docker"])}
)


@settings(deadline=None, max_examples=300, database=None)
@given(st.lists(st.tuples(st.sampled_from([old, new]), LETTERS, PLACES), max_size=6))
def test_a_go_always_has_both_builds_measured_and_no_new_failure(ledger):
    records = [side(letters, **place) for side, letters, place in ledger]
    if decision(*records) == "go":
        assert {each.release for each in records if each.measured and each.runner == "local"} == {
            "1.0",
            "2.0",
        }
        before, now = ({c for s, letters, _ in ledger for c in letters if s is side} for side in (old, new))
        assert now & set("xyd") <= before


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
