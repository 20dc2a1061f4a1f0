"""A cell is one point of a scenario's matrix."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from reprogrid.scenario.axes import AXES, Coordinates
from reprogrid.scenario.model import Row, Scenario, many
from reprogrid.scenario.sdk import Release, Sdk
from reprogrid.scenario.switches import SwitchCode
from reprogrid.support.errors import BadInput

MAX_CELLS = 100_000


class Cell(Struct, frozen=True, kw_only=True):
    scenario: str
    folder: Path
    number: int  # of the row, from 1
    row: Row
    sdk: Sdk
    release: Release
    project: Path | None = None  # as its scenario's
    image: str | None = None
    python: str | None = None
    compiled_with: Release | None = None
    device_model: str | None = None  # set where the row asks for each model
    params: dict[str, Any] = {}
    # What a sign-off asks for: a native stack of every failure, the runs that this one comes after, and
    # no computed reference, since the baseline is one.
    fresh_stacks: bool = False
    follows: tuple[str, ...] = ()
    has_baseline: bool = False
    switches: tuple[SwitchCode, ...] = ()  # set by `explain` alone, which records no cell that has any
    in_checkout: str | None = None  # its command runs in this folder of the commit, with `folder` laid over
    runs_in: "Cell | None" = None  # a recorded model has the environment of the command that ran it

    @property
    def coordinates(self) -> Coordinates:
        values = {axis: getattr(self, axis.name) for axis in AXES}
        return {axis: each.version if isinstance(each, Release) else each for axis, each in values.items()}

    @property
    def releases(self) -> tuple[Release, ...]:
        """Every release that the cell runs, its own first."""
        others = (getattr(self, axis.name) for axis in AXES)
        return (self.release, *(each for each in others if isinstance(each, Release)))


def expand(
    scenario: Scenario,
    number: int,
    sdk: Sdk,
    releases: Sequence[Release],
    compilers: Sequence[Release] = (),
    device_models: Sequence[str] = (),
) -> Iterator[Cell]:
    """Every cell of one row. Releases vary fastest, so neighbours need different environments."""
    row = scenario.rows[number - 1]
    axes: dict[str, Sequence[Any]] = {
        "image": list(dict.fromkeys(many(row.images))) or [None],
        "python": list(dict.fromkeys(many(row.python))) or [None],
        "compiled_with": compilers or [None],
        "device_model": device_models or [None],
        "release": releases,
    }
    params = [value if isinstance(value, list) else [value] for value in row.params.values()]
    if (size := math.prod(map(len, [*params, *axes.values()]))) > MAX_CELLS:
        where = scenario.document.where(("matrix", number - 1))
        raise BadInput(f"{where}: {size:,} cells, and the limit is {MAX_CELLS:,}", "Shorten an axis.")
    for values in itertools.product(*params):
        for point in itertools.product(*axes.values()):
            yield Cell(
                scenario=scenario.name,
                folder=scenario.folder,
                project=scenario.project,
                number=number,
                row=row,
                sdk=sdk,
                params=dict(zip(row.params, values, strict=True)),
                **dict(zip(axes, point, strict=True)),
            )
