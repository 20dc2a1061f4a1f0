"""The two builds of a project's command, on stand-in packages that are really installed."""

import hashlib
import subprocess
import sys
from functools import partial

import pytest
from uv import find_uv_bin

import wheelhouse
from reprogrid.execution.builds import command_builds
from reprogrid.execution.host import Host
from reprogrid.execution.observe import observe
from reprogrid.scenario.project import Project
from reprogrid.support.errors import Uninstallable

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="with no channel, 3.11 must be the harness's"),
]
PYPROJECT = """[project]
name = "app"
version = "1.0"
requires-python = ">=3.11"
dependencies = ["a", "b"]
scripts = { app = "app:main" }
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
# Like real ones, it writes a version file into the source, and names the source in a .pth file.
BACKEND = """import os, zipfile
def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    open("src/app/made.py", "w").write("VERSION = '1.0'")
    with zipfile.ZipFile(f"{wheel_directory}/app-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("app.pth", os.path.abspath("src"))
        info = "app-1.0.dist-info/"
        metadata = "Metadata-Version: 2.1\\nName: app\\nVersion: 1.0\\nRequires-Dist: a\\n"
        wheel.writestr(info + "METADATA", metadata)
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(info + "entry_points.txt", "[console_scripts]\\napp = app:main\\n")
        wheel.writestr(info + "RECORD", "")
    return "app-1.0-py3-none-any.whl"
"""
APP = """import os, a
from app import made
def main():
    print(a.__version__, made.VERSION, os.path.relpath(__file__))
"""


@pytest.fixture
def add(tmp_path, own_cache, monkeypatch):
    add = partial(wheelhouse.wheel, wheelhouse.serve(tmp_path / "index", monkeypatch))
    for name in "ab":
        for version in ("1.0", "2.0"):
            add(name, version)
    return add


@pytest.fixture
def root(tmp_path, monkeypatch, add):
    (root := tmp_path / "my projèct").joinpath("src/app").mkdir(parents=True)
    for name, text in {
        "pyproject.toml": PYPROJECT,
        "backend.py": BACKEND,
        "src/app/__init__.py": APP,
    }.items():
        (root / name).write_text(text)
    monkeypatch.chdir(root)
    return root


def builds(root, baseline, candidate, command=("app",), **options):
    host = Host(root)
    return command_builds(command, root, baseline, candidate, host, Project(root), **options), host


def lists(root, baseline, candidate, **options):
    (root / "old.txt").write_text(baseline)
    (root / "new.txt").write_text(candidate)
    return builds(root, "old.txt", "new.txt", **options)


def printed(found, host, tmp_path):
    runs = [observe(cell, host, seed=0, keep=tmp_path / "kept") for cell in found.cells]
    return [each.stdout.strip() or each.stderr for each in runs]


def test_the_project_is_installed_and_runs_from_the_attempts_copy(root, tmp_path):
    found, host = lists(root, "-e .\na==2.0\nb==1.0\n", "-e .\na==1.0\n")
    assert found.changes == (("a", "2.0", "1.0"), ("b", "1.0", None))
    assert printed(found, host, tmp_path) == [f"{n}.0 1.0 src/app/__init__.py" for n in (2, 1)]
    assert set(host.setup(found.cells[1]).environment.packages) == {"a", "app"}
    assert [each.name for each in (root / "src/app").iterdir()] == ["__init__.py"]
    (root / "src/app/__init__.py").write_text(APP + "# edited\n")
    assert builds(root, "old.txt", "new.txt")[0].cells == found.cells


def test_a_uv_lock_at_two_revisions(root, tmp_path):
    def lock(*options):
        uv = [
            find_uv_bin(),
            "lock",
            "--no-index",
            "--no-cache",
            "-f",
            str(tmp_path / "index"),
            "-p",
            sys.executable,
        ]
        subprocess.run([*uv, *options], check=True, capture_output=True)

    lock("-P", "a==1.0")
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "-m", "First"]):
        subprocess.run(["git", *who, *command], check=True, capture_output=True)
    lock("-P", "a")
    found, host = builds(root, "HEAD:uv.lock", "uv.lock")
    assert found.changes == (("a", "1.0", "2.0"),)
    assert printed(found, host, tmp_path) == [f"{n}.0 1.0 src/app/__init__.py" for n in (1, 2)]


def test_a_changed_package_that_cannot_be_had_is_never_left_out(root):
    found, host = lists(root, "a==1.0\nprivate==1.0\n", "a==9.0\nprivate==1.0\n")
    assert found.changes == (("a", "1.0", "9.0"),)
    assert host.setup(found.cells[0]).environment.packages == {"a": "1.0"}
    with pytest.raises(Uninstallable, match=r"new.txt:1: a==9.0 cannot be installed"):
        host.setup(found.cells[1])


def test_a_wheel_with_another_hash_than_the_locks_is_not_installed(root, tmp_path):
    def poetry_lock(version, content=None):
        [wheel] = (tmp_path / "index").rglob(f"a-{version}-*.whl")
        sha256 = hashlib.sha256(content or wheel.read_bytes()).hexdigest()
        files = f'files = [{{file = "{wheel.name}", hash = "sha256:{sha256}"}}]'
        return f'[[package]]\nname = "a"\nversion = "{version}"\n{files}\n[metadata]\nlock-version = "2.0"\n'

    found, host = lists(root, poetry_lock("1.0"), poetry_lock("2.0", b"a private package of that name"))
    assert host.setup(found.cells[0]).environment.packages["a"] == "1.0"
    with pytest.raises(Uninstallable, match="does not have the hash that the list gives"):
        host.setup(found.cells[1])


@pytest.mark.parametrize("line", ["a=={version}", "a @ {address}"])
def test_a_wheel_that_no_hash_option_allows_is_not_installed(root, tmp_path, line):
    def requirement(version, content=None):
        [wheel] = (tmp_path / "index").rglob(f"a-{version}-*.whl")
        hashes = [hashlib.sha256(each).hexdigest() for each in (b"an sdist", content or wheel.read_bytes())]
        options = "".join(f" \\\n    --hash=sha256:{each}" for each in hashes)
        return line.format(version=version, address=wheel.as_uri()) + options + "\n"

    found, host = lists(root, requirement("1.0"), requirement("2.0", b"another wheel"))
    assert host.setup(found.cells[0]).environment.packages["a"] == "1.0"
    with pytest.raises(Uninstallable, match="does not have the hash that the list gives"):
        host.setup(found.cells[1])


def test_with_two_releases_only_that_package_changes(root, add, tmp_path):
    add("b", "3.0")
    add("a", "3.0", requires=["b<3"])
    found, host = builds(root, "1.0", "3.0", sdk="a")
    assert found.changes == (("a", "1.0", "3.0"),)
    assert printed(found, host, tmp_path) == [f"{n}.0 1.0 src/app/__init__.py" for n in (1, 3)]
    (root / "requirements.txt").write_text("a==2.0\nb==1.0\n")
    assert [each["b"].version for each in builds(root, "1.0", "3.0", sdk="a")[0].pins] == ["1.0", "1.0"]


def test_a_build_command_runs_once_for_each_build(root, tmp_path):
    (root / "build.sh").write_text(
        f"echo >> {tmp_path}/count\n"
        "python -c 'import a; print(a.__version__)' > version.txt\n"
        "printf '#!/bin/sh\\ncat version.txt' > $PREFIX/bin/tool; chmod +x $PREFIX/bin/tool\n"
    )
    lists(root, "a==1.0", "a==2.0")
    for _ in range(2):
        found, host = builds(root, "old.txt", "new.txt", ["tool"], build="sh build.sh")
        assert printed(found, host, tmp_path) == ["1.0", "2.0"]
    assert (tmp_path / "count").read_text() == "\n\n" and not (root / "version.txt").exists()
    found, host = builds(root, "old.txt", "new.txt", build="echo no compiler >&2; false")
    with pytest.raises(Uninstallable, match="no compiler"):
        host.setup(found.cells[0])
