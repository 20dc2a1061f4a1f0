"""What `explain` found, in the reports."""

import json

import pytest

from reprogrid.reports import as_json, as_markdown, as_text

pytestmark = pytest.mark.unit


def bug(ledger, scenario, bad=("1.1",), value="Pad_Fusion", releases=("1.0", "1.1", "2.0"), **fields):
    for release in releases:
        record = ledger.add("reproduced" if release in bad else "pass", release, scenario, **fields)
        if release == bad[0]:
            ledger.explain(record, value)


def groups(ledger):
    return [
        ([found.scenario for _, found in each.explained], bool(each.why_one_bug))
        for each in ledger.report().causes
    ]


def test_failures_are_one_bug_only_if_signature_window_and_cure_agree(ledger):
    bug(ledger, "a")
    bug(ledger, "b")
    bug(ledger, "other-cure", value="Conv_Fusion")
    bug(ledger, "other-signature", signature="SIGSEGV in load")
    bug(ledger, "other-window", bad=("1.1", "2.0"))
    assert [each for each in groups(ledger) if each[1]] == [(["a", "b"], True)]
    assert len(groups(ledger)) == 4
    for module in (as_text, as_markdown):
        text = ledger.rendered(module)
        assert text.count("Probably one bug") == 1 and "Pad_Fusion" in text
    assert [each["probably_one_bug"] for each in json.loads(ledger.rendered(as_json))["causes"]].count(
        True
    ) == 1


@pytest.mark.parametrize("alike", [{"releases": ("1.1",)}, {"value": None}])
def test_no_window_and_no_cure_are_nothing_to_share(ledger, alike):
    bug(ledger, "a", **alike)
    bug(ledger, "b", **alike)
    assert groups(ledger) == [(["a"], False), (["b"], False)]


def test_an_explanation_outlasts_a_rerun_but_not_another_build(ledger):
    ledger.explain(ledger.add("reproduced"), "Pad_Fusion")
    ledger.explain(ledger.add("reproduced"), None, stopped="time ran out")
    ledger.add("reproduced")
    assert ledger.report().causes[0].explained[0][1].workarounds
    ledger.add("reproduced", build="second")
    assert not ledger.report().causes


def test_a_stale_cell_has_no_cause(ledger, workspace):
    workspace.script("pass")
    ledger.explain(ledger.add("reproduced"), "Pad_Fusion")
    assert ledger.report().causes
    workspace.script("changed = True")
    assert not ledger.report().causes


def test_a_damaged_line_is_named_and_costs_no_cell(ledger):
    record = ledger.add("reproduced")
    (ledger.results / record.run / "causes.jsonl").write_text('{"format": 1, "scen')
    assert "Causes may be missing, since lines are damaged: run-0/causes.jsonl:1" in ledger.rendered(as_text)
    assert not ledger.report().damaged
