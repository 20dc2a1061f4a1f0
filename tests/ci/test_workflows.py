"""The workflows are linted, and their shell steps are run here, in the order of their jobs."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from helpers import ROOT
from reprogrid.environments import conda
from reprogrid.support import cache

FILES = sorted((ROOT / ".github/workflows").glob("*.y*ml"))
EXAMPLES = sorted((ROOT / "docs/examples").glob("*.yml"))
WORKFLOWS = {file.stem: yaml.load(file.read_text(), yaml.BaseLoader) for file in FILES}
BREAKS = "import os\nif os.environ['REPROGRID_RELEASE'] == '2.0': os.abort()"


def test_actionlint_passes():
    folder = cache.area("downloads") / "actionlint"
    cache.entry(
        folder, dict[str, str], lambda _: conda.install(["actionlint", "shellcheck"], folder / "prefix")
    )
    tools = folder / "prefix/bin"
    command = [tools / "actionlint", f"-shellcheck={tools / 'shellcheck'}", "-verbose", *FILES, *EXAMPLES]
    linted = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout
    assert f"Found 0 errors in {len(FILES) + len(EXAMPLES)} files" in linted.stderr


@pytest.mark.parametrize("name", WORKFLOWS)
def test_no_forks_code_reaches_a_self_hosted_runner(name):
    workflow = WORKFLOWS[name]
    assert workflow["permissions"] == {"contents": "read"}
    for job in workflow["jobs"].values():
        if not re.fullmatch(r"ubuntu-[\w.]+", str(job["runs-on"])):
            assert set(workflow["on"]) <= {"schedule", "workflow_dispatch"}
        for step in job["steps"]:
            # With no ref or repository, a checkout is of the commit that the workflow came from.
            if step.get("uses", "").startswith("actions/checkout"):
                assert step["with"] == {"persist-credentials": "false"}


@pytest.mark.unit
def test_no_action_runs_on_a_retired_node():
    first_on_node_24 = {"actions/checkout": 5, "actions/upload-artifact": 6, "actions/download-artifact": 7}
    steps = [step for each in WORKFLOWS.values() for job in each["jobs"].values() for step in job["steps"]]
    used = {tuple(step["uses"].split("@v")) for step in steps if "@" in step.get("uses", "")}
    assert {name for name, _ in used} == set(first_on_node_24)
    assert all(int(major) >= first_on_node_24[name] for name, major in used), used


def test_no_expression_is_interpolated_into_a_shell_line():
    actions = [yaml.safe_load(file.read_text())["runs"] for file in ROOT.glob(".github/actions/*/action.yml")]
    jobs = [job for workflow in WORKFLOWS.values() for job in workflow["jobs"].values()]
    scripts = [step["run"] for job in [*jobs, *actions] for step in job["steps"] if "run" in step]
    assert any(script.endswith(".ci/run") for script in scripts)
    assert [script for script in scripts if "${{" in script] == []


class Rehearsal:
    """Stands in for GitHub: each job gets a folder, each label a tool cache, and artifacts are copied."""

    def __init__(self, workspace, name, **inputs):
        self.root, self.workflow = workspace.root, WORKFLOWS[name]
        self.artifacts = Path(tempfile.mkdtemp(dir=self.root.parent))
        self.values = {f"inputs.{key}": value for key, value in inputs.items()} | {"github.run_attempt": "1"}

    def play(self, fan_out, last):
        """Whether the last job passed, and its summary."""
        passed, temp = self.job("plan")
        assert passed
        for entry in json.loads((temp / "output").read_text().removeprefix("matrix="))["include"]:
            self.job(fan_out, entry)
        passed, temp = self.job(last)
        return passed, (temp / "summary").read_text()

    def job(self, name, matrix=None):
        temp = Path(tempfile.mkdtemp(dir=self.root.parent))
        device = matrix["device"] if matrix else "cpu"
        tools = self.root.parent / f"tools-{device}"
        self.values |= {"runner.temp": str(temp), "runner.tool_cache": str(tools)}
        self.values |= {f"matrix.{key}": value for key, value in (matrix or {}).items()}
        lab = temp / "lab.yaml"
        lab.write_text("devices: [{kind: fpga, name: a}]" if device == "fpga" else "devices: []")
        env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "REPROGRID_LAB": str(lab),
            "RUNNER_TEMP": str(temp),
            "RUNNER_TOOL_CACHE": str(tools),
            "GITHUB_OUTPUT": str(temp / "output"),
            "GITHUB_STEP_SUMMARY": str(temp / "summary"),
        }
        passed = True
        for step in self.workflow["jobs"][name]["steps"]:
            given = self.expand(step.get("with", {}))
            if not passed and "if" not in step:
                continue
            if "upload-artifact" in step.get("uses", ""):
                shutil.copytree(given["path"], self.artifacts / given["name"])
            elif "download-artifact" in step.get("uses", ""):
                for artifact in self.artifacts.glob(given["pattern"]):
                    shutil.copytree(artifact, Path(given["path"], artifact.name))
            elif "run" in step:
                own = env | self.expand(self.workflow["env"] | step.get("env", {}))
                done = subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], cwd=self.root, env=own)
                passed = done.returncode == 0
        return passed, temp

    def expand(self, mapping):
        def value(found):
            choices = [each.strip() for each in found[1].split("||")]
            return next(filter(None, (c[1:-1] if c[0] == "'" else self.values.get(c) for c in choices)), "")

        return {key: re.sub(r"\$\{\{(.*?)\}\}", value, text) for key, text in mapping.items()}


@pytest.mark.slow
def test_the_matrix_joins_its_jobs_and_a_surprise_fails_it(workspace):
    workspace.script("", name="plain")
    workspace.script(BREAKS, name="board", row="sdk: toy, releases: 2.0, device: fpga, fails: 2.0")
    passed, summary = Rehearsal(workspace, "matrix").play("run", "report")
    assert passed and "plain" in summary and "board" in summary

    workspace.script(BREAKS, name="board", row="sdk: toy, releases: 2.0, device: fpga, passes: 2.0")
    passed, _ = Rehearsal(workspace, "matrix", sdk="toy", shards="2").play("run", "report")
    assert not passed


@pytest.mark.slow
def test_the_sign_off_hears_of_another_runners_failure_and_remembers_it(workspace, tmp_path):
    (flag := tmp_path / "flag").touch()
    workspace.script("", name="plain")
    once = BREAKS.replace(": os.abort", f" and os.path.exists('{flag}'): os.abort")
    workspace.script(once, name="board", row="sdk: toy, device: fpga")
    pair = {"sdk": "toy", "candidate": "2.0", "baseline": "1.0"}

    passed, summary = Rehearsal(workspace, "signoff", **pair).play("measure", "decide")
    assert not passed and summary.startswith("# NO-GO")

    flag.unlink()
    shutil.rmtree(tmp_path / "tools-fpga")  # as if another runner had that label
    passed, summary = Rehearsal(workspace, "signoff", **pair, waive="board").play("measure", "decide")
    assert passed and summary.startswith("# GO") and "failed in 1 of 2 attempts" in summary
