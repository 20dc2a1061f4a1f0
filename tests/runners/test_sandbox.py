"""`sandbox: true`. Every file, process and server that a script reaches for here is the test's own."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from file_trees import snapshot, without_landlock

OUTSIDE = {
    "rmtree": ("shutil.rmtree(data, ignore_errors=True)", "delete"),
    "child": ("subprocess.run(['rm', '-rf', str(data)])", "delete"),
    "daemon": ("os.system(f'setsid sh -c \"rm {data}/a.txt\" &'); time.sleep(30)", "delete"),
    "append": ("open(data / 'a.txt', 'a')", "write"),
    "new": ("(data / 'new.txt').touch()", "change"),
    "truncate": ("os.truncate(data / 'a.txt', 0)", "write"),
    "mkdir": ("os.makedirs(data / 'x/y')", "create"),
    "move": ("os.rename(data / 'a.txt', 'here')", "move"),
    "chmod": ("data.chmod(0)", "change"),
    "fchmod": ("os.fchmod(os.open(data / 'a.txt', os.O_RDONLY), 0)", "change"),
    "utime": ("os.utime(data / 'a.txt', (0, 0))", "change"),
    "hard-link": ("os.link(data / 'a.txt', 'here')", "link"),
    "symlink": ("os.symlink(data / 'a.txt', 'here'); open('here', 'w')", "write"),
    "linked-folder": ("os.symlink(data, 'here'); os.remove('here/a.txt')", "delete"),
    "dots": ("os.remove(os.path.relpath(data / 'a.txt'))", "delete"),
    "chdir": ("os.chdir(data); os.remove('a.txt')", "delete"),
    "descriptor": ("open(f'/proc/self/fd/{os.open(data / \"a.txt\", os.O_RDONLY)}', 'w')", "write"),
    "kill": ("os.kill(int(os.environ['OTHER']), 9)", "signal"),
    "unix": ("socket.socket(socket.AF_UNIX).connect(os.environ['UNIX'])", "connect to"),
    "tcp": ("socket.create_connection(('127.0.0.1', int(os.environ['PORT'])))", "connect to"),
}
INSIDE = """
    import multiprocessing, tempfile
    assert (data / "a.txt").read_text() == "mine"
    os.makedirs(data, exist_ok=True)
    os.symlink(data, "link")
    os.remove("link")
    os.makedirs("x/y")
    shutil.copy2(data / "a.txt", "x/y/tool")
    Path("x/y/tool").write_text("#!/bin/sh\\necho ran > /dev/stderr; echo > /dev/null")
    os.chmod("x/y/tool", 0o755)
    os.rename("x/y/tool", "x/y/renamed")
    subprocess.run(["x/y/renamed"], check=True)
    shutil.rmtree("x")
    with tempfile.NamedTemporaryFile(), open(Path.home() / ".rc", "w"):
        pass
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map(abs, [-1]) == [1]
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()
    child = subprocess.Popen(["sleep", "30"])
    child.kill()
    assert child.wait() == -9
"""
START = (
    "import os, shutil, socket, subprocess, time\nfrom pathlib import Path\ndata = Path(os.environ['DATA'])\n"
)


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.txt").write_text("mine")
    return tmp_path / "data"


def test_nothing_outside_changes_and_each_try_is_named(workspace, data, tmp_path, monkeypatch):
    with ExitStack() as stack:
        other = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        unix = stack.enter_context(socket.socket(socket.AF_UNIX))
        monkeypatch.chdir(tmp_path)  # a socket's path must be short
        unix.bind("s")
        unix.listen()
        env = {"DATA": str(data), "OTHER": other.pid, "PORT": tcp.getsockname()[1]}
        env["UNIX"] = f"/proc/{os.getpid()}/cwd/s"
        top = f"sandbox: true\nenv: {env}"
        for name, (code, _) in OUTSIDE.items():
            workspace.script(START + code, name=name, top=top)
        before = snapshot(data)
        cells = {each["scenario"]: each for each in workspace.run().cells}
        assert snapshot(data) == before
        assert other.poll() is None
        for server in (tcp, unix):
            server.setblocking(False)
            with pytest.raises(BlockingIOError):
                server.accept()
    for name, (_, action) in OUTSIDE.items():
        assert cells[name]["verdict"] == "blocked", cells[name]
        assert f"tried to {action} " in cells[name]["summary"]


def test_a_script_can_do_as_it_likes_inside(workspace, data):
    code = START + INSIDE.replace("\n    ", "\n")
    workspace.script(code, top=f"sandbox: true\nenv: {{DATA: {data}}}")
    cell = workspace.run().cell
    assert cell["verdict"] == "pass", cell


def test_a_kernel_without_landlock_runs_nothing(workspace, data):
    workspace.script(START + "(data / 'a.txt').unlink()", top=f"sandbox: true\nenv: {{DATA: {data}}}")
    command = [sys.executable, "-m", "reprogrid", "run"]
    done = subprocess.run(
        command, cwd=workspace.root, preexec_fn=without_landlock, capture_output=True, text=True
    )
    assert "Landlock" in done.stdout
    assert (data / "a.txt").exists()
