"""The files that a scenario's script names by absolute path.

They cannot be part of its hash, since the script may write them. So a record notes those that its cell
left alone, and the cell runs again once one of them has changed.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from reprogrid.execution.host import Host
from reprogrid.ledger.record import Record
from reprogrid.scenario.cell import Cell
from reprogrid.support import cache, digests
from reprogrid.workloads.registry import kind_of
from reprogrid.workloads.sources import source_files

_QUOTED_PATH = re.compile(rb"""(?<=['"])/(?!proc/|sys/|dev/)[^'"\n\0]{1,1000}(?=['"])""")


def outside_files(cell: Cell, host: Host) -> dict[str, str]:
    """A digest of each one's content, by a digest of its path."""
    if not kind_of(cell.row).is_code:
        return {}
    paths = host.once(("outside", cell.folder, cell.row.script), lambda: _named(cell))
    readable = [path for path in paths if os.path.isfile(path) and os.access(path, os.R_OK)]
    return {cache.digest(ascii(path)): digests.sha256(Path(path))[:16] for path in readable}


def unchanged(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str]:
    return dict(sorted(before.items() & after.items()))


def is_outdated(record: Record, now: Mapping[str, str]) -> bool:
    return record.host == os.uname().nodename and not record.outside.items() <= now.items()


def _named(cell: Cell) -> list[str]:
    code = [cell.folder / file for file in source_files(cell.row, cell.folder) if file.suffix == ".py"]
    return sorted({os.fsdecode(path) for file in code for path in _QUOTED_PATH.findall(file.read_bytes())})
