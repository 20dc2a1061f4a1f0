"""Whether one build takes more time or memory than another, from figures that they gave interleaved."""

import math
import statistics

from ..support.frozen import Frozen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal, Mapping, Optional, Sequence

    Change = Literal["worse", "no worse", "unclear"]

LEAST_ROUNDS, MOST_ROUNDS = 3, 20
# A difference under these never decides: seconds, or MiB.
FLOORS = {"inference": 0.0005, "load": 0.02, "compile": 0.05, "run": 0.05, "memory": 32, "gpu-memory": 64}
MEMORIES = ("memory", "gpu-memory")  # the measures that are peaks, and no times

_LEAST_SCATTER = 0.05  # a few rounds can agree by chance more closely than any machine does
_FEW = 5  # so few rounds decide only if every figure of the candidate is over the limit
_PRECISE = math.log(1.15)
# Student's t, one-sided, for 2, 3, ... degrees of freedom. The last stands for all beyond it.
_T_99 = (6.97, 4.55, 3.75, 3.37, 3.15, 3.0, 2.9, 2.83, 2.77, 2.72, 2.69, 2.66, 2.63, 2.61, 2.59, 2.57)
_T_999 = (22.33, 10.22, 7.18, 5.9, 5.21, 4.79, 4.51, 4.3, 4.15, 4.03, 3.93, 3.86, 3.79, 3.74, 3.69, 3.65)


class Assessment(Frozen):
    change = "unclear"  # type: Change
    ratio = 1.0  # the geometric mean over the rounds
    limit = 1.0  # the ratio that had to be passed, once the floor is taken into account


def assess(before: "Sequence[float]", after: "Sequence[float]", limit: float, floor: float) -> Assessment:
    """Each round gave one figure of each. A change is worse only if it is both significant and large."""
    if not before:
        return Assessment(limit=limit)
    least = floor / 1000
    logs = [math.log(max(new, least) / max(old, least)) for old, new in zip(before, after)]
    limit = max(limit, 1 + floor / max(statistics.median(before), least))
    mean, bound = statistics.mean(logs), math.log(limit)
    found = Assessment(ratio=math.exp(mean), limit=limit)
    if len(logs) < LEAST_ROUNDS:
        return found
    error = max(statistics.stdev(logs), _LEAST_SCATTER) / math.sqrt(len(logs))
    # A false alarm stays in the ledger, and every round is another chance of one.
    below, above = (error * table[min(len(logs) - 3, len(table) - 1)] for table in (_T_999, _T_99))
    is_last = len(logs) >= MOST_ROUNDS
    is_apart = len(logs) > _FEW or min(after) > limit * max(before)
    if (mean - below > bound and is_apart) or (is_last and mean >= bound and mean - below > bound / 2):
        return found.replace(change="worse")
    if mean + above < bound or (is_last and mean < bound and above < _PRECISE):
        return found.replace(change="no worse")
    return found


def figure(timings: "Sequence[Mapping[str, Any]]", phase: str, peak_mib: float) -> "Optional[float]":
    """Of a process that was timed on one number of threads: seconds, or MiB."""
    for each in timings:
        if each["phase"] == phase and phase in MEMORIES:
            return float(each["kib"] / 1024)
        if each["phase"] == phase:
            return seconds(each["calls"], each["threads"], FLOORS[phase])
    return peak_mib if phase == "memory" else None


def seconds(calls: "Sequence[Sequence[float]]", cores: int, floor: float) -> "Optional[float]":
    """The median time of one process's calls, less what other work took from them.

    None if that cannot be told: threads that wait for each other lose more than each was denied.
    """
    times = []
    for wall, cpu, waited in calls:
        threads = max(1, (cpu + waited) / max(wall, 1e-9))
        own = min(wall, max(wall - waited / threads, cpu / cores))
        if cores == 1 or threads < 1.2 or own > 0.8 * wall or wall < floor:
            times.append(own)
    return statistics.median(times) if 4 * len(times) >= len(calls) else None
