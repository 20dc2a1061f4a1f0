"""The decisions, waivers and trends of a report."""

import json
import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reprogrid.cli.report_files import is_report
from reprogrid.ledger.decision import Ratio, chained
from reprogrid.reports import as_json, as_junit, as_markdown, as_text
from reprogrid.reports.history import decision_row

pytestmark = pytest.mark.unit


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0.1, 10), min_size=6, max_size=6), st.lists(st.tuples(*[st.integers(0, 5)] * 2)))
def test_chains_give_the_true_ratio_of_any_two_builds_that_they_join(costs, pairs):
    levels = chained({(a, b): Ratio(costs[b] / costs[a]) for a, b in pairs})
    assert all(levels[a].origin == levels[b].origin for a, b in pairs)
    assert all(math.isclose(it.ratio, costs[build] / costs[it.origin]) for build, it in levels.items())


def test_a_creep_that_no_sign_off_stops_is_shown_and_a_gap_is_not_bridged(ledger):
    for old, new in ("12", "23", "34"):
        ledger.decide(old, new, ratios={"a.onnx": {"inference": 1.2, "memory": 1}, "b.onnx": {"run": 1.2}})
    ledger.decide("8", "9", ratios={"b.onnx": {"run": 1.1}})
    text = ledger.rendered(as_text)
    assert "a.onnx: 1.73 times the time on 4 as on 1, over 3 sign-offs" in text and "b.onnx" not in text
    trends = {(it["name"], it["cost"]): it for it in json.loads(ledger.rendered(as_json))["trends"]}
    assert [each["ratio"] for each in trends["b.onnx", "time"]["points"]] == [1, 1.2, 1.44, 1.728, 1, 1.1]


def test_a_ratio_that_was_rounded_to_nothing_is_left_out(ledger):
    ledger.decide("1", "2", ratios={"a.onnx": {"inference": 0, "memory": 1}})
    assert [each.cost for each in ledger.report().history.trends] == ["memory"]


def test_a_name_with_several_waivers_counts_once(ledger):
    ledger.decide("1", "2", waivers=(ledger.waiver("2999-01-01"),) * 4)
    assert decision_row(ledger.report().history.decisions[0])[-1] == "a.onnx"


def test_noise_that_adds_up_over_many_builds_is_no_creep(ledger):
    noise = random.Random(1)
    for night in range(100):
        ratios = {f"m{n}": {"run": noise.lognormvariate(0.01 * (n == 0), 0.015)} for n in range(50)}
        ledger.decide(str(night), str(night + 1), ratios=ratios, error=0.015)
    trends = ledger.report().history.trends
    assert sum(each.points[-1].ratio > 1.2 for each in trends) > 1
    assert [each.name for each in trends if each.has_grown] == ["m0"]


@pytest.mark.parametrize("form", [as_text, as_markdown, as_json, as_junit])
def test_a_ledger_of_decisions_alone_has_a_report_in_which_text_stays_text(ledger, hostile, tmp_path, form):
    ledger.decide("1", hostile, subject=hostile, waived=(hostile,))
    (file := tmp_path / "report").write_text(text := ledger.rendered(form))
    assert is_report(file) and "\x1b" not in text and "##[" not in text and "\n::" not in text


def test_passing_cells_do_not_hide_a_no_go(ledger):
    ledger.add("pass")
    ledger.decide("1", "2", "no-go")
    assert ledger.rendered(as_markdown).partition("\n")[0].endswith("the last sign-off was NO-GO")


def test_a_waiver_has_expired_as_of_today_whatever_the_last_sign_off_found(ledger):
    ledger.decide("1", "2", waivers=(ledger.waiver("2020-01-01"),))
    assert [each.state for each in ledger.report().history.waivers] == ["expired"]


def test_a_damaged_decision_or_waiver_file_costs_only_itself(ledger, workspace):
    ledger.decide("1", "2")
    with next(ledger.results.glob("*/decisions.jsonl")).open("a") as file:
        file.write('{"format":1,"ti')
    workspace.write("waivers.yaml", "waivers: 3")
    text = ledger.rendered(as_text)
    assert "GO" in text and "1 line cannot be read" in text and "waivers.yaml:1" in text
