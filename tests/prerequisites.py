"""A pytest plugin for what tests need of the machine.

`@pytest.mark.needs("chromium")` on a test, or `require("chromium")` in a fixture, skips it where that is
absent, and the summary gives the remedy. Under `--require-all`, as in CI, it fails instead.
"""

import functools
import os
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import pytest

from helpers import engine_is_present


class Prerequisite(NamedTuple):
    what: str
    remedy: str
    find: Callable[[], object]


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None)


def _may_mount():
    command = ["unshare", "--mount", "true"]
    return _program("unshare") and subprocess.run(command, capture_output=True).returncode == 0


def _gdb():
    """The machine's own, or else conda-forge's, which is put on PATH for whatever the tests start."""
    from reprogrid.environments import conda
    from reprogrid.support import cache
    from reprogrid.support.errors import Blocked, Broken

    def install(folder):
        packages = conda.install(["gdb"], folder / "prefix")
        # A folder of its own, or the Python that gdb brings along would be on PATH too.
        (folder / "bin").mkdir()
        (folder / "bin/gdb").symlink_to(folder / "prefix/bin/gdb")
        return packages

    if not _program("gdb"):
        folder = cache.area("downloads") / "gdb"
        try:
            cache.entry(folder, dict[str, str], install)
        except (Blocked, Broken) as error:
            print(error)
            return None
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(folder / "bin")])
    return _program("gdb")


PREREQUISITES = {
    "chromium": Prerequisite(
        "Chromium",
        "Install it: sudo apt install chromium",
        lambda: _program("chromium", "chromium-browser", "google-chrome"),
    ),
    "engine": Prerequisite(
        "a Docker Engine",
        "Install one (sudo apt install docker.io), start it, and join the group `docker`.",
        engine_is_present,
    ),
    "g++": Prerequisite("a C++ compiler", "Install it: sudo apt install g++", lambda: _program("g++")),
    "gdb": Prerequisite(
        "gdb, which could not be had from conda-forge", "Install it: sudo apt install gdb", _gdb
    ),
    "mount": Prerequisite(
        "the right to mount a disk", "Run the tests with sudo, outside a container.", _may_mount
    ),
    "openssl": Prerequisite("openssl", "Install it: sudo apt install openssl", lambda: _program("openssl")),
    "podman": Prerequisite(
        "Podman", "Install it: sudo apt install podman catatonit", lambda: _program("podman")
    ),
    "root": Prerequisite("root", "Run the tests with sudo.", lambda: os.geteuid() == 0),
}


class Missing(pytest.skip.Exception):
    """Skips a test that could run on this machine, were something installed or allowed."""

    def __init__(self, what, remedy):
        super().__init__(f"needs {what}. {remedy}")


@functools.cache
def find(name):
    return PREREQUISITES[name].find()


def require(name):
    """For a program, returns its path."""
    if not (found := find(name)):
        raise Missing(PREREQUISITES[name].what, PREREQUISITES[name].remedy)
    return found


def pytest_addoption(parser):
    parser.addoption(
        "--require-all", action="store_true", help="fail, rather than skip, a test that lacks a prerequisite"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", f"needs(*names): skipped without these: {', '.join(PREREQUISITES)}")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        for name in marker.args:
            require(name)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.excinfo and call.excinfo.errisinstance(Missing) and item.config.getoption("require_all"):
        report.outcome, report.longrepr = "failed", call.excinfo.value.msg
    return report


def pytest_terminal_summary(terminalreporter):
    by_reason = defaultdict(list)
    for report in terminalreporter.stats.get("skipped", []):
        by_reason[report.longrepr[2].partition(": ")[2]].append(report.nodeid)
    if by_reason:
        terminalreporter.section("skipped tests", yellow=True)
    for reason, tests in sorted(by_reason.items()):
        terminalreporter.line(f"{len(tests)} skipped: {reason}", yellow=True)
        for name in sorted({test.partition("[")[0] for test in tests}):
            terminalreporter.line(f"    {name}")
