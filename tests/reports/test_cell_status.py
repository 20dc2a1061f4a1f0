"""Which record speaks for a cell, and what a line of them is taken to say."""

import pytest

from reprogrid.ledger.record import Installed
from reprogrid.reports.report import bundle_of, headline, newest_release, warnings


def only(ledger):
    (entry,) = ledger.report().entries
    return entry


def line(ledger):
    ((strip,),) = [sheet.strips for sheet in ledger.report().sheets]
    return strip


@pytest.mark.parametrize("failure", ["reproduced", "different"])
@pytest.mark.parametrize("place", range(3))
def test_a_failure_stands_against_passes_of_the_same_build(ledger, failure, place):
    for number in range(3):
        ledger.add(failure if number == place else "pass")
    entry = only(ledger)
    assert (entry.record.verdict, entry.flaky) == (failure, True)
    assert "Failed in 1 of 3 runs" in entry.notes[0]


def test_a_new_build_is_judged_alone_but_the_old_failure_is_told(ledger):
    ledger.add("reproduced")
    ledger.add("pass", build="second")
    entry = only(ledger)
    assert (entry.record.verdict, entry.flaky) == ("pass", False)
    assert "failed, with another build" in entry.notes[0]


def test_an_old_builds_pass_does_not_speak_for_a_new_build_that_broke(ledger):
    ledger.add("pass")
    ledger.add("error", build="second")
    assert only(ledger).record.verdict == "error"


@pytest.mark.parametrize(("verdict", "build"), [("error", "first"), ("blocked", "")])
def test_a_later_run_that_measured_nothing_is_a_note(ledger, verdict, build):
    ledger.add("reproduced")
    ledger.add(verdict, build=build)
    entry = only(ledger)
    assert entry.record.verdict == "reproduced"
    assert f"latest run gave '{verdict}'" in entry.notes[0]


def test_a_changed_signature_is_a_note(ledger):
    ledger.add("different")
    ledger.add("reproduced")
    assert "failed otherwise: different in load" in only(ledger).notes[0]


def test_a_current_record_wins_over_a_newer_stale_one(ledger, workspace):
    workspace.script("pass")
    ledger.add("reproduced")
    ledger.add("pass", hash="from an old checkout")
    entry = only(ledger)
    assert (entry.record.verdict, entry.stale, entry.flaky) == ("reproduced", False, False)


def test_a_stale_cell_is_neither_a_pass_nor_a_surprise(ledger, workspace):
    workspace.script("pass")
    ledger.add("pass", hash="old", claim="fails")
    ledger.add("pass", row=2)  # a row that the file no longer has
    report = ledger.report()
    assert {name for name, number in report.totals.items() if number} == {"cells", "stale"}
    assert headline(report) == "Nothing current was measured"
    assert newest_release(report.sheets[0]) == "1.0: 2 not measured"
    assert all(strip.story.startswith("stale: ") for strip in report.sheets[0].strips)


def test_a_stale_pass_is_no_fix(ledger, workspace):
    workspace.script("pass")
    ledger.add("reproduced", "1.0")
    ledger.add("pass", "1.1", hash="old")
    assert line(ledger).story == "fails in 1.0; 1 release not measured"
    assert line(ledger).spans[0].first_fixed is None


def test_todays_claims_apply(ledger, workspace):
    workspace.script("pass", row="sdk: toy, passes: 1.0")
    ledger.add("reproduced", claim="fails")
    assert only(ledger).surprise == "regression"
    workspace.script("pass", row="sdk: toy, fails: 1.0")
    assert only(ledger).surprise is None


def test_a_scenario_that_cannot_be_read_is_not_called_current(ledger, workspace):
    workspace.write("scenarios/broken/scenario.yaml", "matrix: [")
    ledger.add("pass", scenario="broken")
    ledger.add("pass", scenario="elsewhere")
    report = ledger.report()
    assert [entry.stale for entry in report.entries] == [None, None]
    assert [text.split(": ")[1].split()[0] for text in warnings(report)] == ["broken", "elsewhere"]


def test_a_window_has_its_edges_gaps_and_changed_packages(ledger):
    before = Installed(python="3.9.1", packages={"same": "1", "numpy": "1.26", "gone": "1"})
    after = Installed(python="3.9.1", packages={"same": "1", "numpy": "2.0", "new": "1"})
    ledger.add("pass", "1.8", environment=before)
    ledger.add("blocked", "1.9")
    ledger.add("reproduced", "1.10", environment=after)
    ledger.add("different", "1.11")
    (span,) = line(ledger).spans
    assert (span.last_good, span.first_bad, span.last_bad, span.first_fixed) == ("1.8", "1.10", "1.10", None)
    assert span.skipped == ("1.9",)
    assert span.changed == {"gone": ("1", None), "new": (None, "1"), "numpy": ("1.26", "2.0")}


def test_the_headline_never_gives_an_all_clear_over_gaps(ledger):
    ledger.add("blocked")
    assert headline(ledger.report()) == "Nothing was measured"
    ledger.add("pass", "1.1")
    assert headline(ledger.report()) == "No unexpected results, 1 cell not measured"


def test_the_newest_release_is_a_release(ledger):
    ledger.add("reproduced", "1.10")
    ledger.add("blocked", ">=1")
    ledger.add("pass", "1.9", "other")
    assert newest_release(ledger.report().sheets[0]) == "1.10: 1 failing, 1 not measured"


def test_a_later_run_does_not_lose_the_bundle(ledger):
    ledger.add("reproduced", bundle="repro")
    ledger.add("reproduced")
    report = ledger.report()
    assert bundle_of(report.entries[0], report) == ledger.results / "run-0/repro"


def test_linked_runs_are_read_and_a_loop_ends(ledger, tmp_path):
    ledger.add("reproduced")
    (ledger.results / "run-0").rename(tmp_path / "elsewhere")
    (ledger.results / "linked").symlink_to(tmp_path / "elsewhere")
    (ledger.results / "loop").symlink_to(ledger.results)
    assert len(only(ledger).history) == 1
