"""Tests share one cache, inside the checkout, so that each real release is installed once."""

import os
import signal
from pathlib import Path

import pytest
from hypothesis.internal.conjecture import providers

from helpers import ROOT, Workspace
from prerequisites import Missing, find, require

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["REPROGRID_CACHE"] = os.environ.get("REPROGRID_TEST_CACHE") or str(ROOT / ".cache/tests")
os.environ["REPROGRID_CACHE_LIMIT"] = "100G"  # a GPU environment takes up to 5 GB
os.environ["REPROGRID_PULL"] = "0"
for name in ("REPROGRID_LAB", "REPROGRID_VENDOR", "REPROGRID_BASE_IMAGE", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(name, None)
# A shell's background job ignores Ctrl-C, and would hand that on to the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Hypothesis also draws the constants of whichever of our modules happen to be imported, and has no setting
# against that. A seeded test's examples would then depend on the tests that ran before it.
providers._get_local_constants = lambda: providers._local_constants


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Any run that crashes or hangs takes a native stack, so gdb is fetched before any fixture starts one."""
    if not item.get_closest_marker("unit"):
        find("gdb")


@pytest.fixture(autouse=True)
def own_leases(tmp_path, monkeypatch):
    """No test waits for another's cores, or quarantines a device of the machine's real runs."""
    monkeypatch.setenv("REPROGRID_LEASES", str(tmp_path / "leases"))


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    """The decisions of a command's sign-off are kept there."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def workspace(tmp_path) -> Workspace:
    """An empty project, with a space and an accent in its path, that knows the stand-in SDK `toy`."""
    return Workspace(Path(tmp_path, "my projèct"))


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REPROGRID_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def chromium():
    """The browser's path."""
    return require("chromium")


@pytest.fixture(scope="session")
def debian_12():
    return _base("12")


@pytest.fixture(scope="session")
def debian_13():
    return _base("13")


def _base(number):
    from reprogrid.environments.base_images import make_base
    from reprogrid.support.errors import Blocked

    require("engine")
    try:
        return make_base(number)[0]
    except Blocked:
        remedy = "Make it: sudo apt install debootstrap && sudo .venv/bin/reprogrid base-images"
        raise Missing(f"a Debian {number} base image", remedy) from None
