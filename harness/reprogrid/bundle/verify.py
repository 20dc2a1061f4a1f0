"""Run a draft as its reader will: from a copy, and with none of the harness's variables."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs
from packaging.utils import canonicalize_name

from reprogrid.bundle import needs, variables
from reprogrid.environments.environment import Environment
from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.host import Host, Setup
from reprogrid.formats.workload import Workload
from reprogrid.runners import debugger
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Limits
from reprogrid.support.folders import copy_files
from reprogrid.support.text import one_line

PASS, THIS_FAILURE, SOMETHING_ELSE = 0, 1, 125

_READER = Path(__file__).with_name("templates") / "reader.py"
_OURS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ORT_DISABLE_TELEMETRY", "PYTHONUNBUFFERED", "LANG")
_OURS_TO_TELL = ("PARAM", "PHASE_FILE", "RELEASE", "THREADS", "ITERATIONS")


@dataclass(frozen=True)
class Run:
    status: int
    output: str
    environment: Environment  # with only the packages that the repro needs

    @property
    def last_line(self) -> str:
        return one_line(self.output.strip().rpartition("\n")[2])


def run(
    draft: Path,
    cell: Cell,
    setup: Setup,
    host: Host,
    attempts: int,
    *,
    named: bool = False,
    flags: Sequence[str] = (),
) -> Run:
    """`named` tells repro.py the release, for two that it could not tell apart: they share one Python."""
    is_users_own = bool(cell.release.source.interpreter)
    is_cpu = cell.row.need.kind == "cpu"
    # A reader with another device has to say which, as the lease does here.
    without = (
        ["REPROGRID_", "CUDA_VISIBLE_", "ROCR_"] if is_cpu else [f"REPROGRID_{n}" for n in _OURS_TO_TELL]
    )
    env = {"REPROGRID_RELEASE": cell.release.version} if named else {}
    contained = setup.runner.contained
    asked = {
        "without": [*_OURS, *without],
        "env": env if contained or is_users_own else env | {"PATH": _plain_path()},
        # An image has no gdb. The harness, which looks into it from outside, checks the frame.
        "flags": [*flags, "--no-frame"] if contained or not debugger.is_available() else [*flags],
        "imports": is_users_own,
    }
    with scratch() as folder:
        copy_files(draft, folder)
        shutil.copy(_READER, folder)
        (folder / "reader.json").write_text(json.dumps(asked), encoding="utf-8")
        workload = Workload(key="", folder=folder, script=_READER.name)
        seen = run_attempt(_bare(cell, attempts), workload, setup, host, None).observation
    output, _, last = seen.log.rstrip().rpartition("\n")
    if seen.exit_code != 0:
        return Run(SOMETHING_ELSE, f"{seen.log}\n{seen.reason}", setup.environment)
    told = json.loads(last)
    environment = _narrowed(setup.environment, told["imported"]) if is_users_own else setup.environment
    return Run(told["status"], output, environment)


def _bare(cell: Cell, attempts: int) -> Cell:
    """As a script scenario, which gives it the cell's container and leased device, and no setting."""
    replace, row = structs.replace, cell.row
    return replace(
        cell,
        row=replace(
            row, timeout=(row.timeout + 300) * attempts, limits=Limits(), env={}, failure=(), accept=None
        ),
        sdk=replace(cell.sdk, recipe=replace(cell.sdk.recipe, env={})),
        release=replace(cell.release, source=replace(cell.release.source, env={})),
        params={},
        compiled_with=None,
    )


def _plain_path() -> str:
    """Without the commands that the user, or reprogrid, installed for themselves."""
    gdb = os.path.dirname(shutil.which("gdb") or "")
    return os.pathsep.join(each for each in os.get_exec_path() if each == gdb or variables.is_standard(each))


def _narrowed(environment: Environment, imported: list[str]) -> Environment:
    """repro.py notes the names of modules, and the folders in which it looked for them."""
    folders = [each for each in imported if each.startswith("/")]
    names = needs.needed(set(imported), folders, environment.python_version or "3.0.0")
    kept = {name: each for name, each in environment.packages.items() if canonicalize_name(name) in names}
    return structs.replace(environment, packages=kept)
