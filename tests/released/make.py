"""How project/results/, project/repro/ and expected/ were made, with the reprogrid of commit 301f250.

    PYTHONPATH=tests RELEASED_PYTHON tests/released/make.py PYTHON_WITH_ONLY_NUMPY

Never run it with later code, or edit what it wrote, to make a test pass: these files stand for
those that users already have.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import surface
from surface import EXPECTED, PROJECT

MADE = ("results", "repro")


def main(scratch):
    for folder in (EXPECTED, *(PROJECT / name for name in MADE)):
        shutil.rmtree(folder, ignore_errors=True)
    EXPECTED.mkdir()
    project, env = surface.copy_project(scratch), surface.variables(scratch, sys.argv[1])
    program = (sys.executable, "-c", surface.ON_A_NAMELESS_HOST)
    cli, outside = (surface.command_line(folder, env, program) for folder in (project, scratch))
    outputs = {}

    def ask(name, command):
        done = cli(command)
        keys = sorted(surface.keys(surface.json_lines(done.stdout)))
        outputs[name] = {"status": done.returncode, "keys": keys}
        return done.stdout

    cli("run")
    ask("reduce", surface.JSON_COMMANDS["reduce"])
    for name, command in surface.SIGNOFFS.items():
        (EXPECTED / f"signoff-{name}.json").write_text(ask(name, command))
    (EXPECTED / "report-in-project.json").write_text(cli("report --format json").stdout)
    for ending in ("json", "xml", "md", "txt"):
        outside(f"report --results project/results -o report.{ending}").check_returncode()
        shutil.copy(scratch / f"report.{ending}", EXPECTED)
    for name in MADE:
        shutil.copytree(project / name, PROJECT / name, ignore=shutil.ignore_patterns("__pycache__"))

    for name, command in surface.JSON_COMMANDS.items():
        if name not in outputs:
            ask(name, command)
    found = {
        "flags": {name: surface.flags(cli, name) for name in ["", *surface.commands(cli)]},
        "schemas": {name: surface.schema_keys(cli, name) for name in ("scenario", "sdk", "lab")},
        "python": surface.python_names(),
        "outputs": outputs,
        "statuses": {command: cli(command).returncode for command in surface.STATUS_COMMANDS},
    }
    (EXPECTED / "surface.json").write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
