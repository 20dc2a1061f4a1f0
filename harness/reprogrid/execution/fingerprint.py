"""A hash of what decides a cell's outcome. A record with another hash is stale."""

from typing import Any

from msgspec import Struct, structs

from reprogrid.execution.host import Host
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row
from reprogrid.scenario.sdk import Sdk
from reprogrid.support import cache
from reprogrid.support.folders import content_files

_DECIDING = (
    "failure",
    "accept",
    "tolerance",
    "timeout",
    "iterations",
    "threads",
    "limits",
    "options",
    "env",
    "requires",
    "network",
    "device",
)


def fingerprint(cell: Cell, host: Host) -> str:
    """The same for all cells of a row. Titles, claims, axes and `repeat` play no part."""
    row, content, recipe = cell.row, host.content(cell.row, cell.folder), recipe_digest(cell, host)
    # The row is kept with its hash, so that its id cannot pass to another.
    return host.once(
        ("hash", id(row), content, recipe), lambda: (row_fingerprint(row, content, recipe), row)
    )[0]


def row_fingerprint(row: Row, content: str, recipe: str) -> str:
    return cache.digest(
        content, recipe, {key: value for key, value in _given(row).items() if key in _DECIDING}
    )


def recipe_digest(cell: Cell, host: Host) -> str:
    return host.once(("recipe", cell.sdk.folder), lambda: sdk_digest(cell.sdk))


def sdk_digest(sdk: Sdk) -> str:
    """The recipe, the files beside it, and the probe."""
    files = [
        sdk.folder / name for name in content_files(sdk.folder) if name.stem != "sdk" and name.suffix != ".md"
    ]
    hashes = [cache.file_sha256(file) for file in [*files, *filter(None, [sdk.probe])]]
    return cache.digest(_given(structs.replace(sdk.recipe, title="")), hashes)


def _given(value: Any) -> Any:
    """Without keys left at their defaults, so that a new optional key does not make old records stale."""
    if isinstance(value, Struct):
        fields = [(each.name, getattr(value, each.name), each.default) for each in structs.fields(value)]
        return {name: _given(item) for name, item, default in fields if item != default and item != {}}
    return [_given(item) for item in value] if isinstance(value, tuple) else value
