"""`blame`, and `--release FILE`, on stand-in packages that are really installed."""

import sys
from functools import partial

import pytest

import wheelhouse

pytestmark = [
    pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="with no channel, 3.11 must be the harness's"),
]


@pytest.fixture
def add(tmp_path, own_cache, monkeypatch):
    return partial(wheelhouse.wheel, wheelhouse.serve(tmp_path / "index", monkeypatch))


@pytest.fixture
def blame(workspace, add):
    def blame(code, good, bad, *arguments, subject="run.py"):
        workspace.write("run.py", code)
        workspace.write("good.txt", good.replace(" ", "\n"))
        (workspace.root / "bad.txt").write_text(bad.replace(" ", "\r\n"), encoding="utf-16")
        return workspace.cli("blame", subject, "--good", "good.txt", "--bad", "bad.txt", *arguments)

    return blame


def edges(result):
    assert result.status == 0, result.err
    return [(each["package"], each["last_good"], each["first_bad"]) for each in result.cells[-1]["culprits"]]


@pytest.mark.slow
def test_a_failure_that_takes_two_packages(add, blame):
    for name in "abc":
        for number in (1, 2, 3):
            add(name, f"{number}.0", f"N = {number}")
    code = "import a, b\nassert not (a.N >= 2 and b.N >= 3), 'they clash'"
    result = blame(code, "a==1.0 b==1.0 c==1.0", "a==3.0 b==3.0 c==3.0", "--json")
    assert sorted(edges(result)) == [("a", "1.0", "2.0"), ("b", "2.0", "3.0")]
    assert result.cells[-1]["remedy"]["verdict"] == "pass"


def test_versions_that_do_not_install_or_fail_otherwise_are_neither_good_nor_bad(add, blame, workspace):
    add("a", "1.0")
    add("a", "2.0", requires=["gone"])
    add("a", "3.0", "raise ValueError('something else')")
    add("a", "4.0", "import helper\nraise ImportError('no such symbol')", requires=["helper>=1"])
    add("a", "5.0", "raise ImportError('no such symbol')")
    add("helper", "1.0")
    result = blame("import a", "a==1.0 private==1.0", "a==5.0 private==1.0", "--json")
    assert edges(result) == [("a", "1.0", "4.0")]
    culprit = result.cells[-1]["details"]["a"]
    assert (list(culprit["skipped"]), culprit["exact"]) == (["2.0", "3.0"], False)
    assert {each["verdict"] for each in result.cells[:-1]} == {"pass", "reproduced", "different"}
    assert "left out private==1.0" in result.err
    assert not (workspace.root / "results").exists()


@pytest.mark.slow
def test_the_details_give_the_versions_of_the_files_though_the_first_workaround_moved_one(add, blame):
    add("a", "1.0", "N = 1", requires=["b<3"])
    add("a", "2.0", "N = 2")
    for number in (1, 2, 3):
        add("b", f"{number}.0", f"N = {number}")
    code = "import a, b\nassert a.N < 2, 'too new'\nif b.N > 1:\n    raise KeyError('gone')"
    result = blame(code, "a==1.0 b==1.0", "a==2.0 b==3.0", "--json")
    assert edges(result) == [("a", "1.0", "2.0"), ("b", "1.0", "2.0")]
    details = result.cells[-1]["details"]["b"]
    assert (details["good"], details["bad"], details["guessed"]) == ("1.0", "3.0", False)


@pytest.mark.slow
def test_a_removed_package_that_another_requires(add, blame):
    add("app", "1.0", "import helper", requires=["helper"])
    add("helper", "1.0")
    result = blame("import app", "app==1.0 helper==1.0", "app==1.0")
    assert "Removing helper 1.0 broke it." in result.out and "pip install helper==1.0" in result.out


@pytest.mark.slow
def test_an_added_package(add, blame):
    add("app", "1.0")
    add("plugin", "1.0")
    code = "import importlib.util, sys\nsys.exit(importlib.util.find_spec('plugin') and 'hijacked')"
    assert edges(blame(code, "app==1.0", "app==1.0 plugin==1.0", "--json")) == [("plugin", None, "1.0")]


@pytest.mark.slow
def test_packages_that_pin_each_other_move_together_and_a_crash_is_a_failure(add, blame):
    for number in (1, 2, 3):
        add("core", f"{number}.0", "import os\nos.abort()" if number > 1 else "")
        add("front", f"{number}.0", "import core", requires=[f"core=={number}.0"])
    result = blame("import front", "front==1.0 core==1.0", "front==3.0 core==3.0", "--json")
    assert edges(result) == [("core", "1.0", "2.0"), ("front", "1.0", "2.0")]
    assert result.cells[-1]["remedy"]["install"] == ["core==1.0", "front==1.0"]


@pytest.mark.slow
def test_two_builds_of_one_version_at_their_own_addresses(add, blame, tmp_path):
    old, new = (wheelhouse.wheel(tmp_path / f"day{n}", "app", "1.0", f"N = {n}") for n in (1, 2))
    result = blame("import app\nassert app.N == 1", f"app@{old.as_uri()}", f"app@{new.as_uri()}")
    assert "Another build of app 1.0 broke it" in result.out and f"'app @ {old.as_uri()}'" in result.out


@pytest.mark.slow
def test_setuptools_is_found_though_pip_freeze_hides_it(add, blame):
    for version in ("65.5.0", "81.0.0"):
        add("setuptools", version, files={"pkg_resources.py": ""})
    for version in ("82.0.0", "82.0.1"):
        add("setuptools", version)
    add("app", "1.0", "import pkg_resources")
    result = blame("import app", "app==1.0", "app==1.0", "--json")
    assert edges(result) == [("setuptools", "81.0.0", "82.0.0")]
    assert result.cells[-1]["details"]["setuptools"]["guessed"]


@pytest.mark.slow
def test_a_flaky_failure_of_a_scenario_after_a_downgrade(add, blame, workspace):
    add("numpy", "1.0")
    add("acme", "1.0")
    for number in (1, 2, 3):
        add("dep", f"{number}.0", f"N = {number}")
    workspace.write("containers/acme/sdk.yaml", "module: acme\nsources: [{index: acme}]")
    code = "import acme, dep, random\nassert dep.N > 2 or random.random() < 0.3, 'lost a race'"
    workspace.script(code, "{kind: exception, log: lost a race}", row="sdk: acme")
    result = blame("", "acme==1.0 dep==3.0", "acme==1.0 dep==1.0", "--json", subject="case")
    assert edges(result) == [("dep", "3.0", "2.0")]


@pytest.mark.slow
def test_exit_statuses(add, blame):
    add("a", "1.0", "N = 1")
    add("a", "2.0", "N = 2")
    swapped = blame("import a\nassert a.N == 1", "a==2.0", "a==1.0")
    assert swapped.status == 1 and "fails with good.txt too" in swapped.err
    absent = blame("import a\nassert a.N == 1", "a==1.0", "a==9.0")
    assert absent.status == 3 and "It lacks a" in absent.err
    assert blame("import a", "a==1.0", "a==").status == 2


@pytest.mark.slow
def test_a_scenario_runs_in_a_customers_environment(add, workspace):
    add("numpy", "1.0")
    add("acme", "1.0", requires=["dep<2"])
    add("dep", "1.0", "N = 1")
    add("dep", "2.0", "N = 2")
    workspace.write("containers/acme/sdk.yaml", "module: acme\nsources: [{index: acme}]")
    workspace.script(
        "import acme, dep\nassert dep.N < 2, 'too new'", "{kind: exception, log: new}", row="sdk: acme"
    )
    workspace.write("theirs.txt", "acme==1.0\ndep==2.0\n")
    cell = workspace.run("case", "--release", "theirs.txt").cell
    assert (cell["verdict"], cell["environment"]["packages"]) == ("reproduced", {"acme": "1.0", "dep": "2.0"})
    assert cell["release"].startswith("1.0+freeze.")
    assert workspace.run("case", "--release", "1.0").cell["verdict"] == "pass"
