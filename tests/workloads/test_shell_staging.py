"""What is staged for a command line or a shell script."""

import re
import shlex
from pathlib import Path

import pytest

from reprogrid.drafting.commands import PastedLine
from reprogrid.drafting.packages import installed
from reprogrid.scenario.project import Project
from reprogrid.support.folders import content_files
from reprogrid.workloads.command import of_command
from reprogrid.workloads.shell import as_script, shell_of

pytestmark = pytest.mark.unit


@pytest.fixture
def stage(workspace, own_cache, monkeypatch):
    monkeypatch.chdir(workspace.root)

    def staged(*words, build=None):
        folder, row = of_command(words, build, Project().sdk("onnxruntime"), Path("results"))
        return row, (folder / row.script).read_text(), set(map(str, content_files(folder))) - {row.script}

    return staged


def test_it_gets_what_it_names_and_what_those_name(workspace, stage):
    for name in ("part_1.bin", "vocab.txt", "data/a.wav", "notes.txt", "secret.txt"):
        workspace.write(name, "x")
    workspace.write("config.json", '{"vocab": "vocab.txt"}')
    workspace.write("run.sh", "# see notes.txt\ntool --config=config.json data part_$n.bin\n")
    assert stage("run.sh")[2] == {"config.json", "vocab.txt", "data/a.wav", "part_1.bin"}


def test_a_build_gets_its_headers_and_models_but_nothing_that_was_built_before(workspace, stage):
    workspace.write("src/main.cpp", '#include "util.h"\nauto path = "model.bin";')
    for name in ("src/util.h", "model.bin", "other.cpp", "Makefile", "build/CMakeCache.txt", "build/x.cpp"):
        workspace.write(name, "x")
    (workspace.root / "app").write_bytes(b"\x7fELF")
    row, _, files = stage("./app", build=f"g++ '{workspace.root}/src/main.cpp' -o app")
    assert (files, row.compile) == (
        {"src/main.cpp", "src/util.h", "model.bin"},
        "g++ './src/main.cpp' -o app",
    )
    assert stage("./app", build="make")[2] == files | {"other.cpp", "Makefile", "containers/toy/probe.py"}


def test_installs_do_not_run_and_their_packages_come_with_each_release(workspace, stage):
    lines = [
        "python3 -m venv env && source env/bin/activate",
        "python -m pip install -q -r all.txt onnxruntime-gpu==1.2 'onnx<1.14' -i https://example.invalid/x",
        "sudo apt-get -y install gdb",
        'pip list; python -c "import sklearn, os"',
    ]
    workspace.write("run.sh", "\n".join(lines))
    row, code, _ = stage("run.sh")
    assert code.splitlines() == ["true && true", "true", "true", lines[-1]]
    assert row.requires == ("onnx<1.14", "scikit-learn")


def test_a_script_that_names_a_file_above_it_still_starts_in_its_own_folder(workspace, stage):
    workspace.write("model.bin", "x")
    workspace.write("bug/run.sh", "#!/bin/sh\ntool ../model.bin\n")
    assert stage("bug/run.sh")[1:] == ("#!/bin/sh\ncd bug\ntool ../model.bin\n", {"model.bin"})


def test_a_full_path_becomes_relative_only_where_no_cd_can_change_its_meaning(workspace, stage):
    top = shlex.quote(str(workspace.root))
    assert stage(f"cd {top} && tool {top}/a")[1].endswith("cd '.' && tool '.'/a\n")
    assert stage(line := f"OLD={top}/a; cd /srv; tool $OLD")[1].endswith(f"{line}\n")


def test_a_variable_that_an_attempt_would_lack_stops_the_script(workspace, stage, monkeypatch):
    monkeypatch.setenv("LEVEL", "3")
    workspace.write(
        "run.sh", 'A=1; for n in 1; do tool "$OUT"/* $A/ $n/ ${B:-x}/ $PREFIX/ $FLAGS $LEVEL; done'
    )
    assert re.findall(r"(?m)^: .\$\{(\w+):\?", stage("run.sh")[1]) == ["OUT", "LEVEL"]


def test_tee_does_not_hide_a_status(stage):
    assert "set -o pipefail" in stage("tool 2>&1 | tee log >/dev/null")[1]
    assert "pipefail" not in stage("tool | tee log; yes | head -1")[1]


def test_a_builder_runs_only_for_a_file_that_is_missing(workspace, stage):
    workspace.write("build.py", 'import onnx\nsave("""\n"""), "model.bin")')
    assert (stage("tool", "model.bin")[0].build, stage("tool", "model.bin")[0].requires) == ("build.py", None)
    workspace.write("model.bin", "x")
    assert stage("tool", "model.bin")[0].build is None


@pytest.mark.parametrize(
    ("first", "shell"),
    [
        ("#!/bin/sh", "sh"),
        ("#! /usr/bin/env -S bash -eu\r", "bash -eu"),
        ("#!/bin/shy", "bash"),
        ("a", "bash"),
    ],
)
def test_the_first_line_names_the_shell(tmp_path, first, shell):
    (tmp_path / "run.sh").write_text(f"{first}\ntool\n")
    assert shell_of(tmp_path / "run.sh") == tuple(shell.split())


def test_a_typed_word_may_name_the_prefix_and_nothing_else():
    assert as_script(("$PREFIX/bin/tool", "$HOME")).splitlines()[1] == "\"$PREFIX\"'/bin/tool' '$HOME'"


@pytest.mark.parametrize(
    "line",
    [
        "pip install --timeout 60 --trusted-host mirror.invalid --find-links wheels --target libs six",
        "pip install --only-binary scipy --no-binary lxml --upgrade-strategy eager --no-index six",
        "pip install --constraint pins.txt --cache-dir cache --no-cache-dir six",
        "uv pip install -p 3.11 -n six",
    ],
)
def test_an_options_value_is_no_package_to_install(workspace, stage, line):
    workspace.write("run.sh", line)
    assert stage("run.sh")[0].requires == ("six",)
    assert list(installed([PastedLine(line)])) == [("six", None)]
