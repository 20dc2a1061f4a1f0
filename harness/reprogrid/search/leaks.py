"""A leak is memory that climbs steadily on one build, and not on another."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec.structs import replace

from reprogrid.execution.host import Host
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure
from reprogrid.scenario.sdk import Release
from reprogrid.support.errors import Blocked, Broken
from reprogrid.verdict.growth import SLICES, climb
from reprogrid.verdict.observation import Observation
from reprogrid.workloads.registry import kind_of

WATCH = 10  # seconds, after which a run of which nothing is known is looked at, before it can fill the memory

_LEAST_MIB = 10
_LEAST_SECONDS = 0.4  # a shorter climb is that of one allocation
_RATIO = 2  # times the other build's rise
_MARGIN = 4  # of a limit, under the leak that was seen
_AMPLE_MIB, _SHORTEST_WATCH = 60, 2

Run = Callable[[Cell], AttemptResult]


def with_watch(cell: Cell, seconds: float | None) -> Cell:
    return replace(cell, row=replace(cell.row, watch=seconds))


def is_climbing(seen: Observation) -> bool:
    rise, first, last = climb(seen.floors_mib)
    return (
        seen.ran_through and rise >= _LEAST_MIB and seen.seconds * (last - first) / SLICES >= _LEAST_SECONDS
    )


def leak_of(cell: Cell, seen: Observation, others: Iterable[Release], run: Run) -> Cell | None:
    """The cell with its leak as the failure, if the climb that was `seen` is missing on one of the others."""
    if not is_climbing(seen):
        return None
    rise, first, last = climb(seen.floors_mib)
    watch = cell.row.watch if seen.stopped else None
    for release in others:
        try:  # a release that is only slower gets the time to fill the same list
            control = run(with_watch(replace(cell, release=release), watch and 2 * watch))
        except (Blocked, Broken):
            continue
        other = _rise(control.observation, first, SLICES - 1 if watch else last)
        if not control.passed or rise < max(_RATIO * other, other + _LEAST_MIB):
            continue
        limit = max(math.sqrt(other * rise), rise / _MARGIN)
        if watch and first <= 1 and other < _LEAST_MIB:  # a search waits for it many times
            shorter = min(watch, max(_SHORTEST_WATCH, math.ceil(watch * _AMPLE_MIB / rise)))
            limit, watch = max(limit * shorter / watch, 2 * other), shorter
        failure = Failure(kind="memory", leak_mib=round(limit))
        return replace(cell, row=replace(cell.row, failure=(failure,), watch=watch, repeat=1))
    return None


def is_endless(watched: Cell, seen: Observation, others: Iterable[Release], run: Run, host: Host) -> bool:
    """Of a run that was stopped. It hangs if it ends on another release, as by an error that it catches."""
    if not kind_of(watched.row).never_ends(host.workload(watched), seen):
        return False
    for release in others:
        with suppress(Blocked, Broken):
            if (result := run(replace(watched, release=release))).passed:
                return result.observation.stopped
    return True


def _rise(seen: Observation, first: int, last: int) -> float:
    """Steady or not. A run that was too short to show its course counts with all that it grew."""
    sizes = seen.floors_mib
    if not sizes:
        return seen.growth_mib
    return max(seen.leak_mib, max(sizes[max(first, 1) : last + 1]) - sizes[max(first, 1)])
