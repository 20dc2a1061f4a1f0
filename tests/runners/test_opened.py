"""An observation names the files that the attempt read, whoever in it opened them."""

import pytest

from bundles import only_cell
from helpers import CV_GOOD
from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.host import Host

SCRIPT = """
    import ctypes, mmap, os, subprocess, sys
    def use(top):
        open(top + "plain").read()
        ctypes.CDLL(None).fopen((top + "native").encode(), b"r")
        subprocess.check_call(["cat", top + "deep/by a child"])
        with open(top + "mapped", "rb") as file:
            kept.append(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
        os.stat(top + "measured"), os.listdir(top + "deep")
    kept = []
    use("./")
    open("written over", "w").write("new")
    open("made", "w").close(), open("made").read()
    if os.environ.get("STORE"):
        use(os.environ["STORE"] + "/")
    os.abort()
"""
READ = ["deep/by a child", "mapped", "native", "plain"]
NAMES = [*READ, "measured", "deep/listed", "written over"]


def observed(workspace, top="", runner="local", row=None, **how):
    for name in NAMES:
        workspace.write(f"scenarios/case/{name}", "content")
    workspace.script(SCRIPT, top=top, **({"row": row} if row else {}))
    cell, host = only_cell(workspace)[0], Host(workspace.root, runner)
    seen = run_attempt(cell, host.workload(cell), host.setup(cell), host, None, **how).observation
    assert seen.signal == "SIGABRT", seen.log
    assert [each for each in seen.opened if not each.endswith(".py")] == READ
    return seen


def test_other_places_are_not_watched_unasked(workspace):
    assert observed(workspace).opened_elsewhere is None


@pytest.mark.parametrize("sandbox", [False, True])
def test_files_elsewhere_are_named_by_their_real_paths(workspace, tmp_path, sandbox):
    store = tmp_path.resolve() / "store"
    (store / "deep").mkdir(parents=True)
    for name in NAMES:
        (store / name).write_text("content")
    (tmp_path / "link").symlink_to(store)
    seen = observed(workspace, f"env: {{STORE: {tmp_path}/link}}\nsandbox: {sandbox}", sees_all_files=True)
    ours = [each for each in seen.opened_elsewhere if each.startswith(str(store))]
    assert ours == [f"{store}/{name}" for name in ["deep/", *READ]]
    assert any(each.endswith("/bin/cat") for each in seen.opened_elsewhere)


def test_a_container_is_watched_too(workspace, debian_12):
    seen = observed(workspace, runner="docker", row=f"sdk: opencv, releases: {CV_GOOD}", sees_all_files=True)
    assert any(each.endswith("/bin/cat") for each in seen.opened_elsewhere)
