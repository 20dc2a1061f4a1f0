from pathlib import Path

import pytest

import reprogrid
from helpers import ROOT
from reprogrid.scenario.project import Project

# Out-of-bounds reads: what they do depends on the heap, so only their expectations are held to.
UNSTABLE = ("ov-resize3d-const-flaky", "ov-resize3d-const-segv")
PUBLIC_BUGS = [
    path.name for prefix in ("cv", "ort", "ov") for path in sorted(ROOT.glob(f"scenarios/{prefix}-*"))
]
FRAMEWORK_BUGS = [
    path.name for prefix in ("jax", "litert", "torch") for path in sorted(ROOT.glob(f"scenarios/{prefix}-*"))
]
COMMANDS = [
    path.name
    for prefix in ("cli", "cpp", "np", "opencv")
    for path in sorted(ROOT.glob(f"scenarios/{prefix}-*"))
]


def test_every_scenario_is_valid_and_small():
    scenarios, problems = Project(ROOT).scenarios()
    assert problems == [] and {each.name for each in scenarios} >= {*PUBLIC_BUGS, *FRAMEWORK_BUGS}
    assert max(path.stat().st_size for path in Path(ROOT, "scenarios").rglob("*") if path.is_file()) < 100_000


@pytest.mark.slow
def test_check_builds_every_model_and_finds_no_problem(workspace):
    workspace.gallery(*(path.name for path in ROOT.glob("scenarios/*/")))
    count = len(list(ROOT.glob("scenarios/*/scenario.yaml")))
    assert f"{count} scenarios, no problems." in workspace.cli("check").out


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS + PUBLIC_BUGS + FRAMEWORK_BUGS)
def test_every_claim_holds_under_both_runners(name, tmp_path, debian_12, debian_13):
    local, docker = (
        reprogrid.run(name, project=ROOT, results=tmp_path, runner=runner, strict=True)
        for runner in ("local", "docker")
    )
    for done in (local, docker):
        assert [
            (each.release, each.summary) for each in done.records if each.surprise or not each.measured
        ] == []
        assert any(each.verdict == "reproduced" for each in done.records)
    for here, there in zip(local.records, docker.records, strict=True):
        assert here.verdict == there.verdict or (name in UNSTABLE and not here.claim), here.release


@pytest.mark.slow
def test_the_gallery_gives_the_same_verdicts_forked_and_fresh(tmp_path):
    forked, fresh = (
        reprogrid.run(*PUBLIC_BUGS, *FRAMEWORK_BUGS, project=ROOT, results=tmp_path, fresh=fresh).records
        for fresh in (False, True)
    )
    assert 2 * sum(each.is_forked for each in forked) > len(forked)
    assert not any(each.is_forked for each in fresh)
    assert [each.summary for each in (*forked, *fresh) if each.surprise or not each.measured] == []
    # The others started fresh both times. Some are timed, and lie on the very edge of their ratio.
    pairs = [(a, b) for a, b in zip(forked, fresh, strict=True) if a.is_forked]
    assert [
        (a.scenario, a.release) for a, b in pairs if (a.verdict, a.signature) != (b.verdict, b.signature)
    ] == []


def test_the_sample_ledger_opens_whole_and_makes_a_report(workspace):
    sample = ROOT / "docs/sample-run"
    ledger = reprogrid.read_ledger(sample)
    assert ledger.damaged == () and len(ledger.records) == (sample / "cells.jsonl").read_text().count("\n")
    assert {record.scenario for record in ledger.records} >= set(PUBLIC_BUGS)
    assert all((sample / each.log).is_file() for r in ledger.records for each in r.observations if each.log)
    assert "broke in 1.19.0, fixed in 1.21.0" in workspace.cli("report", "--results", sample).out
