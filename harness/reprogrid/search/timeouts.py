"""When a run counts as a hang. Each limit is a multiple of the seconds that a passing run takes."""

import math

from msgspec.structs import replace

from reprogrid.ledger.record import AttemptRecord
from reprogrid.scenario.cell import Cell
from reprogrid.verdict.signature import normalise

FIRST_WAIT = 30  # for a workload of which nothing is known
GROWTH = 4  # of a short timeout, each time that it stops a run elsewhere than where the known hang is


def with_timeout(cell: Cell, seconds: float) -> Cell:
    return replace(cell, row=replace(cell.row, timeout=seconds))


def full(good_seconds: float) -> int:
    """For a workload that came without a timeout. A verdict may rest on it."""
    return max(3, math.ceil(10 * good_seconds))


def quick(good_seconds: float) -> float:
    """Where a hang is sought. What is only very slow can fool it."""
    return 1 + 3 * good_seconds


def runaway(good_seconds: float) -> float:
    """Where no hang is sought, but an edit may have brought one in."""
    return max(4, 5 * good_seconds)


def place(attempt: AttemptRecord) -> tuple[int | None, str]:
    """How far a run had come when it was stopped."""
    line = attempt.symptoms[0].site.script_line if attempt.symptoms else None
    return line, normalise(attempt.excerpt.rstrip().rpartition("\n")[2])
