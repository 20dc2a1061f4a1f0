"""A bundle is a folder that shows a failure with nothing but the SDK and numpy."""

import re
import shutil
from pathlib import Path

from reprogrid.bisect.releases import RegressionRange
from reprogrid.bundle import packaging, runtime, unread, variables
from reprogrid.bundle.contents import Contents
from reprogrid.bundle.minimal.make import make
from reprogrid.bundle.privacy import Masker
from reprogrid.bundle.readme import BugReport
from reprogrid.bundle.target import move_into, take
from reprogrid.bundle.target import require_vacant as require_vacant
from reprogrid.execution.host import Host
from reprogrid.execution.reference import reference_for
from reprogrid.formats.arrays import write_npz
from reprogrid.formats.workload import Workload
from reprogrid.runners.arrays import load_step
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.support.folders import copy_files
from reprogrid.workloads.case import written

_QUOTED_PATH = re.compile(r"""['"](/[^'"\n\0]+)['"]""")
_PATH = re.compile(r"(?<![\w.})/])(/[\w.+/-]+)")
_CODE = (".py", ".sh", ".c", ".cc", ".cpp")


def write(folder: Path, contents: Contents, host: Host) -> list[str]:
    """The data and repro.py: all that it takes to run. Returns notes on what was kept out of them."""
    case, cell, masker = contents.case, contents.case.cell, Masker.of(contents.cells)
    with scratch() as place:
        workload = written(case, place)
        files = case.kind.copy(workload, folder)
        _copy_named_files(cell, folder / "files")
        notes = unread.watched(case, contents.cells, host, contents.attempts).take_out(folder)
        files |= _write_arrays(contents, workload, folder, host)
        copies = sorted(path for path in folder.rglob("*") if path.is_file())
        masked, unsearched = masker.files(folder, copies)
        runtime.write(folder, contents.cells, workload, files, contents.attempts, contents.timed)
    settings = cell.sdk.recipe.env | cell.release.source.env | cell.row.env | cell.row.options | cell.params
    masked += [name for name, value in settings.items() if masker.data(value, name) != value]
    notes += [f"A password or token was masked in {', '.join(masked)}."] if masked else []
    notes += unsearched
    for name in variables.left_out(cell):
        notes.append(f"{name} is not set: it names a file outside the scenario's folder.")
    for path in [*folder.glob("drive_sdk.py"), *(each for each in copies if each.suffix in _CODE)]:
        # Verifying cannot notice these, since this machine has them.
        quoted = (_PATH if path.suffix == ".sh" else _QUOTED_PATH).findall(
            path.read_text(encoding="utf-8", errors="replace")
        )
        if places := [Path(each).name for each in dict.fromkeys(quoted) if variables.own_paths(each)]:
            notes.append(f"{path.name} names by its full path what the bundle lacks: {', '.join(places)}.")
    return notes


def finish(
    folder: Path,
    contents: Contents,
    bad_range: RegressionRange | None,
    original: str,
    stopped: str | None,
    host: Host,
) -> None:
    """Add what people and their tools read."""
    cell, masker = contents.case.cell, Masker.of(contents.cells)
    pairs = zip((each.release for each in contents.cells), contents.environments, strict=True)
    releases = dict(zip(("bad", "good"), pairs, strict=False))
    with scratch() as place:
        workload = written(contents.case, place)
        minimal, evidence = make(folder, contents, workload, host)
    for doubt in minimal.doubts:
        host.observer.warn(f"in the bundle: {masker.text(doubt)}")
    evidence = minimal.script.evidence or evidence
    text = BugReport(folder, contents, releases, minimal, evidence, bad_range, original, stopped).text()
    for name, content in (packaging.files(cell, releases) | {"README.md": text}).items():
        (folder / name).write_text(masker.text(content), encoding="utf-8")
    for release, _ in releases.values():
        if release.wheel:
            shutil.copyfile(release.wheel, folder / Path(release.wheel).name)


def publish(draft: Path, target: Path) -> None:
    take(target)
    move_into(target, draft)


def _copy_named_files(cell: Cell, files: Path) -> None:
    for source, name in variables.named_files(cell).items():
        if (files / name).exists():  # a script's whole folder is there already
            continue
        (files / name).parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            copy_files(source, files / name)
        else:
            shutil.copy(source, files / name)


def _write_arrays(contents: Contents, workload: Workload, folder: Path, host: Host) -> dict[str, str]:
    case, expected = contents.case, None if contents.timed else workload.expected
    if case.model is None and not contents.timed:
        expected = reference_for(case.cell, workload, host).expected
    files = {}
    for key, steps in (("inputs", workload.inputs), ("expected", expected)):
        if steps:
            files[key] = f"{key}.npz"
            write_npz(folder / files[key], [load_step(step) for step in steps])
    return files
