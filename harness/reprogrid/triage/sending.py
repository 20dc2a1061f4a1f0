"""A named program runs in a copy of its project. A report gets only the files that it opened there."""

from pathlib import Path

from msgspec.structs import replace

from reprogrid.execution.host import Host
from reprogrid.execution.opened_files import read_under
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.search.runs import show
from reprogrid.workloads import staging
from reprogrid.workloads.sources import is_scenario

_MOST_LISTED = 1000  # files of one folder


def as_seen(cell: Cell, named: Path, host: Host, *, with_listed: bool = False) -> Cell:
    """In a folder of its own, with what this command's attempts have read so far. Nothing is run.

    `named` is its file. `with_listed` adds what lies beside that, and in the folders that it listed.
    """
    if not (cell.project or (cell.row.command and not is_scenario(cell.folder))):
        return cell
    file = named.resolve()
    project = staging.own_folder(file)
    read = read_under(
        project if staging.is_shared(project) else project.parent, host.opened(host.workload(cell))
    )
    listed = [each for each in {file.parent, *read} if with_listed and each.is_relative_to(project)]
    beside = [
        each for folder in listed if folder.is_dir() for each in sorted(folder.iterdir())[:_MOST_LISTED]
    ]
    files = [each for each in (*read, *beside) if each.is_file()]
    folder, subject = staging.with_files(file, files, keeps_its_place=bool(cell.row.command))
    row = cell.row if cell.row.command else replace(cell.row, script=subject.script)
    return replace(cell, folder=folder, project=None, row=row)


def to_send(cell: Cell, good: Release | None, named: Path, host: Host) -> Cell:
    """As `as_seen`, with the files beside it unless it is seen to do without. It may only look for one."""
    sent, wider = (as_seen(cell, named, host, with_listed=each) for each in (False, True))
    if sent == wider:
        return sent
    # Without a file, it may take another way, and delete what it would have left alone.
    row = replace(sent.row, sandbox=True, failure=None if cell.row.is_relative else cell.row.failure)
    trial = replace(sent, row=row)
    is_alike = show(trial, host, attempts=3).record.verdict == ("reproduced" if row.failure else "pass")
    if is_alike and good:
        is_alike = show(replace(trial, release=good), host, attempts=1).record.verdict == "pass"
    return sent if is_alike else wider
