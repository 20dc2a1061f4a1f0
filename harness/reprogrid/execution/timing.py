"""Time two builds in pairs of fresh processes, until the answer is clear."""

import os
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import cast

from msgspec.structs import replace

from reprogrid.devices.pool import Lease, core_count
from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.host import Host
from reprogrid.formats.workload import Workload
from reprogrid.ledger.comparison import Measure, Phase
from reprogrid.runners.result import AttemptResult
from reprogrid.runners.turns import in_turns
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row
from reprogrid.support.concurrency import pause, workers
from reprogrid.support.errors import Broken
from reprogrid.support.text import count
from reprogrid.verdict.speed import (
    FLOORS,
    LEAK_CALLS,
    MEMORIES,
    MOST_ROUNDS,
    Assessment,
    Figure,
    figures,
    paired,
)
from reprogrid.workloads.registry import kind_of

STEADY = ("compile", "load", "inference", "run")
TIMED = (*STEADY, "first-load", "first-inference")
MEMORY = ("memory", "leak")
PATIENCE = 10  # a timed attempt loads and infers about so many times as often as a plain one
_OWN_CACHE = 2 << 20  # bytes, that a core can hold without the cache that it shares

Pair = tuple[AttemptResult, AttemptResult]  # the baseline's and the candidate's
Limit = Callable[[Measure], float]  # the ratio that counts as worse


def interleaved(
    builds: tuple[Cell, Cell],
    workload: Workload,
    host: Host,
    limit: Limit,
    phases: Sequence[str],
    *,
    parallel: bool,
    check: Callable[[Pair], None] | None = None,
) -> tuple[tuple[Measure, ...], Pair]:
    """Returns the measures, and the last attempt of each build, which may have failed.

    A model on a CPU is timed on one thread, which is steady. `parallel` adds its usual number, which shows
    a loss of parallelism. A script, or a row that sets `threads`, is timed on just its own number; and with
    `parallel`, on one as well if the cores were too busy for that. `check` gets each round's outputs.
    """
    row = builds[0].row
    phases = (*phases, *("gpu-memory",) * ("memory" in phases and row.need.kind == "cuda"))

    def rounds(counts: tuple[int, ...], phases: Sequence[str]) -> tuple[list[Measure], Pair]:
        measures: dict[tuple[str, int], Measure] = {}
        model = None
        for number in range(MOST_ROUNDS):
            asked = (*phases, *("outputs",) * bool(check))
            last = run_pair(builds, workload, host, asked, counts, first=number % 2, device_model=model)
            model = last[0].device.model
            if any(each.judgement.verdict != "pass" for each in last):
                break
            if check:
                check(last)
            sides = [_figures(each) for each in last]
            for phase, threads in sides[0].keys() & sides[1].keys() if not number else ():
                if phase in phases and (threads in counts or phase != "inference"):
                    is_extra = phase == "warm-inference" or (threads > 1 and phase in ("inference", "run"))
                    is_optional = parallel and on_cpu and is_extra
                    measures[phase, threads] = Measure(
                        phase=cast(Phase, phase), threads=threads, optional=is_optional
                    )
            for key, measure in list(measures.items()):
                if key[0] not in phases or measure.assessed(limit(measure)).change != "unclear":
                    continue
                if all(key in side for side in sides):
                    measures[key] = measure.with_round(*paired(sides, key))
                elif key[0] == "warm-inference":  # the probe now finds the model too slow for that
                    del measures[key]
            if not (wanted := undecided_measures(list(measures.values()), limit)):
                break
            # What is settled is not measured again.
            phases = sorted({each.phase for each in wanted})
            counts = tuple(sorted({each.threads for each in wanted}, reverse=True))
        return list(measures.values()), last

    on_cpu = row.need.kind == "cpu"
    if on_cpu and parallel and "inference" in phases and "first-inference" in phases and is_large(workload):
        phases += ("warm-inference",)
    counts = thread_counts(row, workload, parallel=parallel)
    measures, last = rounds(counts, phases)
    unseen = [
        each.phase
        for each in measures
        if each.assessed(limit(each)).change == "not compared" and each.threads > 1
    ]
    if unseen and 1 not in counts and all(each.passed for each in last):
        more, last = rounds((1,), unseen)
        measures += more
    return in_order(measures), last


def in_order(measures: Iterable[Measure]) -> tuple[Measure, ...]:
    return tuple(sorted(measures, key=lambda each: (list(FLOORS).index(each.phase), each.threads)))


def run_pair(
    builds: tuple[Cell, Cell],
    workload: Workload,
    host: Host,
    phases: tuple[str, ...],
    counts: tuple[int, ...],
    *,
    first: int = 0,
    device_model: str | None = None,
) -> Pair:
    """One round. Only models on a CPU take turns: a device has one user, and a script cannot be paused."""
    row, is_probed = builds[0].row, kind_of(workload).is_probed
    row = replace(row, threads=counts[0], timeout=row.timeout * PATIENCE)
    if "outputs" in phases and row.iterations != 0:
        row = replace(row, iterations=2 * len(workload.inputs))  # the first of each input, and a later one
    takes_turns = is_probed and row.need.kind == "cpu"
    if takes_turns:
        counts = with_one_thread(counts, phases)

    def run(side: int, turn: Callable[[int], int] | None = None, lease: Lease | None = None) -> AttemptResult:
        cell = replace(builds[side], row=row)
        shared = (lease, turn) if lease and turn else None
        return run_attempt(
            cell, workload, host.setup(cell), host, None,
            device_model=device_model, timed=phases, timed_threads=counts, shared=shared,
        )  # fmt: skip

    if takes_turns:
        with host.device_pool.lend(row.need, None, row.cores) as lease:
            return in_turns(lambda side, turn: run(side, turn, lease), workers, pause, first)
    results = {first: run(first)}
    device_model = results[first].device.model
    results[1 - first] = run(1 - first)
    return results[0], results[1]


def is_large(workload: Workload, *, with_weights: bool = True) -> bool:
    """Whether a model's data may be in the cache when it runs alone, and not when two take short turns."""
    files = [file for step in workload.inputs for file in step.values()]
    files += [workload.files[key] for key in ("model", "weights") if with_weights and key in workload.files]
    return sum(map(os.path.getsize, files)) > _OWN_CACHE


def with_one_thread(counts: tuple[int, ...], phases: Sequence[str]) -> tuple[int, ...]:
    """On busy cores, the time on several threads is judged by the time on one."""
    return (*counts, 1) if "inference" in phases and 1 not in counts else counts


def thread_counts(row: Row, workload: Workload, *, parallel: bool) -> tuple[int, ...]:
    if row.need.kind == "cpu" and parallel and core_count() == 1:
        return (1,)
    usual = row.threads or min(row.sdk_threads, core_count())
    is_free = kind_of(workload).is_probed and not row.threads and row.need.kind == "cpu"
    return tuple(dict.fromkeys([usual] * parallel + [1])) if is_free else (usual,)


def describe(measure: Measure, found: Assessment) -> str:
    """Such as "4.5× (4.3 to 4.7) as long on 1 thread: 41 ms against 9.2 ms"."""
    new, old = (
        amount(statistics.median(each), measure.phase) for each in (measure.candidate, measure.baseline)
    )
    if measure.phase == "leak":
        return f"{new} more with every {LEAK_CALLS:,} inferences, against {old}"
    what = "as much" if measure.phase in MEMORIES else f"as long on {count(measure.threads, 'thread')}"
    said = f"{times(found.ratio, found.interval)} {what}: {new} against {old}"
    before, after = measure.widths
    return said + f", with {after:.1f} threads at work against {before:.1f}" * (before > 1.25 * after)


def times(ratio: float, interval: tuple[float, float] | None) -> str:
    digits = 0 if ratio >= 10 else 1 if ratio >= 2 else 2
    return f"{ratio:.{digits}f}×" + (
        " ({:.{n}f} to {:.{n}f})".format(*interval, n=digits) if interval else ""
    )


def amount(figure: float, phase: str) -> str:
    if phase in MEMORIES:
        return f"{figure:.{int(0 < figure < 10)}f} MiB"
    return f"{figure:.3g} s" if figure >= 0.9995 else f"{figure * 1000:.3g} ms"


def _figures(result: AttemptResult) -> dict[tuple[str, int], Figure]:
    seen = result.observation
    if seen.scripted and not seen.timings:
        raise Broken(
            "the script cannot be timed, since it ends its process itself", "Use sys.exit, not os._exit."
        )
    return figures(seen.timings, seen.peak_mib)


def undecided_measures(measures: Sequence[Measure], limit: Limit) -> list[Measure]:
    """Those that are unclear, unless the same step is known to be worse. A waiver may excuse any other."""
    changes = {each: each.assessed(limit(each)).change for each in measures}
    worse = {each.phase for each in measures if changes[each] == "worse"}
    worse |= {"inference"} if "warm-inference" in worse else set()
    return [
        each
        for each in measures
        if changes[each] == "unclear" and each.phase.removeprefix("first-").removeprefix("warm-") not in worse
    ]
