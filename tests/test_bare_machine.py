"""The test suite's own plugins, and bootstrap.py, where the machine lacks something."""

import os
import runpy
import shutil
import subprocess
import sys
import textwrap

import pytest

from helpers import ROOT

NEEDY = """
    import pytest
    from prerequisites import require

    @pytest.fixture(scope="module")
    def certificate():
        require("openssl")

    def test_first(certificate): pass
    def test_second(certificate): pass

    @pytest.mark.needs("g++")
    def test_compiles(): pass

    def test_other():
        pytest.skip("no stick")
"""

UNITS = """
    import contextlib, os, socket, subprocess, sys, threading
    import pytest

    @pytest.fixture
    def address():
        with socket.create_server(("127.0.0.1", 0)) as server:
            yield server.getsockname()

    @pytest.fixture
    def process():
        subprocess.run([sys.executable, "-c", ""])

    def connect(address):
        with socket.socket() as client:
            client.connect(address)

    @pytest.mark.unit
    class TestUnit:
        def test_pure(self): pass
        def test_connects(self, address): connect(address)
        def test_fixture_starts(self, process): pass
        def test_starts(self): os.system("true")

        def test_hides_it(self, address):
            with contextlib.suppress(BaseException):
                connect(address)

        def test_in_a_thread(self, address):
            thread = threading.Thread(target=connect, args=[address])
            thread.start()
            thread.join()

    def test_unmarked(address, process): connect(address)
"""


def run_pytest(folder, tests, *arguments):
    """With nothing on PATH. Returns each test's outcome by name, and the output."""
    (folder / "test_it.py").write_text(textwrap.dedent(tests))
    env = os.environ | {"PATH": "", "PYTHONPATH": str(ROOT / "tests"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-v", "-p", "prerequisites", "-p", "unit_guard", *arguments]
    out = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True).stdout
    lines = [line.rpartition("::test_")[2].split() for line in out.splitlines() if line.endswith("%]")]
    return {words[0]: words[1] for words in lines}, out


def test_what_is_absent_is_skipped_by_name_with_the_remedy(tmp_path):
    outcomes, out = run_pytest(tmp_path, NEEDY)
    assert outcomes == dict.fromkeys(["first", "second", "compiles", "other"], "SKIPPED")
    assert (
        "2 skipped: needs openssl. Install it: sudo apt install openssl\n"
        "    test_it.py::test_first\n    test_it.py::test_second\n"
    ) in out


def test_in_ci_what_is_absent_is_a_failure(tmp_path):
    outcomes, out = run_pytest(tmp_path, NEEDY, "--require-all")
    assert outcomes == {"first": "ERROR", "second": "ERROR", "compiles": "ERROR", "other": "SKIPPED"}
    assert "sudo apt install g++" in out


def test_a_unit_test_may_neither_connect_nor_start_a_process(tmp_path):
    outcomes, out = run_pytest(tmp_path, UNITS)
    assert outcomes == {
        "pure": "PASSED",
        "connects": "FAILED",
        "fixture_starts": "ERROR",
        "starts": "FAILED",
        "hides_it": "FAILED",
        "in_a_thread": "FAILED",
        "unmarked": "PASSED",
    }
    assert "may not use the network" in out and "may not start a process" in out


@pytest.mark.unit
def test_a_python_that_cannot_install_packages_is_told_the_remedy(tmp_path, monkeypatch):
    for name in ("bootstrap.py", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("ensurepip", "pip"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(SystemExit, match="sudo apt install python3-venv"):
        runpy.run_path(str(tmp_path / "bootstrap.py"), run_name="__main__")
    assert not (tmp_path / ".venv").exists()
