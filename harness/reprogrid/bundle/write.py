"""A bundle is a folder that shows a failure with nothing but the SDK and numpy."""

import os
import pprint
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import Struct

from reprogrid.bisect.releases import Window
from reprogrid.bundle import packaging, readme
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.reference import reference_for
from reprogrid.formats.arrays import load_step, write_npz
from reprogrid.formats.case import Case, written
from reprogrid.formats.workload import Workload
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.model import many, mebibytes
from reprogrid.scenario.sdk import Release
from reprogrid.support import variables
from reprogrid.support.errors import BadInput
from reprogrid.verdict.compare import DEFAULT_TOLERANCE

_TEMPLATE = Path(__file__).with_name("templates") / "repro.py"
_TYPING_ONLY = re.compile(r"^TYPE_CHECKING = False\nif TYPE_CHECKING:\n(?:(?:    .*)?\n)+", re.MULTILINE)
_SIBLING = re.compile(r"from \.(\w+) import|from \. import (\w+)")


@dataclass(frozen=True)
class Good:
    """A release on which the result must pass."""

    release: Release
    setup: Setup


class Contents(Struct, frozen=True):
    case: Case
    setup: Setup
    good: Good | None
    signature: str
    reference: str | None
    attempts: int
    output: str = ""  # of repro.py on the bad release


def require_vacant(target: Path) -> None:
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise BadInput(f"{target} is in the way", "Give -o a new or empty folder.")
    nearest = next(place for place in (target.absolute(), *target.absolute().parents) if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise BadInput(f"{target} cannot be made in {nearest}", "Give -o a folder that you can write to.")


def write(folder: Path, contents: Contents, host: Host) -> None:
    """The data and repro.py: all that it takes to run."""
    case, cell = contents.case, contents.case.cell
    with scratch() as place:
        workload = written(case, place)
        files = case.format.copy(workload, folder) | _write_arrays(case, workload, folder, host)
    settings = pprint.pformat(_settings(contents, workload, files), width=100, sort_dicts=False)
    before, _, after = _TEMPLATE.read_text(encoding="utf-8").partition("SETTINGS = {}")
    after = _TYPING_ONLY.sub("", after.partition("\n")[2])
    (folder / "repro.py").write_text(
        f"{_TYPING_ONLY.sub('', before)}SETTINGS = {settings}\n{after}", encoding="utf-8"
    )
    if cell.sdk.probe and not case.workload.script:
        _copy_probe(cell.sdk.probe, folder / "drive_sdk.py")


def finish(
    folder: Path, contents: Contents, window: Window | None, original: str, stopped: str | None
) -> None:
    """Add what people and their tools read."""
    cell, good = contents.case.cell, contents.good
    releases = {"bad": (cell.release, contents.setup.environment)}
    if good:
        releases["good"] = (good.release, good.setup.environment)
    packaging.write(folder, releases, cell.image)
    text = readme.compose(
        folder,
        contents.case,
        releases,
        contents.signature,
        contents.output,
        contents.reference,
        window,
        original,
        stopped,
    )
    (folder / "README.md").write_text(text, encoding="utf-8")


def publish(draft: Path, target: Path) -> None:
    require_vacant(target)
    target.mkdir(parents=True, exist_ok=True)
    for entry in draft.iterdir():
        shutil.move(entry, target / entry.name)


def _copy_probe(probe: Path, copy: Path) -> None:
    """With the modules beside it that it imports, and without what only a type checker needs."""
    code = _TYPING_ONLY.sub("", probe.read_text(encoding="utf-8"))
    for dotted, plain in _SIBLING.findall(code):
        _copy_probe(probe.with_name(f"{dotted or plain}.py"), copy.with_name(f"{dotted or plain}.py"))
    copy.write_text(code.replace("from . import ", "import ").replace("from .", "from "), encoding="utf-8")


def _write_arrays(case: Case, workload: Workload, folder: Path, host: Host) -> dict[str, str]:
    if workload.script:  # it reads its own files
        return {}
    expected = reference_for(case.cell, workload, host).expected if case.model is None else workload.expected
    files = {}
    for key, steps in (("inputs", workload.inputs), ("expected", expected)):
        if steps:
            files[key] = f"{key}.npz"
            write_npz(folder / files[key], [load_step(step) for step in steps])
    return files


def _settings(contents: Contents, workload: Workload, files: dict[str, str]) -> dict[str, Any]:
    case = contents.case
    cell, row = case.cell, case.cell.row
    tolerance = workload.tolerance_for(row)
    threads = {name: str(row.sdk_threads) for name in ("OMP_NUM_THREADS", "REPROGRID_THREADS")}
    threads["OPENBLAS_NUM_THREADS"] = str(row.cores)
    told = variables.for_params(cell.params) | {"REPROGRID_DEVICE": row.need.kind} if row.script else {}
    return {
        "module": cell.sdk.recipe.module,
        "files": files,
        "outputs": list(workload.outputs),
        "failures": [
            {
                "kind": each.kind,
                "signal": each.signal,
                "phase": each.phase,
                "log": list(many(each.log)),
                "growth_mib": each.growth_mib,
            }
            for each in row.failures
        ],
        "accept": row.accept,
        "device": row.need.kind,
        "threads": row.sdk_threads,
        "options": row.options,
        "iterations": row.iterations,
        "tolerance": DEFAULT_TOLERANCE if tolerance is None else tolerance,
        "timeout": row.timeout,
        "attempts": contents.attempts,
        "memory_mib": mebibytes(row.limits.memory) if row.limits.memory else None,
        "stack_mib": mebibytes(row.limits.stack) if row.limits.stack else None,
        "env": threads
        | cell.sdk.recipe.env
        | cell.release.source.env
        | row.env
        | told
        | variables.NO_TELEMETRY,
    }
