"""A hash of what decides a cell's outcome. A record with another hash is stale."""

import re
from collections.abc import Iterable
from functools import cache as remember
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from reprogrid.execution.host import Host
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row, Subject
from reprogrid.scenario.sdk import Sdk
from reprogrid.scenario.switches import flattened
from reprogrid.support import cache, digests
from reprogrid.workloads.sources import UNKNOWN, content_digest, files_digest, recipe_files

_DECIDING = (
    "failure",
    "accept",
    "tolerance",
    "outputs",
    "timeout",
    "watch",
    "iterations",
    "threads",
    "limits",
    "options",
    "env",
    "requires",
    "compile",
    "network",
    "sandbox",
    "sanitize",
    "device",
)
_fields = remember(structs.fields)  # it evaluates every annotation


def fingerprint(cell: Cell, host: Host) -> str:
    """The same for all cells of a row. Titles, expectations, axes and `repeat` play no part."""
    row, content, recipe = cell.row, host.content(cell.row, cell.folder), recipe_digest(cell, host)
    parts = (content, recipe, host.delivered(row))
    # The row is kept with its hash, so that its id cannot pass to another.
    return host.once(("hash", id(row), parts), lambda: (row_fingerprint(row, *parts), row))[0]


def row_fingerprint(row: Row, content: str, recipe: str, delivered: str = "") -> str:
    """What the lab delivers comes last and apart, since not every machine that reads the ledger has it."""
    settings = {key: value for key, value in _given(row).items() if key in _DECIDING}
    return cache.digest(content, recipe, settings) + (f"-{delivered}" if delivered else "")


def may_agree(one: str, other: str) -> bool:
    """Whether two machines' fingerprints are equal as far as both machines know the vendor's files."""
    (own, _, delivered), (theirs, _, delivered_there) = one.partition("-"), other.partition("-")
    return own == theirs and (delivered == delivered_there or UNKNOWN in (delivered, delivered_there))


def as_recorded(now: str, recorded: Iterable[str]) -> str:
    """A machine that lacks the vendor's files takes the records' word for them, if they all agree."""
    if not now.endswith(UNKNOWN):
        return now
    known = {each for each in recorded if each != now and may_agree(now, each)}
    return known.pop() if len(known) == 1 else now


def recipe_digest(cell: Cell, host: Host) -> str:
    return host.once(("recipe", cell.sdk.name, cell.sdk.folder), lambda: sdk_digest(cell.sdk))


def sdk_digest(sdk: Sdk) -> str:
    """The recipe, the files beside it, the probe and the smoke test."""
    recipe = sdk.recipe
    snippet = [Path(recipe.snippet)] if recipe.snippet else []
    idle = [*snippet, *(Path(each.names_from) for each in flattened(recipe.switches) if each.names_from)]
    subjects = [recipe.smoke] if isinstance(recipe.smoke, Subject) else []
    probes = _built_in_probes(sdk.probe) if sdk.probe and not str(recipe.probe).endswith(".py") else {}
    return cache.digest(
        _given(recipe.deciding()),
        files_digest([file for file in recipe_files(sdk) if file not in idle], sdk.folder),
        digests.of_files(probes, sdk.probe),
        [content_digest(each, sdk.folder, without=snippet) for each in subjects],
    )


def _built_in_probes(probe: Path) -> dict[str, Path]:
    """The probe and those that it builds on."""
    lines = re.findall(r"^from \. import (.+)", probe.read_text(encoding="utf-8"), re.MULTILINE)
    names = [name for line in lines for name in line.split(", ")]
    return {name: probe.with_stem(name) for name in (probe.stem, *names)}


def _given(value: Any) -> Any:
    """Without keys left at their defaults, so that a new optional key does not make old records stale."""
    if isinstance(value, Struct):
        fields = [(each.name, getattr(value, each.name), each.default) for each in _fields(type(value))]
        return {name: _given(item) for name, item, default in fields if item != default and item != {}}
    return [_given(item) for item in value] if isinstance(value, tuple) else value
