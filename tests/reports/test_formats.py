"""JUnit, JSON, Markdown and text, read back by real parsers."""

import json
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from reprogrid.ledger.record import AttemptRecord
from reprogrid.reports import as_html, as_json, as_junit, as_markdown, as_text

MARKDOWN = MarkdownIt("commonmark").enable("table")


@pytest.fixture
def mixed(ledger, workspace):
    workspace.script("pass", row="sdk: toy, passes: '<2', fails: '>=2,<3'")
    for release, verdict in [
        ("1.0", "pass"),
        ("1.1", "reproduced"),
        ("1.2", "error"),
        ("1.3", "blocked"),
        ("1.4", "reproduced"),
        ("1.4", "pass"),
        ("2.0", "reproduced"),
        ("2.1", "different"),
        ("2.2", "pass"),
        ("3.0", "different"),
    ]:
        ledger.add(verdict, release)
    ledger.add("pass", "3.1", hash="old")
    return ledger


def test_junit_passes_only_what_passed(mixed):
    root = ElementTree.fromstring(mixed.rendered(as_junit))
    cases = {case.get("name").split()[0]: case for case in root.iter("testcase")}
    assert {release: [(e.tag, e.get("type")) for e in case][:1] for release, case in cases.items()} == {
        "1.0": [],
        "1.1": [("failure", "regression")],
        "1.2": [("error", "error")],
        "1.3": [("skipped", "blocked")],
        "1.4": [("failure", "regression")],
        "2.0": [("skipped", "reproduced")],
        "2.1": [("failure", "different failure")],
        "2.2": [("failure", "unexpected fix")],
        "3.0": [("skipped", "different")],
        "3.1": [("skipped", "stale")],
    }
    for element in (root, root[0]):
        assert [element.get(key) for key in ("tests", "failures", "errors", "skipped")] == [
            "10",
            "4",
            "1",
            "4",
        ]
    assert "passes (reported, not measured)" in cases["1.3"][0].get("message")
    assert "reprogrid run case --row 1 --release 1.1" in cases["1.1"][0].text


def test_json_has_each_cell_once_with_its_history(mixed):
    found = json.loads(mixed.rendered(as_json))
    assert list(found) == [
        "format",
        "totals",
        "damaged",
        "unchecked",
        "windows",
        "regressions",
        "causes",
        "decisions",
        "waivers",
        "trends",
        "cells",
    ]
    assert found["totals"] == {
        "cells": 10,
        "reproduced": 3,
        "different": 2,
        "error": 1,
        "blocked": 1,
        "pass": 2,
        "stale": 1,
        "surprises": 4,
        "flaky": 1,
        "regressions": 2,
    }
    cells = {cell["release"]: cell for cell in found["cells"]}
    assert [run["verdict"] for run in cells["1.4"]["history"]] == ["reproduced", "pass"]
    assert [release for release, cell in cells.items() if cell["stale"]] == ["3.1"]
    (bad_range,) = found["windows"]
    assert [bad_range[key] for key in ("scenario", "last_good", "last_bad", "skipped")] == [
        *("case", "1.0", "2.0"),
        ["1.2", "1.3"],
    ]


def test_markdown_leads_with_what_matters(mixed):
    text = mixed.rendered(as_markdown)
    assert text.startswith(
        "## reprogrid: 4 unexpected results, 2 regressions (1 since fixed), 1 failure with no expectation, "
        "3 cells stale or not measured\n"
    )
    assert "`.XE_xXD.D?`" in text
    assert "Failed in 1 of 2 runs" in text


def test_text_keeps_stale_cells_apart(mixed):
    lines = mixed.rendered(as_text).splitlines()
    assert {line.startswith("stale | ") for line in lines if "3.1" in line} == {True}
    assert any("1.4: Failed in 1 of 2 runs" in line for line in lines)


@pytest.mark.parametrize("module", [as_text, as_markdown, as_junit])
def test_a_blocked_cell_shows_its_claim_as_no_more_than_that(ledger, module):
    ledger.add("blocked", claim="fails", reported="hangs on 1.0")
    assert "(reported, not measured)" in ledger.rendered(module)


@pytest.mark.parametrize("module", [as_text, as_markdown, as_junit, as_json, as_html])
def test_damaged_lines_are_named(ledger, module):
    ledger.add("pass")
    with (ledger.results / "run-0/cells.jsonl").open("ab") as file:
        file.write(b'{"scenario": "cut sho\n\xff\xfe\n{"x":' + b"[" * 100_000 + b"\n")
    text = ledger.rendered(module, *[ledger.results] * (module is as_html))
    assert re.findall(r"run-0/cells.jsonl:(\d)", text)[:3] == ["2", "3", "4"]
    if module is as_junit:
        assert ElementTree.fromstring(text).get("errors") == "1"


@pytest.mark.parametrize("module", [as_text, as_markdown, as_junit, as_json, as_html])
def test_no_format_can_command_a_terminal_or_a_ci_runner(hostile_ledger, module):
    text = hostile_ledger.rendered(module, *[hostile_ledger.results] * (module is as_html))
    assert "THE-END" in text
    assert not re.search(r"##\[|^\s*::|[\x00\x1b\x9b\u202e]", text, re.MULTILINE)


def test_untrusted_text_is_text_in_xml_and_json(hostile_ledger, hostile):
    root = ElementTree.fromstring(hostile_ledger.rendered(as_junit))
    tags = {element.tag for element in root.iter()}
    assert tags == {"testsuites", "testsuite", "testcase", "failure", "error", "skipped", "system-out"}
    assert hostile[:90] in root.find(".//failure").text
    assert json.loads(hostile_ledger.rendered(as_json))["cells"][0]["title"] == hostile


def test_untrusted_text_is_text_in_markdown(hostile_ledger):
    tokens = MARKDOWN.parse(hostile_ledger.rendered(as_markdown))
    kinds = {part.type for token in tokens for part in [token, *(token.children or ())]}
    assert not kinds & {"html_block", "html_inline", "link_open", "image"}
    assert "h1" not in {token.tag for token in tokens}


def test_the_job_summary_stays_under_githubs_limit_and_says_what_it_left_out(ledger):
    wide = "\U0001f4a5*" * 400
    first = ledger.add("pass", observations=(AttemptRecord(verdict="reproduced", excerpt=wide),))
    ledger.write(
        [
            replace(
                first,
                scenario=f"{n}{wide}",
                sdk=f"{n}{wide}",
                release=f"1.{place}",
                verdict=verdict,
                summary=f"{n} {wide}",
                uncompared="no reference",
                surprise="regression" if verdict == "reproduced" else None,
            )
            for n in range(200)
            for place, verdict in enumerate(["pass", "reproduced", "error"])
        ]
    )
    text = ledger.rendered(as_markdown)
    assert len(text.encode()) < 1_000_000
    assert "200 unexpected results" in text
    assert text.count("\n### ") == text.count("more are not shown") == 8
    left = int(re.search(r"\*\*(\d+) more", text)[1])
    assert text.count("| **regression** |") + left == 200
