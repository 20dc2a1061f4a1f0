"""What `bisect` takes for one failure, and what it says of the releases that it left out."""

import pytest

from helpers import TOY_SDK

EDGES = ("last_good", "first_bad", "last_bad", "first_fixed")
# Each release has a list of signals, and takes the next one at each attempt. 0 is a pass.
BY_TURNS = """
import os, toy
with open({folder!r} + toy.__version__, "a") as file:
    turn = file.tell()
    file.write(".")
signals = {signals!r}[toy.__version__]
os.kill(os.getpid(), signals[turn % len(signals)])
"""


@pytest.fixture
def bisect(workspace, tmp_path):
    def bisect(signals, *flags, releases="*"):
        by_release = {f"{number}.0": each for number, each in enumerate(signals, 1)}
        workspace.write("containers/toy/sdk.yaml", TOY_SDK.replace("1.0, 1.1, 2.0", ", ".join(by_release)))
        code = BY_TURNS.format(folder=f"{tmp_path}/turns-", signals=by_release)
        workspace.script(code, row=f"sdk: toy, releases: {releases!r}")
        return workspace.cli("bisect", "case", "-j", "1", *flags)

    return bisect


@pytest.mark.slow
def test_a_second_failure_is_named_and_stays_out_of_the_window(bisect):
    bad_range = bisect([[0], [11], [6], [0]], "--bad", "2.0", "--json").cells[-1]
    assert [bad_range[key] for key in EDGES] == ["1.0", "2.0", "2.0", "4.0"]
    assert bad_range["signatures"] == {"SIGSEGV in run": ["2.0"]}
    assert (bad_range["other_failures"], bad_range["skipped"]) == ({"SIGABRT in run": ["3.0"]}, ["3.0"])
    assert (bad_range["exact_start"], bad_range["exact_end"]) == (True, False)


@pytest.mark.slow
def test_forms_that_one_release_shows_by_turns_are_one_failure(bisect):
    said = bisect([[11], [6, 6, 6, 11], [6]], "--bad", "1.0").out
    assert "Still fails in 3.0" in said and "Another failure" not in said
    assert "several signatures: SIGSEGV in run (1.0, 2.0); SIGABRT in run (2.0, 3.0)" in said


@pytest.mark.slow
def test_releases_that_the_row_leaves_out_make_the_edge_a_range(bisect):
    said = bisect([[0], [6], [6], [11]], "--bad", "3.0", releases=["1.0", "3.0", "4.0"]).out
    assert "Broke between 1.0, which passes, and 3.0" in said
    assert "Another failure, not counted as this one: SIGSEGV in run (4.0)" in said


@pytest.mark.slow
def test_a_crash_at_another_place_is_another_failure(workspace):
    code = "import os, toy\n" + "".join(f"toy.__version__ == {r!r} and os.abort()\n" for r in ("1.1", "2.0"))
    workspace.script(code, row="sdk: toy")
    bad_range = workspace.cli("bisect", "case", "--bad", "1.1", "--json").cells[-1]
    assert [bad_range[key] for key in EDGES] == ["1.0", "1.1", "1.1", None]
    ((name, releases),) = bad_range["other_failures"].items()
    assert "line 3 of the script" in name and releases == ["2.0"]
