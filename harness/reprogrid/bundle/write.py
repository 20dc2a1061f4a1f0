"""A bundle is a folder that shows a failure with nothing but the SDK and numpy."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from reprogrid.bisect.releases import Window
from reprogrid.bundle import packaging, readme, runtime
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.reference import reference_for
from reprogrid.formats.arrays import write_npz
from reprogrid.formats.case import Case, written
from reprogrid.formats.workload import Workload
from reprogrid.runners.arrays import load_step
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.sdk import Release
from reprogrid.support.errors import BadInput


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
    runtime.write(folder, cell, workload, files, contents.attempts)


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
