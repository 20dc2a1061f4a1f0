"""The names that a switch can turn off, as the release under test tells them."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.host import Host
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row, many
from reprogrid.scenario.switches import Switch
from reprogrid.support import cache
from reprogrid.support.errors import Broken

_TIMEOUT = 300
# A name becomes part of code. This also keeps out the SDK's warnings, which share the log.
_NAME = re.compile(r"^[A-Za-z_][\w.-]*$", re.MULTILINE | re.ASCII)


def names_of(switch: Switch, cell: Cell, host: Host) -> Sequence[str]:
    """Raises Broken if the release does not tell."""
    if not switch.names_from:
        return many(switch.names)
    script, setup = (cell.sdk.folder / switch.names_from).resolve(), host.setup(cell)
    key = cache.digest(host.installed_content(cell), setup.image_id, cache.file_sha256(script))
    note = cache.area("notes") / f"names-{key}"
    if not note.exists():
        row = Row(sdk=cell.sdk.name, script=script.name, timeout=_TIMEOUT)
        asking = replace(
            cell, folder=script.parent, row=row, params={}, compiled_with=None, device_model=None
        )
        result = run_attempt(asking, host.workload(asking), setup, host, None)
        names = _NAME.findall(result.observation.log)
        if not (result.observation.ran_through and names):
            raise Broken(f"{script.name} gave no names: {result.judgement.summary or 'it printed none'}")
        cache.write_atomically(note, "\n".join(dict.fromkeys(names)).encode())
    return note.read_text(encoding="utf-8").split()
