"""A hash of what decides a cell's outcome. A record with another hash is stale."""

from typing import Any

import msgspec

from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row
from reprogrid.scenario.sdk import Sdk
from reprogrid.schedule.station import Station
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


def fingerprint(cell: Cell, station: Station) -> str:
    """The same for all cells of a row. Titles, claims, axes and `repeat` play no part."""
    return row_fingerprint(cell.row, station.content(cell.row, cell.folder), recipe_digest(cell, station))


def row_fingerprint(row: Row, content: str, recipe: str) -> str:
    return cache.digest(content, recipe, _given({name: getattr(row, name) for name in _DECIDING}))


def recipe_digest(cell: Cell, station: Station) -> str:
    return station.once(("recipe", cell.sdk.folder), lambda: sdk_digest(cell.sdk))


def sdk_digest(sdk: Sdk) -> str:
    """The recipe, the files beside it, and the probe."""
    files = [
        sdk.folder / name for name in content_files(sdk.folder) if name.stem != "sdk" and name.suffix != ".md"
    ]
    hashes = [cache.file_sha256(file) for file in [*files, *filter(None, [sdk.probe])]]
    return cache.digest(_given(msgspec.structs.replace(sdk.recipe, title="")), hashes)


def _given(value: Any) -> Any:
    """Without keys that are unset, so that a new optional key does not make old records stale."""
    value = msgspec.to_builtins(value)
    if isinstance(value, dict):
        return {key: _given(item) for key, item in value.items() if item is not None and item != {}}
    return [_given(item) for item in value] if isinstance(value, list | tuple) else value
