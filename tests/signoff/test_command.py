"""`reprogrid signoff`, with the stand-in SDK."""

import json
import shlex
import shutil
import sys

import pytest

from helpers import TOY_SDK

BREAKS = "import os\nif os.environ['REPROGRID_RELEASE'] == '2.0': os.abort()"
NO_GPU = "device: {kind: cuda, name: absent}"
PAIR = ("toy", "--candidate", "2.0", "--baseline", "1.0")


def sign(workspace, *arguments):
    result = workspace.cli("signoff", *PAIR, "--json", *arguments)
    return result.status, result.cell


def outcomes(signoff):
    return {each["scenario"]: each["outcome"] for each in signoff["findings"]}


@pytest.mark.slow
def test_a_row_counts_whatever_releases_it_lists_or_claims_and_its_rerun_works(workspace):
    workspace.script(BREAKS, row="sdk: toy, releases: 1.1, fails: 2.0")
    status, signoff = sign(workspace)
    assert (status, signoff["decision"], outcomes(signoff)) == (1, "no-go", {"case": "regression"})
    again = workspace.cli(*shlex.split(signoff["findings"][0]["rerun"])[1:], "--json")
    assert again.verdicts() == {"2.0": "reproduced"}


@pytest.mark.slow
def test_a_failure_stays_until_the_scenario_changes_and_is_then_still_told(workspace, tmp_path):
    (flag := tmp_path / "flag").touch()
    workspace.script(BREAKS.replace(": os.abort", f" and os.path.exists('{flag}'): os.abort"))
    assert workspace.run("--release", "2.0").cell["verdict"] == "reproduced"
    flag.unlink()
    status, signoff = sign(workspace)
    assert (status, signoff["findings"][0]["candidate"]["failed"]) == (1, 1)
    assert signoff["findings"][0]["candidate"]["attempts"] == 2

    workspace.script("pass")
    status, signoff = sign(workspace)
    assert status == 0
    assert any("case failed on 2.0" in note and "stale" in note for note in signoff["notes"])


@pytest.mark.slow
def test_one_old_failure_of_the_baseline_does_not_excuse_a_regression(workspace, tmp_path):
    (flag := tmp_path / "flag").touch()
    workspace.script(BREAKS.replace(": os.abort", f" or os.path.exists('{flag}'): os.abort"))
    assert workspace.run().cell["verdict"] == "reproduced"
    flag.unlink()
    status, signoff = sign(workspace)
    assert (status, outcomes(signoff)) == (1, {"case": "regression"})


def test_an_absent_gpu_is_incomplete_and_its_claim_stands_apart(workspace):
    workspace.script("", name="fine")
    workspace.script("", name="gpu", row=f"sdk: toy, {NO_GPU}, fails: 1.0, passes: 2.0")
    result = workspace.cli("signoff", *PAIR)
    assert result.status == 3
    assert result.out.startswith("INCOMPLETE: toy 2.0 against 1.0")
    assert "no cuda device" in result.out and "Fixes" not in result.out
    assert (
        "reported fixed: crashes on 1.0, fixed in 2.0" in result.out.partition("\nReported, not measured")[2]
    )


@pytest.mark.slow
def test_another_machines_ledger_completes_a_pair_until_it_is_stale(workspace):
    workspace.script("", row="sdk: toy, device: fpga")
    lab = workspace.write("lab.yaml", "devices: [{kind: fpga, name: a}]")
    assert sign(workspace)[0] == 0
    lab.unlink()
    assert sign(workspace)[0] == 0
    workspace.script("pass", row="sdk: toy, device: fpga")
    assert sign(workspace)[0] == 3


def test_device_narrows_what_is_run_and_not_the_decision(workspace):
    workspace.script("", name="fine")
    workspace.script("", name="gpu", row=f"sdk: toy, {NO_GPU}")
    status, signoff = sign(workspace, "--device", "cpu")
    assert (status, outcomes(signoff)) == (3, {"fine": "passing", "gpu": "not-measured"})
    assert signoff["findings"][1]["candidate"]["verdict"] is None


@pytest.mark.slow
def test_waivers_are_printed_and_cannot_cover_everything(workspace):
    workspace.script(BREAKS)
    workspace.script("", name="fine")
    result = workspace.cli("signoff", *PAIR, "--waive", "case")
    assert result.status == 0
    assert "Waived: case." in result.out and "SIGABRT" in result.out.partition("\nWaived\n")[2]
    assert sign(workspace, "--waive", "case", "--waive", "fine")[0] == 3


def test_a_python_that_cannot_import_the_sdk_is_a_no_go(workspace):
    workspace.script("")
    result = workspace.cli("signoff", "toy", "--candidate", sys.executable, "--baseline", "1.0")
    assert result.status == 1
    assert "cannot import toy" in " ".join(result.out.partition("Candidate does not work")[2].split())


@pytest.mark.slow
def test_a_script_that_is_broken_or_fails_on_both_builds_for_another_reason_is_incomplete(workspace):
    workspace.script("a typing_error")
    assert sign(workspace)[0] == 3
    workspace.script("a_typing_error")
    assert sign(workspace)[0] == 3
    workspace.script("raise ValueError('not the reported crash')")
    status, signoff = sign(workspace)
    assert status == 3 and "no scenario describes" in signoff["findings"][0]["detail"]


def test_no_pair_is_incomplete(workspace):
    workspace.script("", row="sdk: opencv")
    assert sign(workspace)[0] == 3


@pytest.mark.slow
def test_a_bad_file_or_a_damaged_ledger_is_never_a_go(workspace):
    workspace.script("")
    workspace.script("", name="bad", failure="{kind: crush}")
    status, signoff = sign(workspace, "--waive", "bad")
    assert (status, signoff["decision"]) == (2, "incomplete")
    assert "crush" in signoff["problems"][0]

    shutil.rmtree(workspace.root / "scenarios/bad")
    workspace.write("results/cut/cells.jsonl", '{"format":1,"scenario":"case","sdk":"toy","release":"2.0"')
    status, signoff = sign(workspace)
    assert status == 3 and "cells.jsonl:1 is damaged" in signoff["reasons"][0]


def test_a_check_that_a_bad_input_file_held_up_names_that_file(workspace):
    workspace.write("model.toy", "def infer(feeds): return {'y': feeds['x']}")
    workspace.write("inputs.npz", "no archive")
    status, signoff = sign(workspace, "model.toy")
    assert (status, outcomes(signoff)) == (2, {"model.toy": "not-measured"})
    assert "inputs.npz" in signoff["findings"][0]["detail"] and "inputs.npz" in signoff["not_compared"][0]


@pytest.mark.slow
def test_a_bundle_is_shown_as_the_repro(workspace):
    workspace.script(BREAKS)
    cell = workspace.run("--release", "2.0").cell
    workspace.write("results/later/cells.jsonl", json.dumps(cell | {"run": "later", "bundle": "../../small"}))
    assert sign(workspace)[1]["findings"][0]["repro"] == "small"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("toy --candidate 1 --baseline 2.0", "ambiguous. Choose from: 1.0, 1.1"),
        ("toy --candidate >=2 --baseline 1.0", "not one release"),
        ("toy --candidate 2 --baseline 2.0", "are both 2.0"),
        ("toy --candidate 3.0 --baseline 1.0", "no release '3.0'"),
        ("toy --candidate gone.whl --baseline 1.0", "no such file"),
        ("toi --candidate 2.0 --baseline 1.0", "Did you mean 'toy'"),
        ("toy --candidate 2.0 --baseline 1.0 --waive caes", "Did you mean 'case'"),
        ("toy --candidate 2.0 --baseline 1.0 --device cuda", "no row of toy needs"),
    ],
)
def test_bad_usage_runs_nothing_and_leaves_no_earlier_go_behind(workspace, arguments, complaint, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    workspace.script("")
    earlier = workspace.write("signoff.md", "# GO")
    result = workspace.cli("signoff", *arguments.split(), "-o", earlier)
    assert (result.status, result.out) == (2, "")
    assert complaint in result.err
    assert not earlier.read_text() and not (workspace.root / "results").exists()


def test_an_output_of_unknown_format_is_left_alone(workspace):
    kept = workspace.write("notes.pdf", "mine")
    result = workspace.cli("signoff", *PAIR, "-o", kept)
    assert (result.status, kept.read_text()) == (2, "mine")
    assert ".html" in result.err


def test_a_version_that_names_one_release_exactly_is_not_ambiguous(workspace):
    workspace.write("containers/toy/sdk.yaml", TOY_SDK.replace("1.1,", "2.0.1,"))
    workspace.script("")
    assert sign(workspace)[1]["candidate"]["release"] == "2.0"


@pytest.mark.slow
def test_a_pass_does_not_outlive_a_file_that_the_script_names_by_absolute_path(workspace, tmp_path):
    (size := tmp_path / "size").write_text("1")
    workspace.write(
        "containers/toy/sdk.yaml",
        TOY_SDK.replace("releases: [1.0, 1.1, 2.0]", "env: {TOY_VERSION: 1.0}")
        + f"  - {{interpreter: {sys.executable}, env: {{TOY_VERSION: 2.0}}}}",
    )
    workspace.script(BREAKS.replace(": os.abort", f" and open('{size}').read() == '2': os.abort"))
    assert (sign(workspace)[0], sign(workspace)[0]) == (0, 0)
    assert workspace.runs_with_cells() == 1
    size.write_text("2")
    assert sign(workspace)[0] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("baseline", "candidate", "status"), [("1.0", "2.0", 0), ("1.0", "1.1", 1), ("1.1", "2.0", 0)]
)
def test_a_test_that_always_fails_leaves_a_command_to_its_other_tests(workspace, baseline, candidate, status):
    tests = """
        import toy, unittest

        class Tests(unittest.TestCase):
            def test_sound(self): pass
            def test_always(self): self.fail("known")
            def test_release(self): self.assertNotEqual(toy.__version__, "1.1")
    """
    workspace.write("scenarios/suite/test_all.py", tests)
    workspace.write("scenarios/suite/scenario.yaml", "command: python -m unittest\nmatrix: [{sdk: toy}]")
    result = workspace.cli("signoff", "toy", "--baseline", baseline, "--candidate", candidate)
    assert (result.status, "test_release" in result.out or not status) == (status, True), result.out
