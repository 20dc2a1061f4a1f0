"""Whether one build takes more time or memory than another, from figures that they gave in turns."""

import math
import statistics

from ..support.frozen import Frozen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Literal, Mapping, Optional, Sequence, Tuple

    Change = Literal["worse", "no worse", "unclear", "not compared"]
    Timings = Sequence[Mapping[str, Any]]  # what one process reported

LEAST_ROUNDS, MOST_ROUNDS = 3, 20
LIMIT, INFERENCE_LIMIT = 1.5, 1.1  # by default
ROUGH_LIMIT = 1.5  # threads that spin while they wait for a busy core can add a third to a figure
LEAK_CALLS = 1000  # a leak is in MiB for so many inferences
# A difference under these never decides: seconds, or MiB.
FLOORS = {
    "compile": 0.05,
    "load": 0.02,
    "inference": 0.00005,
    "warm-inference": 0.00005,
    "run": 0.05,
    "first-load": 0.1,
    "first-inference": 0.1,
    "memory": 32,
    "gpu-memory": 64,
    "leak": 1,
}
INFERENCES = ("inference", "warm-inference")  # that have the closer limit
MEMORIES = ("memory", "gpu-memory", "leak")  # the measures that are no times

_FEW = 5  # so few rounds decide only if every figure of the candidate is over the limit
_PRECISE = math.log(1.15)
_PARALLEL = 1.25  # threads at work, on average
_LEAK_READINGS, _LEAK_LEAST_CALLS = 8, 100
# Student's t for an interval of 99%, from 2 degrees of freedom. The last stands for all beyond it.
_T = (9.93, 5.85, 4.61, 4.04, 3.71, 3.5, 3.36, 3.25, 3.17, 3.11, 3.06, 3.02, 2.98, 2.95, 2.93, 2.9, 2.88)


class Figure(Frozen):
    """Of one process."""

    value = 0.0  # seconds for a call, or MiB
    width = 1.0  # how many of its threads were at work, on average
    is_rough = False  # several were, and other work had their cores


class Assessment(Frozen):
    change = "unclear"  # type: Change
    ratio = 1.0  # the geometric mean over the rounds
    interval = None  # type: Optional[Tuple[float, float]]  # that holds the true ratio, with 99% confidence
    limit = 1.0  # the ratio that had to be passed, once the floor is taken into account


def assess(
    before: "Sequence[float]", after: "Sequence[float]", limit: float, phase: str, is_rough: bool = False
) -> Assessment:
    """Each round gave one figure of each. A change is worse only if it is both significant and large."""
    if not before:
        return Assessment(limit=limit)
    floor = FLOORS[phase]
    # Most builds leak nothing, and nothing has no ratio.
    before, after = (
        [each + floor if phase == "leak" else max(each, floor / 1000) for each in side]
        for side in (before, after)
    )
    logs = [math.log(new / old) for old, new in zip(before, after)]
    limit = max(limit, 1 + floor / statistics.median(before))
    mean, bound = sum(logs) / len(logs), math.log(limit)
    found = Assessment(ratio=math.exp(mean), limit=limit)
    if len(logs) < LEAST_ROUNDS:
        return found
    # A few rounds can agree by chance more closely than any machine does.
    scatter = max(statistics.stdev(logs), 0.01, 0 if phase in MEMORIES else min(0.05, bound / 7))
    half = scatter / math.sqrt(len(logs)) * _T[min(len(logs) - 3, len(_T) - 1)]
    found = found.replace(interval=(math.exp(mean - half), math.exp(mean + half)))
    is_last, over = len(logs) >= MOST_ROUNDS, max(bound, math.log(ROUGH_LIMIT) * is_rough)
    is_apart = len(logs) > _FEW or min(after) > math.exp(over) * max(before)
    if (mean - half > over and is_apart) or (is_last and mean >= over and mean - half > over / 2):
        return found.replace(change="worse")
    is_precise = is_last and mean < bound and half < min(_PRECISE, bound / 2)
    if mean + half < bound or is_precise or max(after) < floor:
        return found.replace(change="no worse")
    return found


def sift(before: "Sequence[float]", after: "Sequence[float]", limit: float, phase: str) -> Assessment:
    """Whether a screening's figures are well within the limit. A lone round was not taken in turns."""
    found = assess(before, after, limit, phase).replace(change="unclear")
    if phase in MEMORIES:
        is_clear = bool(before) and found.ratio**2 < found.limit
    elif len(before) < 2:
        # Processes that run at different moments differ by up to twice.
        is_clear = any(
            new <= max(limit * old / 2, old / 2 + 0.8 * FLOORS[phase]) for old, new in zip(before, after)
        )
    else:
        logs = [math.log(max(new, 1e-9) / max(old, 1e-9)) for old, new in zip(before, after)]
        error = max(statistics.stdev(logs), 0.03) / math.sqrt(len(logs))
        # In the end, a difference of about the floor is not worth processes of its own.
        margin = error * (3 if len(logs) < 5 else 1.5 if len(logs) < 16 else found.limit < 1.2 * limit)
        is_clear = (
            math.log(found.ratio / found.limit) < -margin or max(after) - min(before) < FLOORS[phase] / 2
        )
    return found.replace(change="no worse") if is_clear else found


def figures(timings: "Timings", peak_mib: float) -> "Dict[Tuple[str, int], Figure]":
    """By phase and threads. Memory counts with the threads that were timed first."""
    first = next((each["threads"] for each in timings if "threads" in each), 1)
    found = {("memory", first): Figure(value=peak_mib)}
    for each in timings:
        if "spent" in each:
            whole = own_time(each["spent"], each["cores"])
            found[each["phase"], each["threads"]] = whole.replace(value=whole.value / each["calls"])
        elif "seconds" in each:
            found[each["phase"], each["threads"]] = Figure(value=each["seconds"])
        elif "kib" in each:
            leaked = leak(each.get("sizes", ()))
            # How far a leak gets says only how long it was watched.
            found[each["phase"], first] = Figure(
                value=round(each["early_kib" if leaked else "kib"] / 1024, 1)
            )
            if each.get("sizes"):
                found["leak", first] = Figure(value=leaked)
    return found


def figure(timings: "Timings", phase: str, peak_mib: float) -> "Optional[float]":
    """Of a process alone, on the threads that were timed first."""
    values = [(key[1], each.value) for key, each in figures(timings, peak_mib).items() if key[0] == phase]
    return max(values)[1] if values else None


def own_time(spent: "Mapping[str, float]", cores: int) -> Figure:
    """What it would have taken with `cores` to itself: CPU time over the threads at work, and sleep."""
    wall, cpu = max(spent["wall"], 1e-9), spent["cpu"]
    if spent["unseen"] > cpu / 10:  # the kernel's counts miss it, so the supervisor's samples must do
        width = spent["at work"] / max(spent["sampled"] - spent["idle"], 1e-9)
        asleep = wall * spent["idle"] / max(spent["sampled"], 1e-9)
    else:
        width, asleep = (cpu + spent["waited"]) / wall, spent["asleep"]
    width = min(max(width, 1), cores)
    own = min(wall, cpu / width + asleep)
    is_rough = width > _PARALLEL and own < 0.9 * wall
    return Figure(value=max(0, own - spent.get("aside", 0)), width=width, is_rough=is_rough)


def paired(
    sides: "Sequence[Mapping[Tuple[str, int], Figure]]", key: "Tuple[str, int]"
) -> "Tuple[Figure, Figure]":
    """One round's figures. On busy cores, threads that spin can lose all that they gain on idle ones.

    So where only one build keeps several at work, it is credited with its time on one, shared among them.
    """
    pair = [each[key] for each in sides]
    wide = int(pair[1].width > pair[0].width)
    alone, width = sides[wide].get((key[0], 1)), pair[wide].width
    if pair[wide].is_rough and pair[1 - wide].width - 1 < (width - 1) / 3 and alone and key[1] > 1:
        pair[wide] = Figure(value=min(pair[wide].value, alone.value / width), width=width)
        pair[1 - wide] = pair[1 - wide].replace(is_rough=False)
    return pair[0], pair[1]


def subject(phase: str) -> str:
    if phase == "leak":
        return "leak in {:,} inferences".format(LEAK_CALLS)
    return ("peak {}" if phase in MEMORIES else "{} time").format(phase)


def leak(sizes: "Sequence[Sequence[int]]") -> float:
    """From the inferences made and the KiB held at each reading.

    Growth that has ended is a cache's, and growth now and then is that of a pool, as sizes vary.
    """
    if len(sizes) <= _LEAK_READINGS:
        return 0
    # A pool may creep for dozens of calls, as each output is placed behind the last.
    if (
        sizes[-1][0] < _LEAK_LEAST_CALLS
        and sizes[-1][1] - sizes[len(sizes) // 4][1] < FLOORS["memory"] * 1024
    ):
        return 0

    def rates(marks: "Sequence[Sequence[int]]") -> "Sequence[float]":
        return sorted((new[1] - old[1]) / (new[0] - old[0]) for old, new in zip(marks, marks[1:]))

    quarters = [(len(sizes) - 1) * quarter // 4 for quarter in (1, 2, 3, 4)]
    steps = rates(sizes[quarters[0] :])
    least = min(rates([sizes[each] for each in quarters])[0], steps[len(steps) // 4])
    mib = round(least * LEAK_CALLS / 1024, 1)
    return mib if mib >= FLOORS["leak"] / 2 else 0
