"""What goes into a bundle."""

from msgspec import Struct, structs

from reprogrid.bundle.timed import Timed
from reprogrid.environments.environment import Environment
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.workloads.case import Case


class Contents(Struct, frozen=True):
    case: Case
    good: Release | None  # on which it must pass
    signature: str
    reference: str | None
    attempts: int
    timed: Timed | None = None
    # These are known once the bundle has run.
    environments: tuple[Environment, ...] = ()  # in the order of `cells`, with the packages that it needs
    output: str = ""  # of repro.py on the bad release
    notes: tuple[str, ...] = ()  # that its reader must know
    attempt: AttemptResult | None = None  # in a fresh process, with its outputs and any native stack

    @property
    def cells(self) -> list[Cell]:
        """The one that fails, and perhaps one that passes."""
        cell = self.case.cell
        return [cell, structs.replace(cell, release=self.good)] if self.good else [cell]
