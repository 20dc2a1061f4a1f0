"""A wheel is fetched and stored once, and never used unless it has the hash that was chosen."""

import hashlib
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from reprogrid.environments import exact, wheels
from reprogrid.environments.downloads import fetch
from reprogrid.environments.index_settings import configured
from reprogrid.scenario.lab import Lab
from reprogrid.scenario.model import Download
from reprogrid.support.errors import Broken

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
SHARED = f"same = '{'x' * 1024}'"  # uv shares no file under 1 KiB between wheels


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
@pytest.mark.slow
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
        index.add("acme", version, "2023-02-02", code=SHARED)
    assert (pinned("acme==3.0")() / "acme.py").samefile(pinned("acme==4.0")() / "acme.py")


@pytest.mark.parametrize("max_age", [600, None])
@pytest.mark.slow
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


@pytest.mark.parametrize("version", ["3.0", "4.0"])
@pytest.mark.slow
def test_a_file_that_was_patched_in_one_environment_never_reaches_the_next(index, pinned, version):
    for each in ("3.0", "4.0"):
        index.add("acme", each, "2023-02-02", code=SHARED)
    with (pinned("acme==3.0")() / "acme.py").open("a") as file:
        file.write("; patched = True")
    assert (pinned(f"acme=={version}")() / "acme.py").read_text() == SHARED


def test_bytecode_is_shared_and_names_each_environments_own_file(index, install):
    index.add("acme", "3.0", "2023-02-02", code="def where(): return where.__code__.co_filename")
    found = [install("3.0", f"numpy=={version}") for version in ("1.0", "2.0")]
    first, second = (next(Path(each.folders[0]).rglob("acme.*.pyc")) for each in found)
    assert first != second and first.samefile(second)
    said = subprocess.check_output([found[1].python, "-c", "import acme; print(acme.where())"], text=True)
    assert said.startswith(found[1].folders[0]) and first.samefile(second)


def test_a_download_under_two_names_is_fetched_once(index):
    data = (index.folder / "acme-1.0-py3-none-any.whl").read_bytes()
    sha256, names = hashlib.sha256(data).hexdigest(), ["acme-1.0-py3-none-any.whl", "absent.whl"]
    first, second = (fetch(Download(url=f"{index.url}/{name}", sha256=sha256), Lab()) for name in names)
    assert [first.name, second.name] == names and first.samefile(second)
