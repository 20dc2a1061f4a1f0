"""The files of a case that it was not seen to read. Their contents never leave the machine."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from reprogrid.bundle import variables
from reprogrid.environments import project_build
from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.host import Host
from reprogrid.formats.workload import Workload
from reprogrid.runners.result import AttemptResult
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.support import cache
from reprogrid.support.folders import SCENARIO_FILES, content_files
from reprogrid.workloads.case import Case, written
from reprogrid.workloads.registry import kind_of


@dataclass(frozen=True)
class Unread:
    """Each file goes by its path in a bundle."""

    names: frozenset[str] = frozenset()
    # Some must exist all the same, as for `os.path.exists` or a listing. They hold this many zero bytes.
    blank: Mapping[str, int] = field(default_factory=dict)
    is_unwatched: bool = False  # the kernel would not tell

    def take_out(self, folder: Path) -> list[str]:
        """Of a copy that is laid out as a bundle. Returns what its reader must know."""
        for path in (folder / name for name in self.names):
            path.unlink(missing_ok=True)
            while (path := path.parent) != folder and path.is_dir() and not any(path.iterdir()):
                path.rmdir()
        for name, size in self.blank.items():
            _make_blank(folder / name, size)
        shown = ", ".join([*sorted(self.blank)[:10], *["and more"] * (len(self.blank) > 10)])
        notes = [f"These files are never read but may have to exist, so they are blank: {shown}."] * bool(
            shown
        )
        return notes + ["This machine could not tell of every file whether it is read."] * self.is_unwatched


def so_far(case: Case, host: Host) -> Unread:
    """By the attempts that this command has made of the case as it was given. Nothing is run."""
    case = replace(case, model=None)
    return Unread(_unread(list(_sources(case, case.workload)), host.opened(case.workload)))


def needs_a_run(case: Case) -> bool:
    """An ordinary attempt tells nothing of files that a compiler reads, or that are opened where they lie."""
    return bool(case.cell.row.compile) or not all(each.is_copied for each in _sources(case, case.workload))


def watched(case: Case, cells: Sequence[Cell], host: Host, attempts: int = 1) -> Unread:
    """By a run of each cell, since a release that passes gets further than one that fails."""
    releases = [(cell.release.version, str(cell.release.source)) for cell in cells]
    key = cache.digest(case.workload.key, repr(case.key), case.cell.row.sandbox, releases)
    return host.once(("unread", key), lambda: _watch(case, cells, host, attempts))


@dataclass(frozen=True)
class _Source:
    name: str
    path: Path
    is_copied: bool = False  # into an attempt's working folder


def _watch(case: Case, cells: Sequence[Cell], host: Host, attempts: int) -> Unread:
    with scratch() as folder:
        workload = structs.replace(written(case, folder), recompiles=True)
        sources = list(_sources(case, workload))
        if not _unread(sources, host.opened(workload)):
            return Unread()
        everywhere = bool(workload.command) or not all(each.is_copied for each in sources)
        tries = [attempts, *[1] * len(cells[1:])]
        first = [_run(*each, workload, host, everywhere) for each in zip(cells, tries, strict=True)]
        names = _unread(sources, host.opened(workload))
        seen = first[0].observation
        if case.cell.row.compile and seen.ending == "broken":  # as in an image that has no compiler
            names = frozenset(name for name in names if not project_build.is_source(name))
        is_unwatched = (case.kind.is_code and seen.opened is None) or (
            everywhere and seen.opened_elsewhere is None
        )
        if is_unwatched:  # a model does not load without its weights
            names = frozenset(name for name in names if name.startswith("files/"))
        sizes = {each.name: each.path.stat().st_size for each in sources if each.name in names}
        # A variable is set in any case, so what it names must be there.
        named = tuple(f"files/{name}/" for name in variables.named_files(case.cell).values())
        kept = {name: 0 for name in names if f"{name}/".startswith(named)}
        copied = {each.name for each in sources if each.is_copied} & names
        # Without a file, a script may take another way, and delete what it would have left alone.
        confined = [structs.replace(cell, row=structs.replace(cell.row, sandbox=True)) for cell in cells]
        for blank in ({}, dict.fromkeys(copied, 0)) if copied else ():
            with scratch() as trial:
                without = _without(workload, copied, blank, trial)
                again = (_run(*each, without, host, False) for each in zip(confined, tries, strict=True))
                if all(_ending(one) == _ending(other) for one, other in zip(first, again, strict=True)):
                    return Unread(names, kept | blank, is_unwatched)
        return Unread(names, kept | {name: sizes[name] for name in copied}, is_unwatched)


def _sources(case: Case, workload: Workload) -> Iterator[_Source]:
    """All that a bundle would copy on a guess: not what the scenario or the model itself declares."""
    cell, top = case.cell, workload.folder
    if case.kind.is_code:
        script = top / str(workload.script)
        declared = {script, *map(Path, workload.files.values())}
        for name in content_files(top):
            if top / name not in declared and str(name) not in SCENARIO_FILES:
                yield _Source(f"files/{name}", top / name, is_copied=True)
        beside = () if script.is_relative_to(top) else script.parent.glob("*.py")
        yield from (_Source(f"files/{each.name}", each) for each in beside if each not in declared)
    elif case.model is None and not case.format.names_its_files:
        model = Path(workload.files["model"])
        for companion in case.format.companions(model):
            if (path := model.parent / companion).is_file() and path != model:
                yield _Source(case.format.companion_name(companion, Path("model")), path)
    own = {
        cell.folder / each
        for each in (cell.row.script, *workload.files.values())
        if case.kind.is_code and each
    }
    for source, name in variables.named_files(cell).items():
        for each in content_files(source) if source.is_dir() else [Path()]:
            if source / each not in own:
                yield _Source(f"files/{name / each}", source / each)


def _unread(sources: Sequence[_Source], opened: set[str]) -> frozenset[str]:
    read = {
        each.name
        for each in sources
        if (each.is_copied and each.name.removeprefix("files/") in opened)
        or not opened.isdisjoint([str(each.path), os.path.realpath(each.path)])
    }
    return frozenset(each.name for each in sources) - read


def _run(cell: Cell, attempts: int, workload: Workload, host: Host, everywhere: bool) -> AttemptResult:
    """Until it fails, if it does so only now and then."""
    for _ in range(attempts):
        result = run_attempt(cell, workload, host.setup(cell), host, None, sees_all_files=everywhere)
        if result.judgement.verdict != "pass" or not kind_of(workload).is_code:
            break
    return result


def _ending(result: AttemptResult) -> tuple[object, ...]:
    seen = result.observation
    return result.judgement.verdict, seen.ending, seen.exit_code, seen.exception_type


def _without(workload: Workload, names: set[str], blank: Mapping[str, int], folder: Path) -> Workload:
    for name in content_files(workload.folder):
        if f"files/{name}" in blank:
            _make_blank(folder / name, blank[f"files/{name}"])
        elif f"files/{name}" not in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(os.path.abspath(workload.folder / name))
    return structs.replace(workload, key=cache.digest(str(folder)), folder=folder)


def _make_blank(path: Path, size: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.truncate(size)
