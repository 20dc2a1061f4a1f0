"""One line of comparisons.jsonl: two builds, side by side in one run. Fields are added, never changed."""

from typing import Literal

from msgspec import Struct

from reprogrid.ledger.record import FORMAT, Record
from reprogrid.verdict.behaviour import PartResult
from reprogrid.verdict.speed import FLOORS, Assessment, assess
from reprogrid.verdict.verdicts import OutputComparison

Phase = Literal["load", "compile", "inference", "run", "memory", "gpu-memory"]


class Measure(Struct, frozen=True, kw_only=True):
    """A figure of each build for each round: seconds, or peak MiB."""

    phase: Phase
    threads: int
    baseline: tuple[float, ...] = ()
    candidate: tuple[float, ...] = ()
    disturbed: int = 0  # rounds that were left out, since other work had the cores

    def assessed(self, limit: float) -> Assessment:
        return assess(self.baseline, self.candidate, limit, FLOORS[self.phase])


class Comparison(Struct, frozen=True, kw_only=True):
    """`candidate` and `baseline` name the cells. Where a run of one did not pass, they hold that attempt."""

    format: int = FORMAT
    candidate: Record
    baseline: Record
    inputs: str = ""
    made_up: bool = False  # its inputs are synthetic
    outputs: tuple[OutputComparison, ...] = ()
    measures: tuple[Measure, ...] = ()
    parts: tuple[PartResult, ...] | None = None  # all else that a script did, if that was compared
