"""A leak is memory that climbs steadily. One large allocation, a warm-up and a sawtooth are none."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, Sequence, Tuple

SLICES = 12  # of a run's time
_STEPS = 4  # of a climb, which therefore lasts a third of the run or more
_EVEN = 3  # each step rises by at least the mean step over this


def floors(samples: "Sequence[Tuple[float, float]]") -> "Tuple[float, ...]":
    """The least size in each slice, from (seconds, size) pairs. Empty if there are too few."""
    if len(samples) < SLICES or samples[-1][0] <= samples[0][0]:
        return ()
    start, length = samples[0][0], samples[-1][0] - samples[0][0]
    least = {}  # type: Dict[int, float]
    for seconds, size in samples:
        place = max(0, min(SLICES - 1, int(SLICES * (seconds - start) / length)))
        least[place] = min(size, least.get(place, size))
    found = [least[0]]
    for place in range(1, SLICES):
        found.append(least.get(place, found[-1]))
    return tuple(found)


def climb(sizes: "Sequence[float]") -> "Tuple[float, int, int]":
    """The highest steady rise of these floors, and the slices where it begins and ends."""
    best = (0.0, 0, 0)
    for first in range(len(sizes)):
        for last in range(first + _STEPS, len(sizes)):
            marks = [sizes[first + (last - first) * step // _STEPS] for step in range(_STEPS + 1)]
            rise = marks[-1] - marks[0]
            if all(b - a >= rise / _STEPS / _EVEN for a, b in zip(marks, marks[1:])):
                best = max(best, (rise, first, last))
    return best
