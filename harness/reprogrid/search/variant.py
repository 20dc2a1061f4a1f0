"""What a search changes before it asks again."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.scenario.switches import SwitchCode
from reprogrid.workloads.case import Case


@dataclass(frozen=True, eq=False)
class Variant:
    """What is left out stays as in the oracle's cell."""

    release: Release | None = None  # bisect and blame vary this
    switches: tuple[SwitchCode, ...] = ()  # explain
    case: Case | None = None  # reduce

    def applied_to(self, cell: Cell) -> Cell:
        cell = self.case.cell if self.case else cell
        release = self.release or cell.release
        image = None if self.release and release.source.image else cell.image
        return replace(cell, release=release, image=image, switches=self.switches)

    @cached_property
    def key(self) -> Hashable:
        its = self.release
        build = its and (its.version, its.digest, its.wheel, its.source.interpreter)
        return build, repr(self.switches), self.case and self.case.key
