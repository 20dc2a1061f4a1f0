"""`triage` of what does not fail by itself, with the stand-in SDK. Its 1.1 is the bad release."""

import os
import subprocess
import sys

import pytest
import yaml

from helpers import STANDINS

BAD = "(toy.__version__ == '1.1')"
IN_A_LOOP = f"""
    import random, toy

    def main():
        print("version", toy.__version__, "noise", random.random())
        for kind in ("a", "b", "c"):
            total = 14.0 if {BAD} and kind == "b" else 14
            print(f"{{kind}}: {{total}}")

    if __name__ == "__main__":
        main()
"""
CAUGHT = (
    "import toy\ntry:\n    toy.__version__.index('.0')\n    print('it works')\nexcept ValueError:\n    pass"
)
SUM = 'echo started\necho "sum: $((2 + $(echo $REPROGRID_RELEASE | grep -c 1.1)))"'
OTHER_FORMS = {
    "a shape": ("a.py", f"import numpy, toy\nnumpy.arange(4 + {BAD})", "minimal.py", "shape"),
    "an object": ("a.py", f"import toy\nprint(range(3 + {BAD}))", "minimal.py", "repr("),
    "an error that is caught": ("a.py", CAUGHT, "minimal.py", "works"),
    "a command's line": ("a.sh", SUM, "minimal.sh", "sum"),
    "a command's file": ("a.sh", f"{SUM} > out.txt", "minimal.py", "compare_saved"),
}


def triage(workspace, file, *arguments):
    return workspace.cli("triage", file, "--sdk", "toy", "--release", "1.1", "-o", "bug", *arguments)


def statuses(workspace, name="minimal.py"):
    """Of the repro on 1.0, 1.1 and 2.0."""
    runner = "bash" if name.endswith(".sh") else sys.executable
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    return [
        subprocess.run(
            [runner, name],
            cwd=workspace.root / "bug",
            env={"PATH": path, "PYTHONPATH": str(STANDINS / "toy"), "REPROGRID_RELEASE": release},
            capture_output=True,
        ).returncode
        for release in ("1.0", "1.1", "2.0")
    ]


def assert_found(workspace, result, name="minimal.py"):
    assert result.status == 0, result
    assert [result.cell[key] for key in ("last_good", "first_bad", "first_fixed")] == ["1.0", "1.1", "2.0"]
    assert statuses(workspace, name) == [0, 1, 0]
    (file,) = workspace.root.glob("bug/scenarios/*/scenario.yaml")
    assert yaml.safe_load(file.read_text())["matrix"][0]["fails"] == ["1.1"]
    return (workspace.root / "bug" / name).read_text()


def reduced(workspace, keys, name="minimal.py"):
    """Without the two bisections of a triage."""
    workspace.write("scenarios/case/scenario.yaml", f"{keys}\nmatrix: [{{sdk: toy}}]")
    result = workspace.cli("reduce", "case", "--release", "1.1", "--good", "1.0", "-o", "bug")
    assert result.status == 0 and statuses(workspace, name) == [0, 1, 0], result
    return (workspace.root / "bug" / name).read_text()


@pytest.mark.slow
def test_a_changed_answer_is_bisected_and_asserted(workspace):
    workspace.write("sent.py", IN_A_LOOP)
    minimal = assert_found(workspace, triage(workspace, "sent.py", "--good", "1.0", "--json"))
    assert "not as on 1.0" in minimal and not {"random", "for", "def"} & {*minimal.split()}


@pytest.mark.slow
@pytest.mark.parametrize(("file", "code", "name", "check"), OTHER_FORMS.values(), ids=OTHER_FORMS)
def test_a_repro_checks_whatever_has_changed(workspace, file, code, name, check):
    workspace.write(f"scenarios/case/{file}", code)
    assert check in reduced(workspace, f"script: {file}\nfailure: {{kind: wrong-result, than: 1.0}}", name)


def test_without_a_good_release_the_change_is_shown_with_the_command_that_follows_it(workspace):
    workspace.write("sent.py", "import toy\nprint('units:', 14 if toy.__version__ == '1.0' else 14.0)")
    result = triage(workspace, "sent.py")
    said = " ".join(result.err.split())
    assert result.status == 1 and "changes between 1.0 and 1.1" in said and "14.0 became 14" in said
    assert said.endswith("reprogrid triage --good 1.0 sent.py --sdk toy --release 1.1 -o bug")


@pytest.mark.slow
def test_a_test_file_is_run_as_tests_and_its_repro_needs_no_pytest(workspace):
    code = f"""
        import pytest, toy

        def test_always_fails():
            assert False

        @pytest.mark.parametrize("n", [1, 2])
        def test_sum(n, limit):
            assert n + {BAD} * (n == 2) == pytest.approx(n, abs=limit)
    """
    workspace.write("checks/sent.py", code)
    workspace.write("checks/conftest.py", "import pytest\n@pytest.fixture\ndef limit():\n    return 0.5")
    result = triage(workspace, "checks/sent.py", "--good", "1.0", "--json")
    assert "pytest" not in assert_found(workspace, result)
    assert result.cell["signature"] == "failed assertion in checks/sent.py::test_sum[2]"


@pytest.mark.slow
def test_a_test_that_cannot_do_without_pytest_keeps_it(workspace):
    workspace.write(
        "scenarios/case/test_a.py", f"import toy\ndef test_it(monkeypatch):\n    assert not {BAD}"
    )
    assert "pytest" in reduced(workspace, "command: test_a.py\nfailure: {kind: wrong-result, test: test_it}")


LOOP = "import time, toy\nkept = []\n{}:\n    kept.append(b'x' * (500_000 * {}))\n    time.sleep(0.01)"


@pytest.mark.slow
def test_a_leak_in_a_loop_without_an_end_is_bisected(workspace):
    workspace.write("sent.py", LOOP.format("while True", BAD))
    result = triage(workspace, "sent.py", "--timeout", "4", "--json", "--time-budget", "120")
    assert_found(workspace, result)
    assert result.cell["signature"] == "leak in run"


@pytest.mark.slow
def test_a_loop_that_runs_until_it_fails_passes_where_it_goes_on(workspace):
    code = f"import itertools, toy\nfor n in itertools.count():\n    assert not ({BAD} and n == 3)"
    workspace.write("sent.py", code)
    result = triage(workspace, "sent.py", "--json", "--time-budget", "45")
    assert (result.cell["failing"], result.cell["passing"]) == (["1.1"], ["1.0", "2.0"])


@pytest.mark.slow
@pytest.mark.parametrize("loop", ["while True", "for _ in range(100)"])
def test_a_list_that_fills_on_every_release_is_no_failure_and_no_hang(workspace, loop):
    workspace.write("sent.py", LOOP.format(loop, 1))
    result = triage(workspace, "sent.py", "--good", "1.0", "--timeout", "3", "--outcome", "more-memory")
    assert result.status == 1 and "nothing" in result.err, result


@pytest.mark.slow
def test_a_file_that_is_only_looked_for_is_blank_and_one_that_is_only_named_stays_home(workspace):
    code = f"import os, toy\nprint('named.txt')\nassert not (os.path.exists('mark' + 'er') and {BAD})"
    for name in ("named.txt", "marker"):
        workspace.write(f"jobs/{name}", "private")
    result = triage(workspace, workspace.write("jobs/sent.py", code), "--json")
    assert result.status == 0 and statuses(workspace) == [0, 1, 0], result
    files = [each for each in (workspace.root / "bug").rglob("*") if each.name in ("named.txt", "marker")]
    assert not any(b"private" in each.read_bytes() or each.name == "named.txt" for each in files)
