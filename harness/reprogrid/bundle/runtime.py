"""A bundle's code: repro.py, the SDK's probe, and the very modules with which the harness runs and judges."""

import ast
import pprint
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import structs, to_builtins

from reprogrid.bundle import timed, variables
from reprogrid.bundle.privacy import Masker
from reprogrid.environments.environment import Environment
from reprogrid.execution.jobs import HOST_CPU, criteria, job_for
from reprogrid.execution.timing import PATIENCE, with_one_thread
from reprogrid.formats.workload import Workload
from reprogrid.runners.attempt import description
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import PACKAGE, PROBES
from reprogrid.workloads.registry import kind_of

# These run on Python 3.5, and import only each other. The list in pyproject.toml must agree.
CARRIED = (
    *(
        f"probes/{name}.py"
        for name in ("attempt", "command", "events", "inference", "script", "supervisor", "usage")
    ),
    *(f"probes/{name}.py" for name in ("later_calls", "stopwatch", "timing")),
    *(
        f"runners/{name}.py"
        for name in ("arrays", "channel", "debugger", "log", "progress", "turns", "watchdog")
    ),
    *(
        "probes/gpu.py",
        "probes/hooks.py",
        "probes/pools.py",
        "probes/prefix.py",
        "runners/gpu_watch.py",
        "runners/nvml.py",
        "verdict/gpu_use.py",
        "verdict/growth.py",
        "verdict/memcheck.py",
        "verdict/shell.py",
    ),
    *(f"support/{name}.py" for name in ("frozen", "patterns", "text")),
    *(f"verdict/{name}.py" for name in ("compare", "judge", "observation", "signature", "speed", "symptoms")),
)
_TEMPLATE = Path(__file__).with_name("templates") / "repro.py"
_TYPING_ONLY = re.compile(r"^TYPE_CHECKING = False\nif TYPE_CHECKING:\n(?:(?:    .*)?\n)+", re.MULTILINE)
_SIBLINGS = re.compile(r"^from \. import (.+)$", re.MULTILINE)


def write(
    folder: Path,
    cells: Sequence[Cell],
    workload: Workload,
    files: dict[str, str],
    attempts: int,
    figures: timed.Timed | None = None,
) -> None:
    """The first cell is the one that fails. `files` names the folder's data, by its keys in a scenario."""
    chosen = (
        _for_timing(cells, workload, files, figures)
        if figures
        else _settings(cells, workload, files, attempts)
    )
    settings = pprint.pformat(chosen, width=100, sort_dicts=False)
    before, _, after = _TEMPLATE.read_text(encoding="utf-8").partition("SETTINGS = {}")
    code = f"{_TYPING_ONLY.sub('', before)}SETTINGS = {settings}\n{after.partition(chr(10))[2]}"
    (folder / "repro.py").write_text(code, encoding="utf-8")
    for name in CARRIED:
        _carry(name, folder)
    if figures:
        shutil.copyfile(_TEMPLATE.with_name("interleaved.py"), folder / "supervisor/interleaved.py")
    if (probe := cells[0].sdk.probe) and kind_of(workload).is_probed:
        # Some built-in probes share a module. Beside repro.py, one called openvino would hide the SDK.
        code = _TYPING_ONLY.sub("", probe.read_text(encoding="utf-8"))
        if probe.is_relative_to(PROBES):
            _carry_siblings(probe, folder)
            code = _SIBLINGS.sub(r"from supervisor.probes.sdks import \1", code)
        (folder / "drive_sdk.py").write_text(code, encoding="utf-8")
        if not probe.is_relative_to(PROBES):
            Masker.of(cells).file(folder / "drive_sdk.py")


def files_of(folder: Path) -> dict[str, str]:
    """The `files` that its repro.py was written with."""
    module = ast.parse((folder / "repro.py").read_bytes())
    settings = next(each.value for each in module.body if isinstance(each, ast.Assign))
    assert isinstance(settings, ast.Dict)
    return dict(ast.literal_eval(settings.values[0]))


def carry_comparer(folder: Path) -> None:
    """For a script that compares arrays as the harness does."""
    for name in ("support/frozen.py", "verdict/compare.py", "verdict/growth.py", "verdict/observation.py"):
        _carry(name, folder)


def _carry_siblings(probe: Path, folder: Path) -> None:
    for name in re.findall(r"\w+", " ".join(_SIBLINGS.findall(probe.read_text(encoding="utf-8")))):
        _carry(f"probes/sdks/{name}.py", folder)
        _carry_siblings(probe.with_name(f"{name}.py"), folder)


def _carry(name: str, folder: Path) -> None:
    copy = folder / "supervisor" / name
    copy.parent.mkdir(parents=True, exist_ok=True)
    for package in Path(name).parents:
        (folder / "supervisor" / package / "__init__.py").touch()
    shutil.copyfile(PACKAGE / name, copy)


def _for_timing(
    cells: Sequence[Cell], workload: Workload, files: dict[str, str], figures: timed.Timed
) -> dict[str, Any]:
    """The settings with which the harness took its figures."""
    row, threads = cells[0].row, figures.measure.threads
    row = structs.replace(row, threads=threads, timeout=row.timeout * PATIENCE)
    settings = _settings([structs.replace(cell, row=row) for cell in cells], workload, files, 1)
    counts = with_one_thread((threads,), figures.phases) if row.need.kind == "cpu" else (threads,)
    settings["job"] |= {"timed": figures.phases, "timed_threads": counts}
    return settings | {"timed": timed.settings(figures, cells[1])}


def _settings(
    cells: Sequence[Cell], workload: Workload, files: dict[str, str], attempts: int
) -> dict[str, Any]:
    cell, row, masker = cells[0], cells[0].row, Masker.of(cells)
    job = job_for(cell, workload, Environment(id="", label="", python=""), HOST_CPU)
    releases = {each.release.version: variables.of_release(each, masker) for each in cells}
    # repro.py fills in the paths, which differ on its reader's machine.
    own = dict.fromkeys(("probe", "script", "model", "weights", "inputs", "sandbox")) | {
        **dict.fromkeys(("command", "project", "home", "observe", "laid_over")),  # a script starts a command
        "device": row.need.kind,
        "compile": job.task.compile and masker.text(job.task.compile),
        "options": masker.data(row.options),
        "patterns": [list(map(masker.pattern, group)) for group in job.patterns],
    }
    # Asking costs an import, and a built-in probe does not read REPROGRID_RELEASE.
    is_built_in = kind_of(workload).is_probed and cell.sdk.probe and cell.sdk.probe.is_relative_to(PROBES)
    differ = any(env != releases[cell.release.version] for env in releases.values())
    return {
        "files": files,
        "failures": [
            vars(f) | {"log": list(map(masker.pattern, f.log)), "than": None} for f in criteria(row).failures
        ],
        "accept": row.accept and masker.pattern(row.accept),
        "rules": {
            "precision": workload.precision,
            "tolerance": row.tolerance,
            "outputs": to_builtins(row.outputs),
        },
        "attempts": attempts,
        "env": variables.common(cell, job.task.iterations, masker),
        "bad": cell.release.version,
        "releases": releases,
        "ask_version": differ or not is_built_in,
        "defaults": variables.of_device(cell),
        "job": description(job, contained=False) | own,
    }
