"""A bundle, and the scenario that `triage` writes, hold only what the repro reads, and no secret."""

import gzip

import numpy as np
import pytest

from bundles import bundled, only_cell, repro
from reprogrid.bundle import write
from reprogrid.workloads.case import Case

PRIVATE = "Made Up Person"
TOKEN = "madeUpPearTreeToken1234"


def holding(folder, text):
    files = [each for each in folder.rglob("*") if each.is_file()]
    return [str(each.relative_to(folder)) for each in files if text.encode() in each.read_bytes()]


def contents(folder):
    return {str(each.relative_to(folder)): each.read_bytes() for each in folder.rglob("*") if each.is_file()}


def test_a_file_that_only_the_good_release_gets_to_is_kept_and_no_other(workspace):
    code = """
        import os, toy
        open("result.json", "w").write("{}")
        assert os.system("cat by_child.txt") == 0
        if toy.__version__ == "1.1":
            os.abort()
        open("later.txt").read()
    """
    workspace.script(code, row="sdk: toy, releases: 1.0")
    good = only_cell(workspace)[0].release
    workspace.script(code, row="sdk: toy, releases: 1.1")
    for name in ("by_child.txt", "later.txt"):
        workspace.write(f"scenarios/case/{name}", "needed")
    for name in ("result.json", "people/patients.json", "unused.py"):
        workspace.write(f"scenarios/case/{name}", PRIVATE)
    cell, host = only_cell(workspace)
    (bundle := workspace.root / "out").mkdir()
    write.write(bundle, write.Contents(Case(cell, host.workload(cell)), good, "", None, 1), host)
    assert sorted(each.name for each in (bundle / "files").iterdir()) == [
        "by_child.txt",
        "later.txt",
        "run.py",
    ]
    assert holding(bundle, PRIVATE) == []


@pytest.mark.parametrize(
    ("test", "blank"),
    [("os.listdir('data') == ['a.txt']", b""), ("os.path.getsize('data/a.txt') > 5", bytes(len(PRIVATE)))],
)
@pytest.mark.slow
def test_a_file_that_must_only_exist_is_blank(workspace, tmp_path, test, blank):
    workspace.script(f"import os\nif {test}:\n    os.abort()")
    original = workspace.write("scenarios/case/data/a.txt", PRIVATE)
    bundle = bundled(*only_cell(workspace), tmp_path / "bundle")
    assert (bundle / "files/data/a.txt").read_bytes() == blank and repro(bundle).returncode == 1
    assert original.read_text() == PRIVATE


def test_of_a_folder_that_a_variable_names_only_what_is_read_goes(workspace, tmp_path):
    tables = workspace.write("scenarios/case/tables/used.txt", "7").parent
    (tables / "other.txt").write_text(PRIVATE)
    code = "import os\nif open(os.environ['TABLES'] + '/used.txt').read() == '7':\n    os.abort()"
    workspace.script(code, top=f"env: {{TABLES: {tables}}}")
    bundle = bundled(*only_cell(workspace), tmp_path / "bundle")
    assert holding(bundle, PRIVATE) == [] and repro(bundle).returncode == 1


@pytest.mark.parametrize("is_read", [False, True])
@pytest.mark.slow
def test_a_file_beside_a_model_goes_only_if_the_sdk_reads_it(workspace, tmp_path, is_read):
    code = (
        "import os\n" + "open(os.environ['REPROGRID_MODEL'][:-3] + 'bin').read()\n" * is_read + "os.abort()"
    )
    folder = workspace.write("scenarios/case/net.toy", code).parent
    (folder / "net.bin").write_text(PRIVATE)
    np.savez(folder / "inputs.npz", x=np.ones(2))
    text = "model: net.toy\ninputs: inputs.npz\nfailure: {kind: crash}\nmatrix: [{sdk: toy, releases: 1.0}]"
    workspace.write("scenarios/case/scenario.yaml", text)
    assert holding(bundled(*only_cell(workspace), tmp_path / "bundle"), PRIVATE) == ["model.bin"] * is_read


def test_a_scripts_token_reaches_no_record(workspace):
    workspace.script(
        f"def load(token):\n    raise OSError('no ' + token)\nload(token='{TOKEN}')",
        "{kind: exception, log: OSError}",
    )
    ran = workspace.run()
    assert ran.cell["verdict"] == "reproduced"
    assert TOKEN not in ran.out + ran.err and holding(workspace.root / "results", TOKEN) == []


@pytest.mark.slow
@pytest.mark.parametrize("is_reduced", [True, False])
def test_nothing_private_is_in_what_triage_writes(workspace, is_reduced):
    """A script that fails only with the token itself gets no bundle, but still a report and a scenario."""
    key = "ghp_" + "madeUp7PearTree4Qz" + "x9WvB2nKc5LsJ8dRfY"
    loader = f"""
        import toy
        def load(name, token):
            if toy.__version__ == "1.1" and len(token) > {0 if is_reduced else 9}:
                raise RuntimeError("bad layer for " + token + " and " + name)
    """
    code = f"""
        import gzip, pathlib
        pathlib.Path("run").with_suffix(".json").write_text("{{}}")
        __import__("loader").load(gzip.open("settings.gz", "rt").read(), token="{TOKEN}")
        open("later.txt").read()
    """
    workspace.write("jobs/loader.py", loader)
    jobs = workspace.write("jobs/serve.py", code).parent
    (jobs / "settings.gz").write_bytes(gzip.compress(key.encode()))
    (jobs / "patients.json").write_text(PRIVATE)
    (jobs / "later.txt").write_text("needed")
    before = contents(jobs)
    result = workspace.cli("triage", "jobs/serve.py", "--sdk", "toy", "--release", "1.1", "-o", "bug")
    bug = workspace.root / "bug"
    assert (bug / "repro.py").exists() == is_reduced, result
    assert [holding(bug, text) for text in (PRIVATE, "PearTree")] == [[], []]
    assert not any(b"PearTree" in gzip.decompress(each.read_bytes()) for each in bug.rglob("*.gz"))
    assert is_reduced or list(bug.glob("scenarios/*/later.txt"))
    assert contents(jobs) == before
