"""A wheel is fetched and stored once, and never used unless it has the hash that was chosen."""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from reprogrid.environments import exact, wheels
from reprogrid.environments.index_settings import configured
from reprogrid.support.errors import Broken

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


@pytest.fixture
def pinned(workspace, index, tmp_path):
    """Chooses files now, and returns what installs them into a new environment and gives its packages."""

    def pinned(*pins):
        indexes = configured(workspace.root)
        lock = exact.solve("acme", pins, PYTHON, indexes, ["--no-deps", "--refresh"])
        index.fetched.clear()  # to read a wheel's metadata from this index, uv takes all of it

        def install():
            folder = Path(tempfile.mkdtemp(dir=tmp_path))
            wheels.install(folder, "acme", lock, Path(sys.executable).resolve(), indexes)
            return folder / f"venv/lib/python{PYTHON}/site-packages"

        return install

    return pinned


@pytest.mark.parametrize("source", ["index", "find-links"])
def test_a_wheel_is_fetched_once_also_by_installs_that_start_together(index, pinned, monkeypatch, source):
    index.max_age = None
    if source == "find-links":
        monkeypatch.setenv("PIP_NO_INDEX", "1")
        monkeypatch.setenv("PIP_FIND_LINKS", f"{index.url}/links.html")
    installs = [pinned("numpy==1.0", f"acme=={version}") for version in ("1.0", "2.0", "1.0")]
    with ThreadPoolExecutor(3) as pool:
        sites = [*pool.map(lambda install: install(), installs), installs[0]()]
    assert sorted(name.partition("-py3")[0] for name in index.fetched) == [
        "acme-1.0",
        "acme-2.0",
        "numpy-1.0",
    ]
    assert len({(site / "numpy.py").stat().st_ino for site in sites}) == 1


def test_a_file_that_two_wheels_hold_is_stored_once(index, pinned, monkeypatch):
    monkeypatch.setenv("UV_LINK_MODE", "copy")
    for version in ("3.0", "4.0"):
        index.add("acme", version, "2023-02-02", code="same = True")
    assert (pinned("acme==3.0")() / "acme.py").samefile(pinned("acme==4.0")() / "acme.py")


@pytest.mark.parametrize("max_age", [600, None])
def test_other_bytes_under_the_same_name_are_refused_until_they_are_chosen(index, pinned, max_age):
    index.max_age = max_age
    pinned("acme==2.0")()
    index.add("acme", "2.0", "2023-01-01", code="second = True")
    second = pinned("acme==2.0")
    path = index.folder / "acme-2.0-py3-none-any.whl"
    chosen = path.read_bytes()
    index.add("acme", "2.0", "2023-01-01", code="third = True")
    for _ in range(2):  # the second time, the refused file is in uv's cache
        with pytest.raises(Broken, match="Hash mismatch"):
            second()
    assert (pinned("acme==2.0")() / "acme.py").read_text() == "third = True"
    path.write_bytes(chosen)
    assert (second() / "acme.py").read_text() == "second = True"
