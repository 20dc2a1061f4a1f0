"""Sign-off decides as it did on a released ledger. It may distrust a record, but forgets no failure."""

import json

import pytest

import reprogrid
from released import surface
from released.surface import EXPECTED, PROJECT


def outcomes(signoff):
    """A set, since another machine's processor adds findings to those of the recorded one."""
    return {(each["scenario"], each["row"], each["outcome"], each["waived"]) for each in signoff["findings"]}


@pytest.mark.parametrize("name", surface.SIGNOFFS)
@pytest.mark.slow
def test_decision_is_the_same(cli, name):
    then = json.loads((EXPECTED / f"signoff-{name}.json").read_text())
    done = cli(surface.SIGNOFFS[name])
    now = json.loads(done.stdout)
    assert done.returncode == surface.released()["outputs"][name]["status"]
    for key in ("format", "decision", "sdk", "waivers", "problems"):
        assert now[key] == then[key]
    assert outcomes(now) == outcomes(then)
    assert surface.keys(then) - surface.keys(now) == set()


@pytest.mark.parametrize(
    ("candidate", "edited"),
    [("2.0", False), ("2.0", True), ("3.0", False)],
    ids=["failures", "stale failures", "a failed smoke test"],
)
@pytest.mark.slow
def test_old_failure_that_does_not_recur_still_decides_or_is_named(project, tmp_path, candidate, edited):
    (project / "installed/repaired").touch()
    if edited:
        with (project / "containers/toy/probe.py").open("a") as probe:
            probe.write("\nEDITED = True\n")
    files = {file.relative_to(PROJECT): file.read_bytes() for file in PROJECT.glob("results/*/cells.jsonl")}
    records = reprogrid.read_ledger(project / "results").records
    failures = [each for each in records if each.release == candidate and each.verdict != "blocked"]
    assert len({each.scenario for each in failures}) == 3
    cli = surface.command_line(project, surface.variables(tmp_path))

    done = cli(f"signoff toy --baseline 1.1 --candidate {candidate} --waive large-board --json")
    signoff, report = json.loads(done.stdout), json.loads(cli("report --format json").stdout)

    for old in failures:
        decides = signoff["decision"] != "go" and any(
            each["scenario"] == old.scenario
            and each["outcome"] in ("regression", "changed", "unusable", "not-measured")
            and each["candidate"]["verdict"] == old.verdict
            for each in signoff["findings"]
        )
        runs = [each.run for each in failures if each.scenario == old.scenario]
        named = any(old.scenario in note and run in note for note in signoff["notes"] for run in runs)
        assert decides or named, (old.scenario, signoff)
        (cell,) = [c for c in report["cells"] if (c["scenario"], c["release"]) == (old.scenario, candidate)]
        assert (old.run, old.verdict) in [(each["run"], each["verdict"]) for each in cell["history"]]
        if old.measured and cell["verdict"] != old.verdict:
            assert any(note.startswith(f"A run on {old.time[:10]} failed") for note in cell["notes"]), cell
    assert {name: (project / name).read_bytes() for name in files} == files
