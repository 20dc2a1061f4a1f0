"""The real command over real runs of the stand-in SDK."""

import json
import re
import shutil

import pytest

ROW = "sdk: toy, releases: [1.0, 1.1, 2.0], passes: '*'"
# What no two runs have in common.
VOLATILE = {
    "run",
    "time",
    "seconds",
    "peak_mib",
    "growth_mib",
    "log",
    "excerpt",
    "python_stack",
    "native_stack",
}


def steady(value):
    if isinstance(value, dict):
        return {key: steady(item) for key, item in value.items() if key not in VOLATILE}
    return [steady(item) for item in value] if isinstance(value, list) else value


@pytest.mark.slow
def test_two_shards_copied_together_give_the_report_of_one_run(workspace):
    script = "import toy\nassert toy.__version__ != '1.1', 'it broke'"
    workspace.script(script, "{kind: exception, log: it broke}", row=ROW)
    workspace.script("pass", name="other", row="sdk: toy, releases: [1.0, 2.0]")
    workspace.run("--results", "whole")
    parts = [workspace.run("--shard", f"{n}/2", "--results", f"shard-{n}").cells for n in (1, 2)]
    assert all(parts)
    for name in ("shard-2", "shard-1"):
        shutil.copytree(workspace.root / name, workspace.root / "joined", dirs_exist_ok=True)
    shutil.copytree(workspace.root / "shard-1", workspace.root / "joined/downloaded twice")

    def reports(results):
        def show(*arguments):
            return workspace.cli("report", "--results", results, *arguments).out

        return (
            show(),
            re.sub(r"Recorded .*", "", show("--format", "markdown")),
            re.sub(r' time="[\d.]+"', "", show("--format", "junit")),
            steady(json.loads(show("--format", "json"))),
        )

    whole = reports("whole")
    assert reports("joined") == whole
    assert "broke in 1.1, fixed in 2.0" in whole[0]
    assert whole[3]["totals"]["cells"] == 5


@pytest.mark.slow
def test_records_go_stale_when_what_decides_them_changes(workspace):
    def stale():
        result = workspace.cli("report", "--format", "json")
        (cell,) = json.loads(result.out)["cells"]
        assert ("1 stale cell" in result.err) == cell["stale"]
        return cell["stale"]

    workspace.script("pass")
    workspace.run()
    workspace.script("pass", top="title: Only the title is new")
    assert stale() is False
    workspace.script("print('new')")
    assert stale() is True
    workspace.script("pass")
    workspace.write("containers/toy/probe.py", "# another probe\n")
    assert stale() is True


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        (["new folder/r.HTML"], "<!doctype html>"),
        (["r.md"], "## reprogrid"),
        (["r.xml"], "<?xml"),
        (["r.json"], '{"format":1'),
        (["r.xml", "--format", "markdown"], "## reprogrid"),
    ],
)
def test_the_format_follows_the_ending_unless_given(ledger, workspace, arguments, start):
    ledger.add("reproduced", claim="passes")
    result = workspace.cli("report", "-o", *arguments)
    assert (result.status, result.out) == (0, "")
    assert f"Wrote the report to {arguments[0]}" in result.err
    assert (workspace.root / arguments[0]).read_text().startswith(start)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--results", "absent"], "no records under absent"),
        (["--results", "results/run-0/cells.jsonl"], "is a file"),
        (["--results", "damaged"], "every line under damaged is damaged"),
        (["-o", "r.pdf"], "cannot tell the format"),
        (["-o", "results"], "is a folder"),
        (["-o", "damaged/cells.jsonl/r.md"], "cannot write"),
        (["-o", "results/run-0/cells.jsonl", "--format", "json"], "the ledger's own files"),
    ],
)
def test_bad_arguments_are_explained(ledger, workspace, arguments, message):
    ledger.add("pass")
    workspace.write("damaged/cells.jsonl", "{\n")
    result = workspace.cli("report", *arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
