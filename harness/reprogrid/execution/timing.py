"""Time two builds in interleaved, fresh processes, until the answer is clear."""

import statistics
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from reprogrid.devices.pool import core_count
from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.host import Host
from reprogrid.formats.workload import Workload
from reprogrid.ledger.comparison import Measure, Phase
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row
from reprogrid.support.errors import Broken
from reprogrid.verdict.speed import FLOORS, LEAST_ROUNDS, MEMORIES, MOST_ROUNDS, seconds
from reprogrid.workloads.registry import kind_of

TIMED = ("compile", "load", "inference", "run")
PATIENCE = 6  # a timed attempt loads and infers about so many times as often as a plain one
_MOST_DISTURBED = 8

Figures = dict[tuple[Phase, int], float | None]  # by phase and threads; None if other work spoilt it


def interleaved(
    builds: tuple[Cell, Cell],
    workload: Workload,
    host: Host,
    limit: Callable[[Measure], float],
    phases: Sequence[str],
    *,
    parallel: bool,
) -> tuple[tuple[Measure, ...], tuple[AttemptResult, AttemptResult]]:
    """`builds` are the baseline and the candidate, and `limit` gives the ratio that counts as worse.
    Returns the measures, and the last attempt of each build, which may have failed.

    A model on a CPU is timed on one thread, which is steady. `parallel` adds its usual number, which
    shows a loss of parallelism. A row that sets `threads` is timed on just that many.
    """
    row = builds[0].row
    counts = thread_counts(row, workload, parallel=parallel)
    row = replace(row, threads=counts[0], timeout=row.timeout * PATIENCE)
    phases = tuple(each for each in phases if each != "inference" or row.iterations != 0)
    phases += ("gpu-memory",) * ("memory" in phases and row.need.kind == "cuda")
    # Synthetic inputs differ only in their seed.
    workload = replace(workload, inputs=workload.inputs[:1]) if workload.synthetic else workload
    cells = [replace(cell, row=row) for cell in builds]
    measures: dict[tuple[Phase, int], Measure] = {}
    model = None
    for turn in range(MOST_ROUNDS + _MOST_DISTURBED):
        results = {}
        for side in (0, 1) if turn % 2 else (1, 0):
            cell = cells[side]
            results[side] = run_attempt(
                cell,
                workload,
                host.setup(cell),
                host,
                None,
                device_model=model,
                timed=phases,
                timed_threads=counts,
            )
            model = results[side].device.model
        last = results[0], results[1]
        if any(each.judgement.verdict != "pass" for each in last):
            break
        before, after = (_figures(each, counts[0]) for each in last)
        for key in [key for key in before if key[0] in phases and key in after]:
            measure = measures.get(key, Measure(phase=key[0], threads=key[1]))
            if not turn or (key in measures and _is_open(measure, limit)):
                measures[key] = _with(measure, before[key], after[key])
        if not (wanted := _still_wanted(list(measures.values()), limit)):
            break
        # What is settled is not measured again. Memory is that of the first load and its inferences.
        needed = {each.phase for each in wanted}
        phases = tuple(
            each for each in phases if each in needed or (each == "inference" and needed & set(MEMORIES))
        )
        counts = tuple(each for each in counts if each in {measure.threads for measure in wanted})
    return tuple(sorted(measures.values(), key=_order)), last


def thread_counts(row: Row, workload: Workload, *, parallel: bool) -> tuple[int, ...]:
    usual = row.threads or min(row.sdk_threads, core_count())
    is_free = kind_of(workload).is_probed and not row.threads and row.need.kind == "cpu"
    return tuple(dict.fromkeys([usual] * parallel + [1])) if is_free else (usual,)


def describe(measure: Measure, ratio: float) -> str:
    """Such as "4.5× as long on 1 thread: 41 ms against 9.2 ms"."""
    new, old = (
        amount(statistics.median(each), measure.phase) for each in (measure.candidate, measure.baseline)
    )
    threads = f"{measure.threads} thread" + "s" * (measure.threads > 1)
    what = "as much" if measure.phase in MEMORIES else f"as long on {threads}"
    return f"{ratio:.{0 if ratio >= 10 else 1 if ratio >= 2 else 2}f}× {what}: {new} against {old}"


def amount(figure: float, phase: str) -> str:
    if phase in MEMORIES:
        return f"{figure:.0f} MiB"
    return f"{figure:.3g} s" if figure >= 0.9995 else f"{figure * 1000:.3g} ms"


def _order(measure: Measure) -> tuple[int, int]:
    return (*TIMED, *MEMORIES).index(measure.phase), measure.threads


def _figures(result: AttemptResult, cores: int) -> Figures:
    seen = result.observation
    if seen.scripted and not seen.timings:
        raise Broken(
            "the script cannot be timed, since it ends its process itself", "Use sys.exit, not os._exit."
        )
    found: Figures = {("memory", cores): seen.peak_mib}
    for each in seen.timings:
        if each["phase"] in MEMORIES:
            found[each["phase"], cores] = round(each["kib"] / 1024, 1)
        else:
            found[each["phase"], each["threads"]] = seconds(
                each["calls"], each["threads"], FLOORS[each["phase"]]
            )
    return found


def _with(measure: Measure, before: float | None, after: float | None) -> Measure:
    if before is None or after is None:
        return replace(measure, disturbed=measure.disturbed + 1)
    return replace(measure, baseline=(*measure.baseline, before), candidate=(*measure.candidate, after))


def _is_open(measure: Measure, limit: Callable[[Measure], float]) -> bool:
    is_spent = len(measure.baseline) >= MOST_ROUNDS or measure.disturbed >= _MOST_DISTURBED
    return not is_spent and measure.assessed(limit(measure)).change == "unclear"


def _still_wanted(measures: Sequence[Measure], limit: Callable[[Measure], float]) -> list[Measure]:
    """Once there can be no go, only what looks worse too is worth waiting for."""
    found = {each: each.assessed(limit(each)) for each in measures}
    unsettled = [each for each in measures if _is_open(each, limit)]
    worse = {each.phase for each in measures if found[each].change == "worse"}
    if all(found[each].change == "no worse" for each in measures if each not in unsettled):
        return unsettled
    return [
        each
        for each in unsettled
        if (found[each].ratio >= found[each].limit or len(each.baseline) < LEAST_ROUNDS)
        and not (each.phase in worse and each.threads > 1)
    ]
