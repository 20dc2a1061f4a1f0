"""One model on its way through a screening, and what comes of it."""

import os
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

from msgspec import json

from reprogrid.execution.cell import CellResult
from reprogrid.execution.shared_attempt import SharedEntry, Sighting
from reprogrid.execution.timing import thread_counts
from reprogrid.formats.workload import Workload
from reprogrid.ledger.comparison import Comparison, Measure, Phase
from reprogrid.runners.job import Job
from reprogrid.scenario.cell import Cell
from reprogrid.verdict.speed import Figure
from reprogrid.workloads.registry import kind_of

_LARGEST_MODEL = 64 << 20
ONCE_A_PROCESS = ("compile", "first-load", "first-inference", "memory")  # later models may be spared these

Key = tuple[str, int]  # a phase and threads. Of a model's measures, only those of an inference have threads
Figures = dict[Key, Figure]


@dataclass(frozen=True)
class Screened:
    baseline: CellResult
    candidate: CellResult
    comparison: Comparison | None  # if both ran it, and their outputs could count


@dataclass(eq=False)
class Sifted:
    number: int
    builds: tuple[Cell, Cell]
    workload: Workload
    whole: Workload  # with its further inputs
    job: Job
    passes: list[tuple[Sighting, Sighting]] = field(default_factory=list)
    measures: dict[Key, Measure] = field(default_factory=dict)

    @cached_property
    def timed_threads(self) -> tuple[int, ...]:
        return thread_counts(self.builds[0].row, self.workload, parallel=True)

    def entry(self, threads: int, timed: tuple[str, ...] = ()) -> SharedEntry:
        own, is_fewest = len(self.workload.inputs), threads == (self.builds[0].row.threads or 1)
        reloads = "load" in timed if timed else is_fewest
        return SharedEntry(
            self.job, threads, own, 1 if self.whole.synthetic else own, self.whole.random, reloads, timed
        )


def blank_measure(phase: str, threads: int) -> Measure:
    is_optional = phase == "inference" and threads > 1
    return Measure(phase=cast(Phase, phase), threads=threads, optional=is_optional, screened=True)


def group_of(cell: Cell) -> Hashable | None:
    """Equal for cells that can share a process. None for one that asks for more than a screening does."""
    row = cell.row
    is_plain = (
        row.is_regression_test and kind_of(row).is_probed and row.repeat == 1 and row.iterations is None
    )
    has_limits = row.limits.memory or row.limits.stack
    if not is_plain or has_limits or row.need.kind != "cpu" or row.need.each or cell.compiled_with:
        return None
    with suppress(OSError):  # a builder may have yet to write it
        files = [cell.folder / each for each in (row.model, row.weights) if isinstance(each, str)]
        if sum(map(os.path.getsize, files)) > _LARGEST_MODEL:
            return None
    settings = [
        row.requires,
        row.env,
        row.options,
        row.threads,
        row.timeout,
        row.need,
        row.network,
        row.sandbox,
    ]
    return cell.sdk.folder, cell.python, cell.image, json.encode([*settings, cell.params], order="sorted")
