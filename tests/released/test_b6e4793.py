"""What the second release added to a project and to its ledger opens whole, and its commands answer alike."""

import json

import pytest

import reprogrid
from released import surface
from released.surface import assert_kept

PROJECT, EXPECTED = surface.LATEST / "project", surface.LATEST / "expected"
OUTPUTS = surface.released(EXPECTED)["outputs"]
QUICK = ("blame", "bisect", "list")


def lines(name):
    files = sorted(PROJECT.glob(f"results/*/{name}.jsonl"))
    return [line for file in files for line in surface.json_lines(file.read_text(encoding="utf-8"))]


@pytest.fixture
def cli(tmp_path):
    env = surface.variables(tmp_path) | surface.own_index(tmp_path)
    return surface.command_line(surface.copy_project(tmp_path, PROJECT), env)


def test_every_field_of_its_records_and_comparisons_survives():
    ledger = reprogrid.read_ledger(PROJECT / "results")
    assert not ledger.damaged
    assert_kept(sorted(lines("cells"), key=lambda line: line["time"]), ledger.records)
    assert_kept(lines("comparisons"), ledger.comparisons)
    assert {each.started for record in ledger.records for each in record.observations} == {"fresh", "forked"}
    assert {output.result for each in ledger.comparisons for output in each.outputs} == {
        "identical",
        "drifted",
    }
    logs = {ledger.folders[r.run] / a.log for r in ledger.records for a in r.observations if a.log}
    assert logs == set(PROJECT.glob("results/*/logs/*")) != set()


def test_json_report_is_the_same(tmp_path):
    (tmp_path / "ledger").symlink_to(PROJECT / "results")
    done = surface.command_line(tmp_path, surface.variables(tmp_path))(
        "report --results ledger --format json"
    )
    then, now = json.loads((EXPECTED / "report.json").read_text(encoding="utf-8")), json.loads(done.stdout)
    for old, new in zip(then["cells"], now["cells"], strict=True):
        assert len(new["notes"]) >= len(old.pop("notes"))  # their wording is free
    assert_kept(then, now)


def test_its_files_are_valid_and_its_report_still_gives_the_workarounds(cli):
    assert cli("check").returncode == 0
    done, (explanation,) = cli("report --format markdown"), lines("causes")
    assert [workaround["setting"] for workaround in explanation["cures"]] == ["TOY_FUSION", "level"]
    assert done.returncode == 0
    assert "TOY_FUSION" in done.stdout.replace("\\", "")


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in OUTPUTS]
)
@pytest.mark.slow
def test_json_has_its_keys(cli, name):
    then, done = OUTPUTS[name], cli(OUTPUTS[name]["command"])
    assert done.returncode == then["status"], done
    assert set(then["keys"]) - surface.keys(surface.json_lines(done.stdout)) == set()
