"""How project/results/ and expected/ were made, with the reprogrid of commit b6e4793.

    PYTHONPATH=tests RELEASED_PYTHON tests/released/b6e4793/make.py PYTHON_WITH_ONLY_NUMPY

Never run it with later code, or edit what it wrote, to make a test pass.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from released import surface

PROJECT, EXPECTED = surface.LATEST / "project", surface.LATEST / "expected"
STORED = {
    "run": "run --json",
    "explain": "explain fused-double --release 2.0 --good 1.1 --json",
    "blame": "blame app.py --good good.txt --bad bad.txt --results results --json",
    "signoff-models": "signoff toy models --baseline 1.1 --candidate 2.0 --json",
}
NOT_STORED = {
    "signoff-drift": "signoff toy models/double.toy --baseline 1.0 --candidate 1.1 --json",
    "bisect": "bisect fused-double --bad 2.0 --json",
    "reduce": "reduce fused-double --release 2.0 --good 1.1 -o reduced --json",
    "triage": "triage models/double.toy --inputs models/inputs.npz --sdk toy --release 2.0 --good 1.1"
    " -o triaged --json",
    "list": "list --json",
}


def main(scratch):
    for folder in (EXPECTED, PROJECT / "results"):
        shutil.rmtree(folder, ignore_errors=True)
    EXPECTED.mkdir()
    project = surface.copy_project(scratch, PROJECT)
    env = surface.variables(scratch, sys.argv[1]) | surface.own_index(scratch)
    program = (sys.executable, "-c", surface.ON_A_NAMELESS_HOST)
    cli, outside = (surface.command_line(folder, env, program) for folder in (project, scratch))

    def ask(command):
        done = cli(command)
        keys = sorted(surface.keys(surface.json_lines(done.stdout)))
        assert keys, done
        return {"command": command, "status": done.returncode, "keys": keys}

    outputs = {name: ask(command) for name, command in STORED.items()}
    shutil.copytree(project / "results", PROJECT / "results")
    (EXPECTED / "report.json").write_text(outside("report --results project/results --format json").stdout)
    found = {
        "flags": {name: surface.flags(cli, name) for name in ["", *surface.commands(cli)]},
        "schemas": {name: surface.schema_keys(cli, name) for name in ("scenario", "sdk", "lab")},
        "python": surface.python_names(),
        "outputs": outputs | {name: ask(command) for name, command in NOT_STORED.items()},
    }
    (EXPECTED / "surface.json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
