"""Command lines, shell scripts and compiled programs, on a stand-in SDK."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from helpers import STANDINS

# A tool of the SDK's. On 1.1 it dies of --fuse, and it needs --input on every release.
TOOL = """
    import ctypes, sys, toy

    if "--input" not in sys.argv or "--fuse=twice" in sys.argv:
        sys.exit("tool: error: bad arguments")
    if toy.__version__ == "1.1" and "--fuse" in sys.argv:
        ctypes.string_at(0)
"""
PROGRAM = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>

    static int unused(int n) { return n + 1; }

    int main(void) {
        printf("starting %d\\n", unused(1));
        if (!strcmp(RELEASE, "1.1")) {
            fprintf(stderr, "the corner is %d, not 4\\n", 2);
            return 3;
        }
    }
"""
# It does not compile against 1.0.
BUILD = '[ "$REPROGRID_RELEASE" != 1.0 ] && cc -w main.c -DRELEASE=\\"$REPROGRID_RELEASE\\" -o app'


def triage(workspace, *arguments):
    result = workspace.cli("triage", "--sdk", "toy", "--release", "1.1", "-o", "out", "--json", *arguments)
    assert result.status == 0, result.err
    return result.cell


def statuses(bundle, *command):
    """On the bad release, and on a good one."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    return [
        subprocess.run(
            command,
            cwd=bundle,
            env={
                "TOY_VERSION": each,
                "REPROGRID_RELEASE": each,
                "PYTHONPATH": str(STANDINS / "toy"),
                "PATH": path,
            },
        ).returncode
        for each in ("1.1", "2.0")
    ]


def edges(found):
    return [found[key] for key in ("last_good", "first_bad", "first_fixed")]


def test_a_command_is_bisected_on_its_programs_own_error(workspace):
    check = 'import toy; toy.__version__ == "1.1" and toy.absent; toy.__version__ == "1.0" and 1 / 0'
    found = workspace.cli(
        "bisect", "--sdk", "toy", "--bad", "1.1", "--json", "--", "python", "-c", check
    ).cells[-1]
    assert (edges(found), found["skipped"]) == ([None, "1.1", "2.0"], ["1.0"])
    assert "has no attribute" in next(iter(found["signatures"])) and not (workspace.root / "results").exists()


def test_a_shell_script_gets_a_bundle_with_fewer_lines(workspace):
    workspace.write("run.sh", "mkdir out\n[ $REPROGRID_RELEASE != 1.1 ]\n")
    triage(workspace, "run.sh", "--good", "1.0")
    assert (workspace.root / "out/minimal.sh").read_text().splitlines()[1:] == [
        "[ $REPROGRID_RELEASE != 1.1 ]"
    ]


@pytest.mark.slow
def test_a_command_line_keeps_only_the_flags_that_matter(workspace):
    workspace.write("tool.so.txt", TOOL)
    workspace.write("private.txt", "never opened")
    command = ["python", "tool.so.txt", "--seed", "7", "--fuse", "--log", "private.txt", "--input"]
    found = triage(workspace, "--", *command)
    assert edges(found) == ["1.0", "1.1", "2.0"] and "SIGSEGV" in found["signature"]
    bundle = workspace.root / "out"
    assert (bundle / "minimal.sh").read_text().splitlines()[1:] == ["python tool.so.txt --fuse --input"]
    assert not list(bundle.rglob("private.txt")) and "Not verified" not in (bundle / "README.md").read_text()
    assert statuses(bundle, "sh", "minimal.sh") == [139, 0]
    assert statuses(bundle, sys.executable, "repro.py") == [1, 0]


@pytest.mark.slow
def test_a_script_that_goes_on_after_a_crash_loses_its_other_lines(workspace, tmp_path):
    workspace.write("tool.txt", TOOL)
    kept = workspace.write("kept.txt", "mine")
    lines = [
        "pip install toy==1.1",
        "# so that nothing stale is left",
        "rm -f kept.txt",
        f"date > {tmp_path}/when.txt",
        "for n in 1 2; do",
        "  python tool.txt --input --threads $n \\",
        "    --fuse | tee log.txt",
        "done",
        "echo done",
    ]
    (workspace.root / "run.sh").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    found = triage(workspace, "run.sh")
    assert edges(found) == ["1.0", "1.1", "2.0"] and kept.read_text() == "mine"
    lines = (workspace.root / "out/minimal.sh").read_text().splitlines()
    assert [each.replace("\\", "").split() for each in ["".join(lines[1:])]] == [
        ["python", "tool.txt", "--input", "--fuse"]
    ]


@pytest.mark.slow
def test_a_program_is_built_for_each_release_and_its_source_shrinks(workspace):
    workspace.write("main.c", PROGRAM)
    found = triage(workspace, "--build", BUILD, "--", "./app")
    assert (edges(found), found["skipped"]) == ([None, "1.1", "2.0"], ["1.0"])
    assert "the corner is" in found["signature"] and not (workspace.root / "app").exists()
    bundle = workspace.root / "out"
    source = (bundle / "main.c").read_text()
    assert "unused" not in source and "strcmp" in source
    assert statuses(bundle, "sh", "minimal.sh") == [3, 0]
    assert statuses(bundle, sys.executable, "repro.py") == [1, 0]
    scenario = Path(workspace.root, found["scenario_folder"])
    assert yaml.safe_load((scenario / "scenario.yaml").read_text())["compile"] == BUILD
    assert workspace.run(scenario, "--release", "1.1", "--release", "2.0").verdicts() == {
        "1.1": "reproduced",
        "2.0": "pass",
    }


@pytest.mark.slow
def test_make_never_takes_what_another_release_built_as_done(workspace):
    workspace.write(
        "main.c", '#include <string.h>\nint main(void) { return strcmp(RELEASE, "1.1") ? 0 : 3; }\n'
    )
    (workspace.root / "Makefile").write_text(
        'app: main.c\n\t@cc main.c -DRELEASE=\\"$$REPROGRID_RELEASE\\" -o app\n'
    )
    subprocess.run(["make"], cwd=workspace.root, env=os.environ | {"REPROGRID_RELEASE": "1.1"}, check=True)
    assert edges(triage(workspace, "--build", "make", "--", "./app")) == ["1.0", "1.1", "2.0"]
    assert statuses(workspace.root / "out", "sh", "minimal.sh") == [3, 0]


@pytest.mark.slow
def test_a_command_that_only_prints_another_answer_fails(workspace):
    line = 'date; python -c \'import toy; print("total:", 5 if toy.__version__ == "1.1" else 4)\' | cat'
    found = triage(workspace, "--good", "1.0", "--", line)
    assert edges(found) == ["1.0", "1.1", "2.0"]
    assert statuses(workspace.root / "out", "sh", "minimal.sh") == [1, 0]
    assert "date" not in (workspace.root / "out/minimal.sh").read_text()


@pytest.mark.slow
def test_a_scenarios_command_is_reduced_as_a_shell_script(workspace):
    workspace.write("scenarios/case/tool.txt", TOOL)
    keys = "command: python tool.txt -v --input --fuse\nfailure: {kind: crash}\nmatrix: [{sdk: toy}]"
    workspace.write("scenarios/case/scenario.yaml", keys)
    result = workspace.cli("reduce", "case", "--release", "1.1", "--good", "2.0", "-o", "out")
    assert result.status == 0, result.err
    assert (workspace.root / "out/minimal.sh").read_text().endswith("python tool.txt --input --fuse\n")


@pytest.mark.slow
def test_a_hang_under_the_shell_is_followed(workspace):
    workspace.write("run.sh", "mkdir out\nif [ $REPROGRID_RELEASE = 1.1 ]; then\n  sleep 1000\nfi\n")
    found = triage(workspace, "run.sh", "--timeout", "2")
    assert edges(found) == ["1.0", "1.1", "2.0"] and "hang" in found["signature"]
    assert "mkdir" not in (workspace.root / "out/minimal.sh").read_text()


@pytest.mark.slow
def test_with_no_good_release_a_check_of_its_own_is_not_edited(workspace):
    workspace.write("run.sh", 'echo 1 > n\n[ "$(cat n)" = 2 ] || { echo "the sum is wrong" >&2; exit 1; }\n')
    found = triage(workspace, "run.sh")
    assert found["before"] == found["after"] and "its own check" in found["stopped"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--", "no-such-tool", "--flag"], 3, "no-such-tool: command not found"),
        (["--", "ls $OUT/ | wc"], 3, "OUT: is not set. Give it with --env"),
        (["--build", "cc absent.c", "--", "./a.out"], 3, "absent.c"),
        (["--build", "make", "main.c"], 2, "-- ./app"),
        (["tool", "main.c"], 2, "Put -- before a command"),
    ],
)
def test_what_never_started_is_no_failure_of_the_sdks(workspace, arguments, status, said):
    workspace.write("main.c", PROGRAM)
    result = workspace.cli("triage", "--sdk", "toy", "--release", "1.1", "-o", "out", *arguments)
    assert (result.status, said in result.err) == (status, True), result.err
