"""`blame -- COMMAND`, on stand-in packages that are really installed."""

import sys
from functools import partial

import pytest

import wheelhouse

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="with no channel, 3.11 must be the harness's"),
]


@pytest.fixture
def add(tmp_path, own_cache, monkeypatch):
    return partial(wheelhouse.wheel, wheelhouse.serve(tmp_path / "index", monkeypatch))


@pytest.fixture
def blame(workspace, add):
    def blame(code, good, bad, command=("--", "python", "run.py")):
        workspace.write("run.py", code)
        workspace.write("good.txt", good.replace(" ", "\n"))
        workspace.write("bad.txt", bad.replace(" ", "\n"))
        return workspace.cli("blame", "--good", "good.txt", "--bad", "bad.txt", "--json", *command)

    return blame


def causes(result, key="causes"):
    assert result.status == 0, result.err
    return [tuple(each.values())[:4] for each in result.cells[-1][key]]


def numbered(add, *names):
    for name in names:
        for number in (1, 2, 3):
            add(name, f"{number}.0", f"N = {number}")


def test_each_part_gets_its_own_package_and_version(add, blame):
    numbered(add, "a", "b", "idle")
    code = "import a, b\nprint('x:', a.N > 1)\nprint('y:', a.N > 2)\nprint('z:', b.N > 2)"
    result = blame(code, "a==1.0 b==1.0 idle==1.0", "a==3.0 b==3.0 idle==3.0")
    assert causes(result) == [
        ("a", "1.0", "2.0", ["stdout:x"]),
        ("a", "2.0", "3.0", ["stdout:y"]),
        ("b", "2.0", "3.0", ["stdout:z"]),
    ]
    assert result.cells[-1]["remedy"]["install"] == ["a==1.0", "b==2.0"]


def test_one_part_with_two_causes(add, blame):
    numbered(add, "a", "b")
    result = blame("import a, b\nprint('x:', a.N > 1 or b.N > 2)", "a==1.0 b==1.0", "a==3.0 b==3.0")
    assert causes(result, "culprits") == [("a", "1.0", "2.0"), ("b", "2.0", "3.0")]


@pytest.mark.parametrize("command", [("--", "python", "run.py"), ("run.py",)], ids=["command", "script"])
def test_a_failure_that_hides_another(add, blame, command):
    numbered(add, "a", "b")
    code = "import a, b\nassert a.N < 2, 'too new'\nif b.N > 2:\n    raise KeyError('gone')"
    result = blame(code, "a==1.0 b==1.0", "a==3.0 b==3.0", command)
    assert causes(result, "culprits") == [("a", "1.0", "2.0"), ("b", "2.0", "3.0")]
    assert result.cells[-1]["remedy"]["install"] == ["a==1.0", "b==2.0"]


def test_a_package_that_only_breaks_a_mix_is_no_culprit(add, blame):
    numbered(add, "arrays")
    add("tables", "1.0", "import arrays\nN = 1\nif arrays.N > 1:\n    raise ValueError('dtype size changed')")
    for number in (2, 3):
        add("tables", f"{number}.0", f"import arrays\nN = {number}")
    result = blame("import tables\nassert tables.N < 3", "arrays==1.0 tables==1.0", "arrays==3.0 tables==3.0")
    assert causes(result) == [("tables", "2.0", "3.0", ["command"])]


@pytest.mark.parametrize("culprit", ["core", "front"])
def test_packages_that_pin_each_other_are_tried_apart(add, blame, culprit):
    numbered(add, "core")
    for number in (1, 2, 3):
        add("front", f"{number}.0", f"N = {number}", requires=[f"core=={number}.0"])
    code = f"import core, front\nprint('x:', {culprit}.N > 1)"
    result = blame(code, "front==1.0 core==1.0", "front==3.0 core==3.0")
    assert causes(result) == [(culprit, "1.0", "2.0", ["stdout:x"])]


def test_a_package_that_was_not_loaded_is_never_named(add, blame):
    numbered(add, "a")
    code = "import glob, site\nprint('x:', bool(glob.glob(site.getsitepackages()[0] + '/a-1*')))"
    result = blame(code, "a==1.0", "a==3.0")
    assert result.status == 3 and "not seen to load" in result.err


@pytest.mark.parametrize(
    ("code", "part"),
    [
        ("print('x:', a.N > 2)", "stdout:x"),
        ("time.sleep(4 * (a.N > 2))", "command (time)"),
        (
            "def leak():\n    kept = b'x' * (a.N > 2) * (300 << 20)\n    time.sleep(1)\nleak()",
            "command (peak memory)",
        ),
    ],
    ids=["answer", "slowdown", "leak"],
)
def test_a_script_that_exits_well_on_both(add, blame, code, part):
    numbered(add, "a")
    (found,) = causes(blame(f"import a, time\n{code}", "a==1.0", "a==3.0", ["run.py"]))
    assert found[:3] == ("a", "2.0", "3.0") and part in found[3]


def test_nothing_is_worse(add, blame):
    numbered(add, "a")
    result = blame("import a\nprint('x: 1')", "a==1.0", "a==3.0")
    assert result.status == 1 and "is no worse with bad.txt" in result.err
