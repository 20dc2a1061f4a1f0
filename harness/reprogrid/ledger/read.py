"""Read the ledger. A damaged line costs that line alone."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from reprogrid.ledger.causes import CAUSES, Explanation
from reprogrid.ledger.comparison import Comparison
from reprogrid.ledger.decision import DECISIONS, DecisionRecord
from reprogrid.ledger.record import FORMAT, Identity, Record
from reprogrid.ledger.released import completed
from reprogrid.ledger.write import CELLS, COMPARISONS
from reprogrid.support.errors import BadInput

_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_Line = TypeVar("_Line", Record, Comparison, Explanation, DecisionRecord)


class _Versioned(msgspec.Struct):
    format: int


@dataclass(frozen=True)
class Ledger:
    records: tuple[Record, ...]  # oldest first
    damaged: tuple[str, ...]  # each unreadable line, as file:number; an unreadable folder has number 0
    folders: dict[str, Path]  # each run's, for finding its logs
    comparisons: tuple[Comparison, ...] = ()

    def with_run(
        self, folder: Path, records: Iterable[Record] = (), comparisons: Iterable[Comparison] = ()
    ) -> "Ledger":
        """With what has since been written to that run's folder."""
        folders = self.folders | {folder.name: folder}
        return Ledger((*self.records, *records), self.damaged, folders, (*self.comparisons, *comparisons))


def read_ledger(results: Path | str) -> Ledger:
    """Every run at any depth under `results`. A run that was copied in twice counts once."""
    records: dict[tuple[str, str, str, Identity], Record] = {}
    comparisons: dict[tuple[str, str, str], Comparison] = {}
    damaged: list[str] = []
    folders: dict[str, Path] = {}
    known: dict[object, Any] = {}
    for path in _files(Path(results), damaged):
        folder = path.parent
        for record in _lines(path, Record, damaged):
            record = _sharing(completed(record), known)
            records[record.time, record.run, record.verdict, record.identity] = record
            folders[record.run] = folder
        for each in (
            _lines(folder / COMPARISONS, Comparison, damaged) if (folder / COMPARISONS).exists() else ()
        ):
            comparisons[each.candidate.time, each.candidate.run, each.candidate.scenario] = each
            folders[each.candidate.run] = folder
    ordered = sorted(records.values(), key=attrgetter("time", "run"))
    return Ledger(
        tuple(ordered), tuple(damaged), folders, tuple(each for _, each in sorted(comparisons.items()))
    )


def read_explanations(ledger: Ledger) -> tuple[list[Explanation], list[str]]:
    """Oldest first, and the lines that are damaged. No verdict rests on them, so they are read apart."""
    damaged: list[str] = []
    paths = [path for folder in ledger.folders.values() if (path := folder / CAUSES).is_file()]
    found = [each for path in paths for each in _lines(path, Explanation, damaged)]
    return sorted(found, key=attrgetter("time", "run")), damaged


def read_decisions(*ledgers: Path) -> tuple[list[DecisionRecord], list[str]]:
    """Oldest first, and the lines that are damaged."""
    damaged: list[str] = []
    paths = [each.with_name(DECISIONS) for ledger in ledgers for each in _files(ledger, [])]
    found = {
        (each.time, each.run): each
        for path in filter(Path.is_file, paths)
        for each in _lines(path, DecisionRecord, damaged)
    }
    return [found[key] for key in sorted(found)], damaged


def _lines(path: Path, kind: type[_Line], damaged: list[str]) -> Iterator[_Line]:
    decode = msgspec.json.Decoder(kind).decode
    with path.open("rb", buffering=1 << 20) as file:
        for number, line in enumerate(file, 1):
            if not (line := line.strip().removeprefix(b"\xef\xbb\xbf")):
                continue
            try:
                decoded = decode(line)
            except _UNREADABLE:
                _refuse_newer(_format_of(line), path)
                damaged.append(f"{path}:{number}")
                continue
            _refuse_newer(decoded.format, path)
            yield decoded


def latest(records: Iterable[Record]) -> dict[Identity, Record]:
    """Each cell's newest record, but of one build a pass hides no failure, and `error` no measurement."""
    found: dict[Identity, Record] = {}
    of_build: dict[tuple[Identity, str, str], Record] = {}
    for record in records:
        earlier = found.get(identity := record.identity)
        # A cell that was blocked before its release was looked up names no build.
        build = record.build or (earlier.build if earlier and earlier.hash == record.hash else "")
        best = of_build.get(key := (identity, record.hash, build))
        found[identity] = of_build[key] = best if best and _weight(best) > _weight(record) else record
    return found


def _weight(record: Record) -> int:
    return {"reproduced": 2, "different": 2, "pass": 1}.get(record.verdict, 0)


def _files(results: Path, damaged: list[str]) -> list[Path]:
    """Links are followed and closed folders are named, since a run left out may hold the one failure."""

    def note(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            damaged.append(f"{error.filename}:0")

    found, seen = [], set()
    for folder, subfolders, names in os.walk(results, onerror=note, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders.sort()
        if CELLS in names:
            found.append(Path(folder, CELLS))
            subfolders[:] = [name for name in subfolders if name != "logs"]
    return sorted(found)


def _sharing(record: Record, known: dict[object, Any]) -> Record:
    """Thousands of records name the same machine and packages. Keep one copy of each."""
    share = known.setdefault
    return replace(
        record,
        hardware=share(record.hardware, record.hardware),
        environment=share(msgspec.json.encode(record.environment), record.environment),
        title=share(record.title, record.title),
        reported=share(record.reported, record.reported),
    )


def _format_of(line: bytes) -> int:
    try:
        return msgspec.json.decode(line, type=_Versioned).format
    except _UNREADABLE:
        return FORMAT


def _refuse_newer(version: int, path: Path) -> None:
    if version > FORMAT:
        raise BadInput(
            f"{path} is in format {version}, and this reprogrid reads up to {FORMAT}", "Upgrade it."
        )
