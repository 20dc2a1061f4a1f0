"""A bundle's code: repro.py, the SDK's probe, and the very modules with which the harness runs and judges."""

import pprint
import re
import shutil
from pathlib import Path
from typing import Any

from reprogrid.environments.environment import Environment
from reprogrid.execution.jobs import HOST_CPU, job_for, question
from reprogrid.formats.workload import Workload
from reprogrid.runners.attempt import description
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import PACKAGE
from reprogrid.support import variables

# These run on Python 3.5, and import only each other. The list in pyproject.toml must agree.
CARRIED = (
    *(f"probes/{name}.py" for name in ("attempt", "events", "inference", "keeper", "script", "usage")),
    *(f"runners/{name}.py" for name in ("arrays", "channel", "debugger", "log", "progress", "watchdog")),
    *(f"support/{name}.py" for name in ("frozen", "patterns", "text")),
    *(f"verdict/{name}.py" for name in ("compare", "judge", "observation", "signature", "symptoms")),
)
_TEMPLATE = Path(__file__).with_name("templates") / "repro.py"
_TYPING_ONLY = re.compile(r"^TYPE_CHECKING = False\nif TYPE_CHECKING:\n(?:(?:    .*)?\n)+", re.MULTILINE)
_SIBLING = re.compile(r"from \.(\w+) import|from \. import (\w+)")


def write(folder: Path, cell: Cell, workload: Workload, files: dict[str, str], attempts: int) -> None:
    """`files` has the names of the data in the folder, by their keys in a scenario."""
    settings = pprint.pformat(_settings(cell, workload, files, attempts), width=100, sort_dicts=False)
    before, _, after = _TEMPLATE.read_text(encoding="utf-8").partition("SETTINGS = {}")
    code = f"{_TYPING_ONLY.sub('', before)}SETTINGS = {settings}\n{after.partition(chr(10))[2]}"
    (folder / "repro.py").write_text(code, encoding="utf-8")
    for name in CARRIED:
        copy = folder / "supervisor" / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        for package in (copy.parent, copy.parent.parent):
            (package / "__init__.py").touch()
        shutil.copyfile(PACKAGE / name, copy)
    if cell.sdk.probe and not workload.script:
        _copy_probe(cell.sdk.probe, folder / "drive_sdk.py")


def _copy_probe(probe: Path, copy: Path) -> None:
    """With the modules beside it that it imports, and without what only a type checker needs."""
    code = _TYPING_ONLY.sub("", probe.read_text(encoding="utf-8"))
    for dotted, plain in _SIBLING.findall(code):
        _copy_probe(probe.with_name(f"{dotted or plain}.py"), copy.with_name(f"{dotted or plain}.py"))
    copy.write_text(code.replace("from . import ", "import ").replace("from .", "from "), encoding="utf-8")


def _settings(cell: Cell, workload: Workload, files: dict[str, str], attempts: int) -> dict[str, Any]:
    row = cell.row
    job = job_for(cell, workload, Environment(id="", label="", python=""), HOST_CPU)
    # repro.py fills in the paths, which differ on its reader's machine.
    paths = dict.fromkeys(("probe", "script", "model", "weights", "inputs"))
    env = {name: value for name, value in job.env.items() if value not in workload.files.values()}
    threads = {name: str(row.sdk_threads) for name in ("OMP_NUM_THREADS", "REPROGRID_THREADS")}
    return {
        "files": files,
        "failures": [vars(each) for each in question(cell.row).failures],
        "accept": row.accept,
        "rules": {"precision": workload.precision, "tolerance": row.tolerance},
        "attempts": attempts,
        "env": threads | env | {"REPROGRID_DEVICE": row.need.kind} | variables.NO_TELEMETRY,
        "job": description(job, contained=False) | paths | {"device": row.need.kind},
    }
