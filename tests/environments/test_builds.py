"""A build is known by the content of everything that it installs."""

import json
import os
import shutil
import sys
import venv

import pytest

from reprogrid.environments import installation

ABORTS = "import os; os.abort()"
FILES = {
    "lib/site-packages/acme/__init__.py": "",
    "lib/site-packages/acme/.kernels/README.md": "",
    "lib/site-packages/acme.libs/libacme.so": "",
    "lib/site-packages/helper.py": "",
    "lib/libtbb.so.2": "",
    "bin/acme-compile": "#!{home}/prefix/bin/python\n",
    "../checkout/plugin/__init__.py": "",
    "../opt/libloaded.so": "",
    "../opt/libloaded_later.so.1": "",
}
NO_PART = {
    "lib/site-packages/acme/__pycache__/a.pyc": "{home}",
    "lib/site-packages/acme-1.dist-info/RECORD": "{home}",
    "lib/site-packages/plugin.pth": "{home}/checkout",
    "bin/activate": "{home}",
    "../checkout/pyproject.toml": "{home}",
    "../checkout/out/report.html": "{home}",
}


def lay_out(home):
    for name, text in (FILES | NO_PART).items():
        file = home / os.path.normpath(f"prefix/{name}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text.format(home=home))
    paths = [f"{home}/prefix/lib/site-packages", f"{home}/checkout"]
    loaded = [f"{home}/opt/libloaded.so", "/usr/lib/libstdc++.so.6"]
    return lambda: installation.digest((f"{home}/prefix", "/usr"), paths, [f"{paths[0]}/acme"], loaded)


@pytest.mark.unit
def test_the_same_files_elsewhere_are_the_same_build(tmp_path):
    assert lay_out(tmp_path / "here")() == lay_out(tmp_path / "on another host")()


@pytest.mark.unit
@pytest.mark.parametrize("name", FILES)
def test_any_installed_file_tells_builds_apart(tmp_path, name):
    digest = lay_out(tmp_path)
    before = digest()
    with (tmp_path / "prefix" / name).open("a") as file:
        file.write("rebuilt")
    assert digest() != before


@pytest.mark.unit
@pytest.mark.parametrize(
    ("variable", "value"), [("LD_LIBRARY_PATH", "/usr/lib:{}"), ("PYTHONPATH", "{}"), ("op", "{}/libop.so")]
)
def test_files_that_settings_name_count(tmp_path, variable, value):
    found = []
    for text in ("first", "second"):
        (tmp_path / "libop.so").write_text(text)
        found.append(installation.of_settings([{variable: value.format(tmp_path), "n": 1}]))
    assert found[0] != found[1]


def decision(workspace, sdk="acme"):
    result = workspace.cli("signoff", sdk, "--candidate", "2.0", "--baseline", "1.0", "--json")
    return json.loads(result.out)


@pytest.mark.parametrize(("package", "withheld"), [("acme", ("hashes",)), ("numpy", ())])
@pytest.mark.slow
def test_a_sign_off_sees_a_file_that_was_uploaded_again(workspace, index, package, withheld):
    index.withheld = withheld
    workspace.script("import acme, numpy", row="sdk: acme")
    assert decision(workspace)["decision"] == "go"
    index.add(package, "2.0", "2022-01-01", ABORTS)
    assert decision(workspace)["decision"] == "no-go"


@pytest.mark.slow
def test_a_sign_off_reuses_records_and_needs_the_index(workspace, index, own_cache):
    workspace.run()
    shutil.rmtree(own_cache)
    assert decision(workspace)["decision"] == "go"
    assert workspace.runs_with_cells() == 1
    assert not list(own_cache.glob("environments/*"))
    index.stop()
    assert decision(workspace)["decision"] == "incomplete"


@pytest.mark.slow
def test_a_rebuilt_baseline_no_longer_excuses_the_candidate(workspace, tmp_path):
    sources = []
    for release in ("1.0", "2.0"):
        venv.create(tmp_path / release, symlinks=True)
        (site,) = (tmp_path / release).glob("lib/*/site-packages")
        (site / "helper.py").write_text("from os import abort as infer")
        sources.append({"interpreter": f"{tmp_path}/{release}/bin/python", "releases": release})
    workspace.write("containers/acme/sdk.yaml", json.dumps({"sources": sources}))
    workspace.script("import helper; helper.infer()", row="sdk: acme")
    assert decision(workspace)["decision"] == "go"
    (tmp_path / f"1.0/lib/python3.{sys.version_info.minor}/site-packages/helper.py").write_text("infer = int")
    assert decision(workspace)["decision"] == "no-go"
