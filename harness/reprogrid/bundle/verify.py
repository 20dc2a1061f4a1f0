"""Run a draft as its reader will: from a copy, and with none of the harness's variables."""

import json
import os
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import structs
from packaging.utils import canonicalize_name

from reprogrid.bundle import needs, variables
from reprogrid.bundle.contents import Contents
from reprogrid.environments.environment import Environment
from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.timing import PATIENCE
from reprogrid.formats.notebook import needs_ipython
from reprogrid.formats.workload import Workload
from reprogrid.runners import debugger
from reprogrid.runners.result import AttemptResult
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Limits, mebibytes
from reprogrid.support.folders import copy_files
from reprogrid.support.text import one_line
from reprogrid.support.variables import NO_TELEMETRY

PASS, THIS_FAILURE, SOMETHING_ELSE = 0, 1, 125

_READER = Path(__file__).with_name("templates") / "reader.py"
_AS_COPIED = "reprogrid_reader.py"  # beside a script's own modules
_IN_A_SHELL = "reprogrid_reader.sh"
_ROOM = 4  # times the limit of memory
_OURS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ORT_DISABLE_TELEMETRY", "PYTHONUNBUFFERED", "LANG")
_OURS_TO_TELL = ("PARAM", "PHASE_FILE", "RELEASE", "THREADS", "ITERATIONS")


@dataclass(frozen=True)
class ReproRun:
    status: int
    output: str
    environment: Environment  # with only the packages that the repro needs

    @property
    def last_line(self) -> str:
        return one_line(self.output.strip().rpartition("\n")[2])


def run(draft: Path, contents: Contents, cell: Cell, host: Host, attempts: int, *flags: str) -> ReproRun:
    """On one of the contents' cells."""
    setup, bad = host.setup(cell), contents.case.cell
    is_users_own = bool(cell.release.source.interpreter or cell.release.pins)
    # repro.py cannot tell apart two releases that share one Python.
    is_twin = setup.environment.python == host.setup(bad).environment.python and not setup.environment.image
    env = {"REPROGRID_RELEASE": cell.release.version} if is_twin and cell.release != bad.release else {}
    # An image has no gdb. The harness, which looks into it from outside, checks the frame.
    lacks_gdb = setup.runner.contained or not debugger.is_available()
    asked = {"script": None, "flags": [*flags, *["--no-frame"] * lacks_gdb], "imports": is_users_own}
    with scratch() as folder:
        copy_files(draft, folder)
        workload = _reader(folder, cell, setup, env, asked)
        bare = _bare(cell, (cell.row.timeout + 300) * attempts, Limits())
        seen = run_attempt(bare, workload, setup, host, None, own_sanitizer=True).observation
    output, _, last = seen.log.rstrip().rpartition("\n")
    if seen.exit_code != 0:
        return ReproRun(SOMETHING_ELSE, f"{seen.log}\n{seen.reason}", setup.environment)
    told = json.loads(last)
    environment = setup.environment
    if needs_ipython(draft):
        environment = structs.replace(environment, packages=environment.packages | environment.for_notebook)
    environment = _narrowed(environment, told["imported"]) if is_users_own else environment
    return ReproRun(told["status"], output, environment)


def run_against_good(draft: Path, contents: Contents, host: Host) -> ReproRun | None:
    """A slowdown's `repro.py --against`. None in a container, which has only its own Python."""
    bad, good = map(host.setup, contents.cells)
    if bad.runner.contained or good.runner.contained:
        return None
    return run(draft, contents, contents.case.cell, host, 10 * PATIENCE, "--against", good.environment.python)


def run_alone(
    script: Path, cell: Cell, host: Host, env: Mapping[str, str], timeout: float, *, traced: bool
) -> AttemptResult:
    """As `python script`, in a copy of its folder. Only its observation has a meaning."""
    setup, memory = host.setup(cell), cell.row.limits.memory
    workload = _reader(script.parent, cell, setup, {**NO_TELEMETRY, **env}, {"script": script.name})
    if script.suffix == ".sh":  # so that the harness looks under the shell for what failed
        script.chmod(0o755)
        script.with_name(_IN_A_SHELL).write_text(
            f"#!/bin/sh\nexec {shlex.quote(setup.environment.python)} {_AS_COPIED}\n"
        )
        workload = structs.replace(workload, script=_IN_A_SHELL)
    # It has to fail by itself, but must not take the machine with it.
    limits = Limits(memory=f"{_ROOM * mebibytes(memory):.0f}" if memory else None)
    return run_attempt(
        _bare(cell, timeout, limits), workload, setup, host, None, native_stack=traced, own_sanitizer=True
    )


def _reader(
    folder: Path, cell: Cell, setup: Setup, env: Mapping[str, str], asked: dict[str, Any]
) -> Workload:
    # A reader with another device has to say which, as the lease does here.
    without = (
        ["REPROGRID_", "CUDA_VISIBLE_", "ROCR_"]
        if cell.row.need.kind == "cpu"
        else [f"REPROGRID_{name}" for name in _OURS_TO_TELL]
    )
    path = {} if setup.runner.contained or cell.release.source.interpreter else {"PATH": _plain_path()}
    asked = asked | {"without": [*_OURS, *without], "env": {**path, **env}}
    shutil.copy(_READER, folder / _AS_COPIED)
    (folder / "reprogrid_reader.json").write_text(json.dumps(asked), encoding="utf-8")
    return Workload(key="", folder=folder, script=_AS_COPIED)


def _bare(cell: Cell, timeout: float, limits: Limits) -> Cell:
    """As a script scenario, which gives it the cell's container and leased device, and no setting."""
    replace = structs.replace
    return replace(
        cell,
        row=replace(
            cell.row,
            timeout=timeout,
            watch=None,
            limits=limits,
            env={},
            failure=(),
            accept=None,
            compile=None,
            sanitize=cell.row.is_sanitized,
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
