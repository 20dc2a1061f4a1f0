"""A bundle in its reader's hands: it needs nothing of the harness, and holds nothing that is not theirs."""

import configparser
import os
import sysconfig
import venv

import pytest
import yaml

from bundles import bundled, last_line, only_cell, repro

TOY = """
import os
def work():
    assert os.environ["TOY_PLUGINS"] == "for " + __version__
    if __version__ == "2.0":
        raise RuntimeError("tile overflow")
"""
OVERFLOW = "{kind: exception, log: tile overflow}"
PASSWORD = "Tr0ub4dor3xyz"


def install(site, name, version, code="", requires=()):
    module = name.replace("-", "/") + ".py"
    (site / module).parent.mkdir(exist_ok=True)
    (site / module).write_text(f"__version__ = {version!r}\n{code}")
    (info := site / f"{name.replace('-', '_')}-{version}.dist-info").mkdir()
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {each}" for each in requires)]
    (info / "METADATA").write_text("\n".join(["Metadata-Version: 2.1", *lines]))
    (info / "RECORD").write_text(f"{module},,\n")


@pytest.fixture
def pythons(workspace, tmp_path):
    """Two releases of `toy`, each in an environment of the user's that holds other things too."""
    found = {}
    for release in ("1.0", "2.0"):
        venv.create(place := tmp_path / release, symlinks=True)
        site = place / sysconfig.get_path("purelib", vars={"base": "."})
        install(site, "toy", release, TOY, ["runtime", "extra; extra == 'gui'"])
        for name in ("runtime", "extra", "corp-tiles", "corp-payroll"):
            install(site, name, "3.1")
        found[release] = place / "bin/python"
    sources = [
        {"interpreter": str(python), "releases": release, "env": {"TOY_PLUGINS": f"for {release}"}}
        for release, python in found.items()
    ]
    workspace.write("containers/toy/sdk.yaml", yaml.safe_dump({"module": "toy", "sources": sources}))
    return found


def in_a_module(workspace, code, top):
    """A reduction shrinks the script, and would drop the lines that a test is about."""
    workspace.write("scenarios/case/job.py", code)
    workspace.script("__import__('job')", OVERFLOW, top=top, row="sdk: toy")


def reduce(workspace, *arguments, env=None):
    return workspace.cli("reduce", "case", "--release", "2.0", "-o", "out", "--json", *arguments, env=env)


@pytest.mark.slow
def test_each_release_gets_its_own_settings_and_only_the_packages_that_it_needs(workspace, pythons):
    code = """
        import importlib, os, toy
        importlib.import_module("corp." + "tiles")
        assert os.environ["REPROGRID_RELEASE"] == toy.__version__
        assert open(os.environ["TABLE"]).read() == "7"
        toy.work()
    """
    table = workspace.write("scenarios/case/data/table.txt", "7")
    in_a_module(workspace, code, f"env: {{TABLE: {table}}}")
    assert reduce(workspace, "--good", "1.0").cell["good"] == "1.0"
    table.unlink()
    bundle = workspace.root / "out"
    assert [repro(bundle, python=pythons[release]).returncode for release in ("2.0", "1.0")] == [1, 0]
    assert (bundle / "requirements.txt").read_text().split() == [
        "corp-tiles==3.1",
        "runtime==3.1",
        "toy==2.0",
    ]
    assert "toy==1.0" in (bundle / "requirements-good.txt").read_text()
    assert not any(b"payroll" in file.read_bytes() for file in bundle.rglob("*") if file.is_file())
    tox = configparser.RawConfigParser()
    tox.read(bundle / "tox.ini")
    assert tox["testenv:good"]["setenv"] == "REPROGRID_RELEASE = 1.0"


@pytest.mark.slow
def test_a_bundle_that_needs_a_file_of_the_reporters_is_not_called_verified(workspace, tmp_path):
    (table := tmp_path / "table.txt").touch()
    code = "import os\nopen(os.environ['TABLE'])\nraise RuntimeError('tile overflow')"
    in_a_module(workspace, code, f"env: {{TABLE: {table}}}")
    result = reduce(workspace)
    assert result.status == 3 and "TABLE is not set" in " ".join(result.err.split())
    assert not (workspace.root / "out/repro.py").exists()


def test_no_password_reaches_a_bundle(workspace):
    code = f"""
        import os
        MIRROR = "https://ci:{PASSWORD}a@mirror.example/simple"
        def log_in(password):
            return dict(password=password)
        print(log_in(os.environ["HUB_TOKEN"]), os.environ["PROXY"], os.environ["REPROGRID_PARAMS"])
        raise RuntimeError("tile overflow at " + os.environ["HUB_TOKEN"])
    """
    top = {
        "title": f"With {PASSWORD}b",
        "source": f"https://me:{PASSWORD}c@tracker.example/7",
        "env": {"HUB_TOKEN": f"{PASSWORD}b", "PROXY": f"http://me:{PASSWORD}d@proxy.example"},
        "params": {"licence_key": f"{PASSWORD}e"},
    }
    in_a_module(workspace, code, yaml.safe_dump(top))
    workspace.write("scenarios/case/notes.txt", f"The mirror wants {PASSWORD}f.")
    result = reduce(workspace, env={"UV_INDEX_CORP_PASSWORD": f"{PASSWORD}f"})
    bundle = workspace.root / "out"
    assert result.status == 0 and repro(bundle).returncode == 1
    assert [file.name for file in bundle.rglob("*") if file.is_file() and PASSWORD in file.read_text()] == []
    assert "HUB" in (bundle / "README.md").read_text().partition("masked in")[2].partition("\n")[0]
    assert last_line(repro(bundle, HUB_TOKEN="the reader's")).endswith("at the reader's")


def test_child_runs_the_sdk_in_the_process_itself(workspace, tmp_path):
    workspace.script("import os\nprint(os.getppid(), flush=True)\nos.abort()")
    done = repro(bundled(*only_cell(workspace), tmp_path / "bundle"), "--child")
    assert (done.returncode, done.stdout) == (-6, f"{os.getpid()}\n")


def test_without_gdb_a_frame_is_unchecked_only_if_the_reader_says_so(workspace, tmp_path):
    workspace.script("import os\nos.abort()", "{kind: crash, frame: os_abort}")
    bundle = bundled(*only_cell(workspace), tmp_path / "bundle")
    assert [repro(bundle, *flags, PATH="/none").returncode for flags in ([], ["--no-frame"])] == [125, 1]


def test_a_bundle_that_is_damaged_does_not_exit_as_the_failure_does(workspace, tmp_path):
    workspace.script("import os\nos.abort()", top="options: {limit: .inf}")
    bundle = bundled(*only_cell(workspace), tmp_path / "bundle")
    assert last_line(repro(bundle)) == "FAILED as reported: SIGABRT in run"
    (bundle / "supervisor/verdict/judge.py").unlink()
    assert repro(bundle).returncode == 125
