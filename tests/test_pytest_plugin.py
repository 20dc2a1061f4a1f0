"""The plugin, as a user meets it: a real pytest in a throw-away project."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from helpers import ORT_BAD, ORT_GOOD, finish
from reprogrid.ledger.read import read_ledger

CRASH = "import os; os.abort()"
HOSTILE = r"print('\x1b[31m\x00\n::error::x\n##[error]y'); raise ValueError('##[error]z')"


def pytest_in(workspace, *arguments):
    """The result, and each test's outcome and message as --junitxml has them."""
    junit = workspace.root / "junit.xml"
    result = finish(
        subprocess.Popen(
            [sys.executable, "-m", "pytest", f"--junitxml={junit}", "-ra", *arguments],
            cwd=workspace.root,
            env={name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
    )
    assert "INTERNALERROR" not in result.out, result.out
    outcomes = {}
    for case in ElementTree.parse(junit).iter("testcase"):
        ends = [each for each in case if each.tag in ("failure", "error", "skipped")]
        kind = ends[0].get("type", ends[0].tag).removeprefix("pytest.") if ends else "pass"
        outcomes[case.get("name")] = (kind, ends[0].get("message") if ends else "")
    return result, outcomes


def kinds(outcomes):
    return {name.partition("[")[0]: kind for name, (kind, _) in outcomes.items()}


def verdicts(results):
    records = read_ledger(results).records
    return sorted((each.identity, each.verdict, each.signature, each.surprise, each.hash) for each in records)


@pytest.mark.slow
def test_two_workers_give_the_verdicts_of_run_and_fail_where_it_does(workspace):
    one = "sdk: toy, releases: 1.0"
    workspace.script("", name="passes", row=f"{one}, passes: 1.0")
    workspace.script(CRASH, name="claimed", row=f"{one}, fails: 1.0")
    workspace.script(CRASH, name="unclaimed")
    workspace.script(CRASH, name="regressed", row=f"{one}, passes: 1.0")
    workspace.script("", name="fixed", row=f"{one}, fails: 1.0")
    workspace.script(HOSTILE, name="different", row=f"{one}, fails: 1.0")
    workspace.script("raise ValueError", name="different-unclaimed")
    workspace.script("import absent", name="error", row=f"{one}, fails: 1.0")
    workspace.script(CRASH, name="blocked", row=f"{one}, fails: 1.0, device: {{kind: cuda, name: absent}}")

    result, outcomes = pytest_in(workspace, "scenarios/", "-n", "2")

    assert result.status == 1
    assert kinds(outcomes) == {
        "passes": "pass",
        "claimed": "xfail",
        "unclaimed": "xfail",
        "regressed": "failure",
        "fixed": "failure",
        "different": "failure",
        "different-unclaimed": "xfail",
        "error": "failure",
        "blocked": "skip",
    }
    assert "no cuda device with name absent" in outcomes["blocked[row1-report-toy-1.0-cuda]"][1]
    assert "XPASS(strict)" in outcomes["fixed[row1-report-toy-1.0-cpu]"][1]
    assert "[error]y" in result.out
    assert "##[" not in result.out and "\x1b" not in result.out and "\n::" not in result.out
    workspace.run("--results", "by-run")
    assert len(verdicts(workspace.root / "results")) == 9
    assert verdicts(workspace.root / "results") == verdicts(workspace.root / "by-run")


def test_real_releases_give_the_verdicts_of_run(workspace):
    workspace.gallery("ort-pad-avgpool")
    workspace.script("", name="another-sdk")
    chosen = [f"--reprogrid-release={each}" for each in (ORT_GOOD, ORT_BAD, ORT_BAD)]

    result, outcomes = pytest_in(workspace, "scenarios/", "-n", "2", "--reprogrid-results=by-pytest", *chosen)

    assert result.status == 0
    assert {name: kind for name, (kind, _) in outcomes.items()} == {
        f"ort-pad-avgpool[row1-report-onnxruntime-{ORT_GOOD}-cpu]": "pass",
        f"ort-pad-avgpool[row1-report-onnxruntime-{ORT_BAD}-cpu]": "xfail",
    }
    workspace.run("--release", ORT_GOOD, "--release", ORT_BAD)
    assert verdicts(workspace.root / "by-pytest") == verdicts(workspace.root / "results")


def test_k_chooses_cells_and_neither_runxfail_nor_strict_leaves_them_green(workspace):
    workspace.script(CRASH, name="claimed", row="sdk: toy, fails: '*'")
    workspace.script("", name="blocked", row="sdk: toy, device: {kind: cuda, name: absent}")

    _, outcomes = pytest_in(workspace, "-k", "toy-1.1", "--runxfail", "--reprogrid-strict")

    assert kinds(outcomes) == {"claimed": "failure", "blocked": "failure"}
    assert [each.release for each in read_ledger(workspace.root / "results").records] == ["1.1", "1.1"]


@pytest.mark.slow
def test_workers_collect_the_same_though_each_would_be_told_of_another_release(workspace):
    workspace.write("changing/changing.py", "import os; __version__ = '1.%d' % os.getpid()")
    python = workspace.write(
        "python",
        f"""
        #!/bin/sh
        exec "{sys.executable}" -c "
        import runpy, sys
        sys.path.insert(0, '{workspace.root}/changing')
        sys.argv = sys.argv[2:]
        runpy.run_path(sys.argv[0], run_name='__main__')" "$@"
        """,
    )
    python.chmod(0o755)
    workspace.write("containers/changing/sdk.yaml", f"module: changing\nsources: [{{interpreter: {python}}}]")
    workspace.script("", row="sdk: changing, device: {kind: cuda, name: absent}")

    result, outcomes = pytest_in(workspace, "-n", "2")

    assert result.status == 0, result.out
    [name] = outcomes
    assert name.startswith("case[row1-report-changing-1.")


def test_each_model_is_run_but_is_no_part_of_the_id(workspace):
    devices = "[{kind: fpga, name: a, model: A}, {kind: fpga, name: b, model: B}]"
    workspace.write("lab.yaml", f"devices: {devices}")
    workspace.script("", row="sdk: toy, releases: 1.0, device: {kind: fpga, each: model}")

    _, outcomes = pytest_in(workspace)

    assert outcomes == {"case[row1-report-toy-1.0-fpga]": ("pass", "")}
    assert {each.device_model for each in read_ledger(workspace.root / "results").records} == {"A", "B"}


def test_a_bad_file_is_an_error_with_its_cause(workspace):
    workspace.script("", failure="{kind: crush}")
    result, _ = pytest_in(workspace)
    assert result.status == 2
    assert "crush" in result.out and "Traceback" not in result.out


@pytest.mark.slow
def test_a_release_that_no_scenario_has_is_an_error_under_xdist_too(workspace):
    workspace.script("")
    result, _ = pytest_in(workspace, "-n", "1", "--reprogrid-release=1.0", "--reprogrid-release=9.9")
    assert result.status == 1
    assert "toy has no release '9.9'" in result.out


def test_a_project_without_scenarios_loads_nothing_more(workspace):
    workspace.write("data/another-tool/scenario.yaml", "steps: []")
    workspace.write(
        "test_plain.py",
        """
        import sys

        def test_plain():
            ours = {name for name in sys.modules if name.startswith(("reprogrid", "msgspec", "yaml"))}
            assert ours == {"reprogrid", "reprogrid.pytest_plugin"}
        """,
    )
    result, outcomes = pytest_in(workspace)
    assert (result.status, kinds(outcomes)) == (0, {"test_plain": "pass"}), result.out
    assert not (workspace.root / "results").exists()
