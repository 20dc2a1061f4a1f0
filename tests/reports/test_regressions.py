"""A regression shows in every format, expected or not, and is placed no more exactly than it is known."""

import json
from xml.etree import ElementTree

import pytest

from reprogrid.ledger.record import AttemptRecord
from reprogrid.reports import as_html, as_json, as_junit, as_markdown, as_text
from reprogrid.reports.report import headline


def line(ledger):
    ((strip,),) = [sheet.strips for sheet in ledger.report().sheets]
    return strip


@pytest.mark.parametrize("verdict", ["reproduced", "different"])
def test_a_regression_needs_no_claim(ledger, verdict):
    ledger.add("pass", "1.0")
    ledger.add(verdict, "2.0", previous_release="1.0")
    assert headline(ledger.report()) == "1 regression, 1 failure with no expectation"
    text = ledger.rendered(as_text)
    assert "case (report) on toy: broke in 2.0" in text and "No unexpected results" not in text
    assert "| 1.0 | 2.0 | no fix seen |" in ledger.rendered(as_markdown)
    assert "<h1>1 regression," in ledger.rendered(as_html, ledger.results)
    skipped = ElementTree.fromstring(ledger.rendered(as_junit)).find(".//skipped")
    assert "a regression: passes on 1.0, broke in 2.0)" in skipped.get("message")
    (found,) = json.loads(ledger.rendered(as_json))["regressions"]
    assert (found["first_bad"], found["exact_start"], found["verdict"]) == ("2.0", True, verdict)


def test_a_claim_makes_a_regression_no_surprise_but_does_not_hide_it(ledger):
    ledger.add("pass", "1.0")
    ledger.add("reproduced", "2.0", claim="fails")
    assert headline(ledger.report()) == "No unexpected results, 1 regression"


def test_releases_that_were_not_run_make_each_edge_a_range(ledger):
    ledger.add("pass", "1.0")
    ledger.add("reproduced", "4.0", previous_release="3.0")
    ledger.add("pass", "7.0", previous_release="6.0")
    assert "broke between 1.0 and 4.0, fixed between 4.0 and 7.0" in ledger.rendered(as_text)
    assert "| 1.0 | 4.0 or earlier | 7.0 or earlier |" in ledger.rendered(as_markdown)
    assert '" or earlier"' in ledger.rendered(as_html, ledger.results)
    assert "broke in 4.0 or earlier" in ledger.rendered(as_junit)
    (bad_range,) = json.loads(ledger.rendered(as_json))["windows"]
    assert (bad_range["exact_start"], bad_range["exact_end"]) == (False, False)


def test_a_record_that_names_no_predecessor_gets_a_reservation(ledger):
    ledger.add("pass", "1.0")
    ledger.add("reproduced", "4.0")
    assert line(ledger).story == "broke in 4.0; releases in between may not have been run"
    ledger.add("blocked", "2.0")
    assert line(ledger).story == "broke between 1.0 and 4.0; 1 release not measured"


def test_two_failures_are_two_windows(ledger):
    ledger.add("pass", "1.0")
    for release, previous, signature in [("2.0", "1.0", "wrong values"), ("3.0", "2.0", "wrong shape")]:
        attempt = AttemptRecord(verdict="reproduced", signature=signature)
        ledger.add("reproduced", release, previous_release=previous, observations=(attempt,))
    ledger.add("pass", "4.0", previous_release="3.0")
    strip = line(ledger)
    assert strip.story == "broke in 2.0; has another failure in 3.0, fixed in 4.0"
    assert [(each.first_bad, each.first_fixed) for each in strip.spans] == [("2.0", None), ("3.0", "4.0")]
    assert [(each.first_fixed, each.exact_end) for each in strip.regressions] == [("4.0", False)]
