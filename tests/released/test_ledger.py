"""A released ledger opens whole, and reports say of it what they said then."""

import json
import re
import subprocess
from xml.etree import ElementTree

import pytest

import reprogrid
from released import surface
from released.surface import EXPECTED, PROJECT, assert_kept

FAILED = ("reproduced", "different")


def lines():
    files = PROJECT.glob("results/*/cells.jsonl")
    return [line for file in files for line in surface.json_lines(file.read_text())]


def by_cell(report):
    return {(each["scenario"], each["row"], each["release"]): each for each in report["cells"]}


def report(folder, ending):
    """Of the ledger alone. Outside its project, no record can be found stale."""
    cli = surface.command_line(folder, surface.variables(folder))
    (folder / "ledger").symlink_to(PROJECT / "results")
    assert cli(f"report --results ledger -o report.{ending}").returncode == 0
    return [(place / f"report.{ending}").read_text(encoding="utf-8") for place in (EXPECTED, folder)]


def test_every_field_of_every_line_survives():
    ledger, written = reprogrid.read_ledger(PROJECT / "results"), lines()
    assert {each["verdict"] for each in written} == {*FAILED, "error", "blocked", "pass"}
    assert not ledger.damaged
    assert len(ledger.records) == len(written)
    read = {(each.run, each.time, each.scenario, each.release): each for each in ledger.records}
    for line in written:
        record = read[line["run"], line["time"], line["scenario"], line["release"]]
        assert_kept(line, record)
        assert record.measured == (line["verdict"] in (*FAILED, "pass"))
        assert record.flaky == ((line["scenario"], line["release"]) == ("locked-session", "2.0"))


def test_records_lead_to_their_logs_and_bundle():
    ledger = reprogrid.read_ledger(PROJECT / "results")
    logs = {ledger.folders[r.run] / a.log for r in ledger.records for a in r.observations if a.log}
    assert logs == set(PROJECT.glob("results/*/logs/*")) != set()
    bundles = {(ledger.folders[r.run] / r.bundle).resolve() for r in ledger.records if r.bundle}
    assert bundles == {PROJECT / "repro"}


def test_json_report_is_the_same(tmp_path):
    then, now = map(json.loads, report(tmp_path, "json"))
    assert by_cell(now).keys() == by_cell(then).keys()
    for name, cell in by_cell(then).items():
        assert len(by_cell(now)[name]["notes"]) >= len(cell.pop("notes")), name  # their wording is free
    assert_kept(then | {"cells": by_cell(then)}, now | {"cells": by_cell(now)})


def test_in_its_project_a_record_may_turn_stale_but_is_still_shown(project, tmp_path):
    done = surface.command_line(project, surface.variables(tmp_path))("report --format json")
    then, now = json.loads((EXPECTED / "report-in-project.json").read_text()), json.loads(done.stdout)
    assert (done.returncode, now["damaged"], now["unchecked"]) == (0, [], [])
    assert by_cell(now).keys() == by_cell(then).keys()
    for name, cell in by_cell(then).items():
        assert_kept({k: v for k, v in cell.items() if k not in ("stale", "notes")}, by_cell(now)[name])
    stale = [each for each in now["cells"] if each["stale"]]
    assert now["totals"]["stale"] == len(stale)
    for verdict in (*FAILED, "error", "blocked", "pass"):
        turned = sum(each["verdict"] == verdict for each in stale)
        assert now["totals"][verdict] + turned == then["totals"][verdict]


def test_junit_report_has_the_same_tests_and_results(tmp_path):
    def results(text):
        root = ElementTree.fromstring(text.encode())
        cases = {
            (case.get("classname"), case.get("name")): [
                (each.tag, each.get("type")) for each in case if each.tag in ("failure", "error", "skipped")
            ]
            for case in root.iter("testcase")
        }
        return cases, [root.get(key) for key in ("tests", "failures", "errors", "skipped")]

    then, now = map(results, report(tmp_path, "xml"))
    assert now == then


@pytest.mark.parametrize(
    ("ending", "row"),
    [
        ("md", r"^\| \w+ \| ([\w-]+) .*`([.XxDE_?]+)`"),
        ("txt", r"^  ([\w-]+) \(.*?\)((?: +(?:pass|blocked|ERROR|DIFF|REPRO(?: \d+/\d+)?)!?)+)$"),
    ],
)
def test_grid_has_the_same_marks(tmp_path, ending, row):
    then, now = (
        {scenario: marks.split() for scenario, marks in re.findall(row, text, re.MULTILINE)}
        for text in report(tmp_path, ending)
    )
    assert then.keys() == {each["scenario"] for each in lines()}
    assert now == then


@pytest.mark.parametrize(("release", "status"), [("1.1", 0), ("2.0", 1), ("3.0", 125)])
def test_bundle_still_runs(project, tmp_path, monkeypatch, release, status):
    monkeypatch.setenv("PATH", surface.variables(tmp_path)["PATH"])
    command = [project / f"installed/python-{release}", "repro.py"]
    done = subprocess.run(command, cwd=project / "repro", capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done
