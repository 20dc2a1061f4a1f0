"""One line of comparisons.jsonl: two builds, side by side in one run. Fields are added, never changed."""

from functools import lru_cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from reprogrid.ledger.record import FORMAT, Record
from reprogrid.verdict.behaviour import PartResult
from reprogrid.verdict.speed import (
    INFERENCE_LIMIT,
    INFERENCES,
    LIMIT,
    MEMORIES,
    MOST_ROUNDS,
    ROUGH_LIMIT,
    Assessment,
    Figure,
    assess,
    sift,
)
from reprogrid.verdict.verdicts import OutputComparison

Phase = Literal[
    "load",
    "compile",
    "inference",
    "warm-inference",
    "run",
    "first-load",
    "first-inference",
    "memory",
    "gpu-memory",
    "leak",
]
_ROUNDS_FOR_CACHE = 6  # in which to find it free of other work
_sift = lru_cache(1 << 15)(sift)  # a sign-off asks ten times about each of thousands


class Measure(Struct, frozen=True, kw_only=True):
    """A figure of each build for each round: seconds, or MiB."""

    phase: Phase
    threads: int
    baseline: tuple[float, ...] = ()
    candidate: tuple[float, ...] = ()
    disturbed: int = 0  # rounds that were left out for other work on the cores. Only older ledgers have any
    rough: int = 0  # rounds in which several threads were at work on busy cores
    optional: bool = False  # the mean time on one thread stands in, if the machine is too busy for this
    widths: tuple[float, float] = (1, 1)  # how many threads each build kept at work in the last round
    screened: bool = False  # in processes that many models shared. Such figures can only clear a build

    def with_round(self, before: Figure, after: Figure) -> "Measure":
        return replace(
            self,
            baseline=(*self.baseline, before.value),
            candidate=(*self.candidate, after.value),
            rough=self.rough + (before.is_rough or after.is_rough),
            widths=(round(before.width, 1), round(after.width, 1)),
        )

    @property
    def is_rough(self) -> bool:
        return 2 * self.rough > len(self.baseline)

    def assessed(self, limit: float) -> Assessment:
        rounds, is_rough = len(self.baseline), self.is_rough
        if self.screened:
            found = _sift(self.baseline, self.candidate, limit, self.phase)
            # As below, but after fewer rounds only if it is not even near that.
            bound = max(found.limit, ROUGH_LIMIT * is_rough) ** (1 if rounds > 4 else 0.5)
            is_vain = self.optional and found.change == "unclear" and rounds > 1 and (is_rough or rounds > 4)
            return found.replace(change="not compared") if is_vain and found.ratio < bound else found
        found = assess(self.baseline, self.candidate, limit, self.phase, is_rough)
        if self.optional and found.change == "unclear" and found.interval:
            is_level = self.phase == "warm-inference" and rounds >= _ROUNDS_FOR_CACHE and found.ratio < 1
            is_vain = is_rough or is_level or rounds >= MOST_ROUNDS
            if is_vain and found.ratio < max(found.limit, ROUGH_LIMIT * is_rough):
                return found.replace(change="not compared")
        return found


class Thresholds(Struct, frozen=True, kw_only=True):
    """The candidate may take up to so many times the baseline's time, and its memory."""

    slowdown: float = LIMIT
    inference_slowdown: float = INFERENCE_LIMIT
    memory_growth: float = LIMIT

    @classmethod
    def given(cls, slowdown: float | None, memory_growth: float | None) -> "Thresholds":
        return cls(
            slowdown=slowdown or LIMIT,
            inference_slowdown=slowdown or INFERENCE_LIMIT,
            memory_growth=memory_growth or LIMIT,
        )

    def of(self, measure: Measure) -> float:
        if measure.phase in MEMORIES:
            return self.memory_growth
        return self.inference_slowdown if measure.phase in INFERENCES else self.slowdown


class Comparison(Struct, frozen=True, kw_only=True):
    """`candidate` and `baseline` name the cells. Where a run of one did not pass, they hold that attempt."""

    format: int = FORMAT
    candidate: Record
    baseline: Record
    inputs: str = ""
    made_up: bool = False  # its inputs are synthetic
    left_out: tuple[str, ...] = ()  # a sentence for each size or branch that its inputs may not cover
    outputs: tuple[OutputComparison, ...] = ()
    measures: tuple[Measure, ...] = ()
    parts: tuple[PartResult, ...] | None = None  # all else that a script did, if that was compared
