"""What triage and reduce leave when time runs out, or a later step fails."""

import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from helpers import TOY_SDK, finish, wait_for
from reprogrid.bundle.target import require_vacant
from reprogrid.cli.commands.reduce import reduce
from reprogrid.formats.workload import Reference, Workload
from reprogrid.reduce import confirm
from reprogrid.scenario.model import Failure, Row
from reprogrid.schedule import budget
from reprogrid.schedule.budget import Budget, OutOfBudget
from reprogrid.support.concurrency import pause

# `turn` counts the loads of the model, over all releases.
MODEL = """
import time
with open({diary!r}, "a+") as diary:
    diary.write(release + "\\n")
    diary.seek(0)
    turn = len(diary.readlines())
{code}
def infer(feeds):
    return {{"y": feeds["x"]}}
"""
FAILS = "raise RuntimeError('tile overflow')"


@pytest.fixture
def arguments(workspace, tmp_path):
    def arguments(code, release="1.1"):
        workspace.write("net.toy", MODEL.format(diary=str(tmp_path / "diary"), code=code))
        np.savez(workspace.root / "inputs.npz", x=np.ones(2))
        np.savez(workspace.root / "expected.npz", y=np.ones(2))
        files = ["net.toy", "--inputs", "inputs.npz", "--expected", "expected.npz"]
        return ["triage", *files, "--sdk", "toy", "--release", release, "-o", "out", "-j", "1"]

    return arguments


def row(workspace):
    return yaml.safe_load((workspace.root / "out/scenarios/toy-net/scenario.yaml").read_text())["matrix"][0]


@pytest.mark.slow
def test_the_scenario_claims_what_ran_and_guards_releases_that_come_later(workspace, arguments, tmp_path):
    releases = ", ".join(f"{number}.0" for number in range(1, 13))
    workspace.write("containers/toy/sdk.yaml", TOY_SDK.replace("1.0, 1.1, 2.0", releases))
    assert workspace.cli(*arguments(f"if 2 <= float(release) <= 7: {FAILS}", "2.0")).status == 0
    ran = set((tmp_path / "diary").read_text().split())
    assert set(row(workspace)["fails"]) == {each for each in ran if 2 <= float(each) <= 7}
    assert len(ran) < 12 and row(workspace)["passes"] == ["1.0", ">=8.0"]

    workspace.write("containers/toy/sdk.yaml", TOY_SDK.replace("1.0, 1.1, 2.0", "8.0, 13.0, 14.0"))
    (model,) = workspace.root.glob("out/scenarios/toy-net/*.toy")
    model.write_text(model.read_text().replace("<= 7", "<= 7 or release == '14.0'"))
    done = workspace.run("out/scenarios/toy-net")
    assert done.status == 1
    assert {each["release"]: each["surprise"] for each in done.cells} == {
        "8.0": None,
        "13.0": None,
        "14.0": "regression",
    }


@pytest.mark.slow
def test_a_step_that_fails_loses_nothing_of_those_before(workspace, arguments):
    # Once the range is in the report the failure is gone, so it cannot be reduced.
    report = workspace.root / "out/README.md"
    code = f"import os\np = {str(report)!a}\n"
    code += "is_gone = os.path.exists(p) and b'Broke' in open(p, 'rb').read()\n"
    code += f"if release == '1.1' and not is_gone: {FAILS}"
    result = workspace.cli(*arguments(code), "--json")
    assert (result.status, result.cell["bundle"], result.cell["first_fixed"]) == (1, None, "2.0")
    readme = report.read_text()
    assert "tile overflow" in readme and "Broke in 1.1" in readme and "There is no minimal repro" in readme
    report.unlink()
    again = workspace.run(result.cell["scenario_folder"], "--release", "1.1").cell
    assert (again["verdict"], again["claim"]) == ("reproduced", "fails")


@pytest.mark.slow
def test_a_killed_triage_has_written_what_it_knew(workspace, arguments, tmp_path):
    process = workspace.start(*arguments(f"turn > 1 and time.sleep(999)\n{FAILS}"))
    wait_for(lambda: (tmp_path / "diary").exists() and len((tmp_path / "diary").read_text().split()) > 1)
    process.send_signal(signal.SIGKILL)
    finish(process)
    assert "tile overflow" in (workspace.root / "out/README.md").read_text()
    assert row(workspace) == {"sdk": "toy", "releases": ">=1.1", "fails": ["1.1"]}


@pytest.mark.slow
def test_a_budget_ends_every_step(workspace, arguments):
    code = f"turn > 1 and time.sleep(999)\n{FAILS}"
    result = workspace.cli(*arguments(code), "--timeout", "9999", "--time-budget", "0", "--json")
    assert (result.status, result.cell["finished"], result.cell["first_bad"]) == (3, False, "1.1")
    assert result.cell["stopped"] == "the time budget ran out while reducing"
    assert row(workspace)["fails"] == ["1.1"]


@pytest.mark.slow
def test_a_reduction_that_cannot_be_verified_leaves_its_smallest_case(workspace, monkeypatch, capsys):
    def give_up(*_, **__):
        raise OutOfBudget("reducing")

    workspace.script("import os; os.abort()", row="sdk: toy, releases: 1.0, params: {size: 8}")
    monkeypatch.chdir(workspace.root)
    monkeypatch.setattr("reprogrid.reduce.loop.confirm", give_up)
    with pytest.raises(OutOfBudget):
        reduce("case", "1.0", workspace.root / "out", jobs=1)
    assert {path.name for path in (workspace.root / "out").iterdir()} == {"unverified", ".unfinished.json"}
    require_vacant(workspace.root / "out")  # so the same command may be run again
    assert "size=1" in (workspace.root / "out/unverified/README.md").read_text()
    assert "was not verified" in capsys.readouterr().err


@pytest.mark.unit
def test_a_search_stops_with_the_budget_and_other_work_after_the_grace(monkeypatch):
    spent = Budget(0)
    with pytest.raises(OutOfBudget, match="while bisecting"), spent.limit("bisecting", share=1):
        pause()
    with spent.limit("verifying"):
        assert budget.time_to_search() <= 0
    monkeypatch.setattr(budget, "GRACE", 0)
    with pytest.raises(OutOfBudget), spent.limit("verifying"):
        pause()
    with Budget(None).limit("bisecting", share=0.5):
        pause()


@pytest.mark.unit
@pytest.mark.parametrize(("key", "given", "doubted"), [(0, True, False), (0, False, True), (1, True, True)])
def test_only_the_original_can_rest_on_the_users_expected_outputs(monkeypatch, key, given, doubted):
    workload = Workload(key="", folder=Path(), expected=({},) if given else None)
    cell = SimpleNamespace(row=Row(sdk="toy", failure=(Failure(kind="wrong-result"),)))
    monkeypatch.setattr(confirm, "written", lambda *_: workload)
    monkeypatch.setattr(confirm, "reference_for", lambda *_: Reference(None, why_none="they disagree"))
    case = SimpleNamespace(cell=cell, workload=workload, model=object(), is_code=False)
    assert confirm._is_doubted(case, None, is_original=key == 0) == doubted
