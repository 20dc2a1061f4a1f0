"""Read the ledger. A damaged line costs that line alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from reprogrid.ledger.record import FORMAT, Identity, Record
from reprogrid.ledger.write import CELLS
from reprogrid.support.errors import BadInput


class _Versioned(msgspec.Struct):
    format: int


@dataclass(frozen=True)
class Ledger:
    records: tuple[Record, ...]  # oldest first
    damaged: tuple[str, ...]  # each unreadable line, as file:number
    folders: dict[str, Path]  # each run's, for finding its logs


def read_ledger(results: Path | str) -> Ledger:
    """Every run at any depth under `results`. A run that was copied in twice counts once."""
    decode = msgspec.json.Decoder(Record).decode
    records: dict[tuple[str, str, Identity], Record] = {}
    damaged, folders = [], {}
    for path in sorted(Path(results).rglob(CELLS)):
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not (line := line.strip().removeprefix(b"\xef\xbb\xbf")):
                    continue
                try:
                    record = decode(line)
                except (msgspec.DecodeError, UnicodeDecodeError):
                    _refuse_newer(_format_of(line), path)
                    damaged.append(f"{path}:{number}")
                    continue
                _refuse_newer(record.format, path)
                records[record.time, record.run, record.identity] = record
                folders[record.run] = path.parent
    ordered = sorted(records.values(), key=lambda record: (record.time, record.run))
    return Ledger(tuple(ordered), tuple(damaged), folders)


def latest(records: Iterable[Record]) -> dict[Identity, Record]:
    """Each cell's newest record. A later `blocked` or `error` does not hide what was measured."""
    found: dict[Identity, Record] = {}
    for record in records:
        earlier = found.get(identity := record.identity)
        if record.measured or earlier is None or not earlier.measured or earlier.hash != record.hash:
            found[identity] = record
    return found


def _format_of(line: bytes) -> int:
    try:
        return msgspec.json.decode(line, type=_Versioned).format
    except (msgspec.DecodeError, UnicodeDecodeError):
        return FORMAT


def _refuse_newer(version: int, path: Path) -> None:
    if version > FORMAT:
        raise BadInput(
            f"{path} is in format {version}, and this reprogrid reads up to {FORMAT}", "Upgrade it."
        )
