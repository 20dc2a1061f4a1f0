"""One figure of time or memory from each of two builds. That can steer a search, and decides nothing."""

import math
from dataclasses import dataclass

from msgspec.structs import replace

from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure
from reprogrid.verdict.identity import FailureId
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.speed import FLOORS, INFERENCES, MEMORIES, figure

CLEAR = 1.5  # times a limit: beyond the reach of one figure's noise

_KEPT = 1 / 3  # of the original difference, so that a search cannot slide into noise or another slowdown
_AMPLE = 100  # times the floor
_LONGEST = 1.0  # seconds by which a script need be slower, since each candidate waits that long
_SLACK = 0.5  # seconds, for all that an attempt does besides its slow calls


@dataclass(frozen=True)
class Slowdown:
    """A failure with `than`, and what a variant's figure must exceed that release's by."""

    failure: Failure
    phase: str
    difference: float
    ratio: float

    @classmethod
    def of(cls, cell: Cell, shown: FailureId) -> "Slowdown | None":
        """At the scenario's own limits. None unless it takes another release to see what showed."""
        for phase in [part.name for part in shown.symptoms[0].parts if part.kind == "slow"]:
            for each in cell.row.failures:
                if each.than and each.kind == shown.kind and each.phase in (None, phase):
                    failure = replace(each, phase=None if phase in MEMORIES else phase)
                    return cls(failure, phase, FLOORS[phase], each.ratio or 1)
        return None

    def below(self, good: float, bad: float) -> "Slowdown":
        """Under the original's figures, and far enough over the scenario's limits to be confirmed."""
        floor, limit = FLOORS[self.phase], self.failure.ratio or 1
        whole = max(bad - good, floor)
        difference = max(_KEPT * whole, min(4 * floor, math.sqrt(whole * floor)))
        seen = max(bad / max(good, floor / 1000), limit)
        difference = min(difference, _LONGEST) if self.phase == "run" else difference
        return Slowdown(self.failure, self.phase, difference, min(CLEAR * limit, math.sqrt(limit * seen)))

    def relaxed(self) -> "Slowdown":
        """For a case that has lost all else: it may now become quick to run."""
        ample = min(self.difference, _AMPLE * FLOORS[self.phase])
        return Slowdown(self.failure, self.phase, ample, self.ratio)

    def over(self, good: float) -> float:
        """The least figure that shows it."""
        return max(good + self.difference, good * self.ratio)

    def timeout(self, enough: float, inputs: int) -> float:
        """After which a run has surely reached a figure of `enough`, and need not be waited for."""
        if self.phase in MEMORIES:
            return math.inf
        if self.phase == "run":
            return enough
        # The watchdog sees a hang only in a phase that has taken half of the timeout.
        return 2 * enough * (max(1, inputs) if self.phase in INFERENCES else 1) + _SLACK

    def was_cut_short(self, seen: Observation) -> bool:
        """By that timeout, in the phase that is measured."""
        is_inside = (
            seen.phase != "import"
            if self.phase == "run"
            else seen.phase.startswith(self.phase.rpartition("-")[2])
        )
        return seen.ending == "hang" and is_inside

    def figure(self, seen: Observation) -> float | None:
        found = figure(seen.timings, self.phase, seen.peak_mib)
        return seen.seconds if found is None and self.phase == "run" else found
