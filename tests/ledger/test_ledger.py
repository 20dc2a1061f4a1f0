import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import finish, wait_for
from reprogrid import BadInput, Record, read_ledger
from reprogrid.ledger.record import JUDGE, AttemptRecord
from reprogrid.ledger.write import RunWriter

records = st.builds(
    Record,
    scenario=st.text(max_size=20),
    row=st.integers(1, 9),
    sdk=st.just("toy"),
    release=st.text(max_size=9),
    verdict=st.sampled_from(["pass", "reproduced", "error"]),
    summary=st.text(),
    params=st.dictionaries(st.text(max_size=3), st.integers(-9, 9) | st.text(max_size=3), max_size=2),
    observations=st.just((AttemptRecord(verdict="pass"),)),
    format=st.just(1),
    judge=st.just(JUDGE),
    hardware=st.none(),
    environment=st.none(),
    limits=st.just({}),
    attempts=st.just(1),
    matched=st.just(0),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.lists(records, min_size=1, max_size=4, unique_by=lambda record: record.identity), st.data())
def test_a_write_cut_at_any_byte_loses_only_that_line(written, data):
    with tempfile.TemporaryDirectory() as results:
        writer = RunWriter(Path(results))
        stored = [writer.append(record, ["a log"]) for record in written]
        assert all((writer.folder / each.observations[0].log).read_text() == "a log" for each in stored)
        whole = (writer.folder / "cells.jsonl").read_bytes()
        kept = whole[: data.draw(st.integers(0, len(whole)))]
        (writer.folder / "cells.jsonl").write_bytes(kept)
        complete = whole[: len(kept) + 1].count(b"\n")
        assert sorted(read_ledger(results).records, key=stored.index) == stored[:complete]


def test_a_newer_format_is_refused_not_skipped(tmp_path):
    (tmp_path / "cells.jsonl").write_text('{"format": 2}\n')
    with pytest.raises(BadInput, match="Upgrade"):
        read_ledger(tmp_path)


@pytest.mark.slow
def test_resume_runs_only_what_is_torn_stale_or_missing(workspace):
    workspace.script("", row="sdk: toy")
    first = workspace.run("--release", "1.0", "--release", "1.1", "-j", "1").cells
    ledger = workspace.root / "results" / first[0]["run"] / "cells.jsonl"
    ledger.write_bytes(ledger.read_bytes()[:-30])

    def rerun(*more):
        before = {each.name for each in workspace.root.glob("results/*")}
        result = workspace.run("--resume", *more)
        assert len(result.cells) == 3
        return result.status, sorted(cell["release"] for cell in result.cells if cell["run"] not in before)

    assert rerun() == (0, ["1.1", "2.0"])
    workspace.script("", top="title: new", row="sdk: toy, fails: 2.0")
    assert rerun() == (1, [])
    assert rerun("--repeat", "2") == (1, ["1.0", "1.1", "2.0"])
    workspace.script("# changed", row="sdk: toy")
    assert rerun() == (0, ["1.0", "1.1", "2.0"])


@pytest.mark.slow
def test_resume_does_not_let_a_later_pass_hide_a_failure(workspace, tmp_path):
    once = f"import os\nif not os.path.exists('{tmp_path}/x'):\n    open('{tmp_path}/x', 'w'); os.abort()"
    workspace.script(once, row="sdk: toy, releases: 1.0, passes: 1.0")
    assert [workspace.run(*flags).status for flags in ([], [], ["--resume"])] == [1, 0, 1]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_a_stop_amid_writes_loses_no_announced_cell_and_resume_does_the_rest(workspace, how):
    workspace.script("print('.' * 200_000)", row=f"sdk: toy, params: {{n: {list(range(8))}}}")
    process = workspace.start("run", "--json", "-j", "4")
    wait_for(lambda: len(list(workspace.root.glob("results/*/logs/*"))) > 2)  # a log precedes its line
    process.send_signal(how)
    announced = {(cell["release"], cell["params"]["n"]) for cell in finish(process).cells}
    kept = read_ledger(workspace.root / "results").records
    assert announced and announced <= {(record.release, record.params["n"]) for record in kept}
    assert workspace.run("--resume").status == 0
    assert len(read_ledger(workspace.root / "results").records) == 24


@pytest.mark.slow
def test_a_ledger_that_cannot_grow_stops_the_run_and_keeps_whole_lines(workspace):
    """A limit on file size fails a write halfway, as a full disk does."""
    workspace.script("", row=f"sdk: toy, params: {{n: {list(range(9))}}}")
    workspace.run("--results", "warm")
    process = subprocess.Popen(
        [sys.executable, "-B", "-m", "reprogrid", "run", "--json", "-j", "1"],
        cwd=workspace.root,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000)),
    )
    result, ledger = finish(process), read_ledger(workspace.root / "results")
    assert result.status == 3 and "cannot write the ledger" in result.err
    assert 0 < len(ledger.records) == len(result.cells) < 27 and ledger.damaged == ()


@pytest.mark.needs("mount")
@pytest.mark.slow
def test_a_full_scratch_disk_is_an_error(workspace, tmp_path):
    code = "import os\ntry:\n    open('big', 'wb').write(b'x' * 2**24)\nexcept OSError:\n    os.abort()"
    workspace.script(code)
    (tmp_path / "small").mkdir()
    inner = f'mount -t tmpfs -o size=4m none "$TMPDIR" && exec {sys.executable} -m reprogrid run --json'
    env = {**os.environ, "TMPDIR": str(tmp_path / "small")}
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", inner], cwd=workspace.root, env=env, capture_output=True
    )
    cell = json.loads(done.stdout)
    assert (done.returncode, cell["verdict"]) == (3, "error") and "is full" in cell["summary"]


def test_a_record_names_no_home_path_or_address(workspace):
    said = f"{workspace.root}/x {Path.home()}/y /home/someone/z https://user:secret@index.test/simple"
    workspace.script(f"import os, sys\nprint({said!r}, os.getcwd(), sys.prefix)\nos.abort()")
    cell = workspace.run().cell
    assert workspace.log_of(cell) == "<project>/x ~/y ~/z https://<address> <cwd> <python>\n"
    assert str(Path.home()) + "/" not in json.dumps(cell) and str(workspace.root.parent) not in json.dumps(
        cell
    )
