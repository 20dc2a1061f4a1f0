"""Against an index of stand-in wheels, served from this process."""

import json
import os
import signal
from pathlib import Path

import psutil
import pytest

from helpers import finish, wait_for
from reprogrid.environments.wheel_tags import pythons_for


@pytest.mark.slow
def test_each_release_gets_the_dependencies_of_its_period_and_no_telemetry(workspace, index):
    index.add("acme", "2.1", "2023-02-01", yanked=True)
    index.add("acme", "3.0rc1", "2023-03-01")
    packages = {cell["release"]: cell["environment"]["packages"] for cell in workspace.run().cells}
    assert packages == {"1.0": {"acme": "1.0", "numpy": "1.0"}, "2.0": {"acme": "2.0", "numpy": "2.0"}}
    assert workspace.run("--release", "2.1", "--release", "v3.0rc1").verdicts() == {
        "2.1": "pass",
        "3.0rc1": "pass",
    }


@pytest.mark.slow
def test_a_warm_run_works_offline(workspace, index, own_cache):
    workspace.run()
    index.stop()
    (listing,) = own_cache.glob("listings/*")
    listing.write_text(json.dumps(json.loads(listing.read_text()) | {"fetched": 0}))
    result = workspace.run()
    assert (result.status, result.verdicts()) == (0, {"1.0": "pass", "2.0": "pass"})
    assert "using the list of releases from 1970-01-01" in result.err


@pytest.mark.slow
def test_an_unreachable_index_is_an_error_that_names_no_address(workspace, index):
    index.stop()
    workspace.script("", name="other")
    result = workspace.run()
    assert (result.status, result.verdicts("scenario")) == (3, {"case": "error", "other": "pass"})
    assert "cannot reach the package index" in result.out
    assert "hunter2" not in result.out + result.err and "127.0.0.1" not in result.out


@pytest.mark.slow
def test_the_record_of_an_unreachable_index_gives_way_to_a_later_run(workspace, index, tmp_path):
    workspace.run(env={"PIP_INDEX_URL": (tmp_path / "no-index").as_uri()})
    assert "ERROR" in workspace.cli("report").out
    workspace.run()
    assert "ERROR" not in workspace.cli("report").out


@pytest.mark.slow
def test_a_release_newer_than_the_listing_is_found_and_an_unknown_one_refused(workspace, index):
    result = workspace.run("--release", "2.5")
    assert result.status == 2 and "acme has no release '2.5'. The nearest are: 1.0, 2.0." in result.err
    index.add("acme", "2.5", "2023-06-01")
    assert workspace.run("--release", "2.5").verdicts() == {"2.5": "pass"}


@pytest.mark.parametrize("code", ["import nothing_like_it", "import os; os.abort()"])
@pytest.mark.slow
def test_an_environment_that_cannot_import_its_sdk_is_an_error(workspace, index, code):
    index.add("acme", "3.0", "2024-01-01", code)
    workspace.script(
        "import acme", "[{kind: crash}, {kind: exception, log: Error}]", row="sdk: acme, fails: 3"
    )
    result = workspace.run("--release", "3.0")
    assert (result.status, result.cell["verdict"], result.cell["surprise"]) == (3, "error", None)
    assert "smoke test" in result.cell["summary"]


@pytest.mark.slow
def test_a_wheel_is_known_by_its_hash_and_an_interpreter_is_used_as_it_is(workspace, index, own_cache):
    cells = []
    for code in ("__version__ = '2.0'", "__version__ = '2.0'; import os; os.environ['BUILD'] = 'b'"):
        workspace.script("import acme, os; os.environ.get('BUILD') and os.abort()", row="sdk: acme")
        cells.append(workspace.run("--release", index.add("acme", "2.0", "2023-01-01", code)).cell)
    assert [cell["verdict"] for cell in cells] == ["pass", "reproduced"]
    assert cells[0]["release"] != cells[1]["release"] and cells[0]["release"].startswith("2.0+wheel.")
    (python,) = own_cache.glob(f"environments/acme-{cells[1]['release']}*/venv/bin/python")
    cell = workspace.run("--release", python).cell
    assert cell["verdict"] == "reproduced" and cell["release"].startswith("2.0+local.")


@pytest.mark.slow
def test_a_damaged_environment_is_rebuilt_not_blamed(workspace, index, own_cache):
    workspace.run("--release", "2.0")
    (module,) = own_cache.glob("environments/*/venv/lib/*/site-packages/acme.py")
    module.write_text("import atexit, os; atexit.register(os.abort)")
    result = workspace.run("--release", "2.0")
    assert result.cell["verdict"] == "pass" and "repairing acme 2.0" in result.err


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_a_stop_during_an_install_leaves_no_process_and_no_half_environment(workspace, index, how):
    index.open.clear()
    process = workspace.start("run", "--json")
    assert index.downloading.wait(120)
    children = psutil.Process(process.pid).children(recursive=True)
    assert children
    process.send_signal(how)
    assert finish(process).cells == []
    wait_for(lambda: not [each for each in children if Path(f"/proc/{each.pid}/cwd").exists()], 30)
    index.open.set()
    assert workspace.run().verdicts() == {"1.0": "pass", "2.0": "pass"}


@pytest.mark.slow
def test_two_runs_share_a_cold_cache_and_a_ledger_and_clean_frees_it(workspace, index, own_cache):
    results = [finish(each) for each in [workspace.start("run", "--json") for _ in range(2)]]
    assert [each.verdicts() for each in results] == [{"1.0": "pass", "2.0": "pass"}] * 2
    assert sum(each.err.count("installing") for each in results) == 2
    assert len(list(workspace.root.glob("results/*/cells.jsonl"))) == 2
    (own_cache / "mine.txt").write_text("not reprogrid's")
    assert "acme 1.0" in workspace.cli("clean").out
    workspace.cli("clean", "acme-1.0")
    assert [each.name[:8] for each in own_cache.glob("environments/*")] == ["acme-2.0"]
    workspace.cli("clean", "--all")
    assert not list(own_cache.glob("environments/*")) and (own_cache / "mine.txt").exists()


def test_which_pythons_a_wheel_serves():
    here = f"manylinux2014_{os.uname().machine}"
    assert pythons_for(f"a-1-cp36-cp36m-{here}.whl") == {"3.6"}
    assert pythons_for(f"a-1-cp37-abi3-{here}.whl", "<3.9") == {"3.7", "3.8"}
    assert (
        pythons_for(f"a-1-cp313-cp313t-{here}.whl") == pythons_for("a-1-cp311-cp311-win_amd64.whl") == set()
    )
