"""From NVML's answers during one attempt to what it did on the GPU, and who else was there."""

from ..support.frozen import Frozen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import AbstractSet, Dict, List, Literal, Mapping, Optional, Sequence, Tuple

    # NVML listed one of its processes; its own process held a CUDA context; the GPU's total of memory or
    # of processes rose and fell with it; its probe or script said so.
    Evidence = Literal["process", "context", "totals", "report"]

NOISE_MIB = 48  # a desktop's use of memory wanders by less, and any context takes more
_CONTEXT_MIB = 640  # what a process holds before it has allocated anything: 610 MiB on an H200
_CONTEXT_SECONDS = 1.0
_POOL = 0.7  # of the free memory. JAX reserves three quarters, and TensorFlow nearly all
_BEFORE_POOL_MIB = 1024  # for libraries' handles and kernels
_CROWDED = 0.5  # of the memory. A desktop, which NVML lists no process for, takes less
_DISTURBANCE_MIB = 256


class Sample(Frozen):
    """None stands for whatever NVML does not tell."""

    time = 0.0
    total_mib = None  # type: Optional[float]
    used_mib = None  # type: Optional[float]
    processes = None  # type: Optional[Mapping[int, Optional[float]]]  # each one's MiB


class GpuTrace(Frozen):
    before = Sample()
    during = ()  # type: Sequence[Sample]
    after = Sample()
    ours = frozenset()  # type: AbstractSet[int]
    foreign = frozenset()  # type: AbstractSet[int]  # a pid in neither set could not be attributed
    attributable = True  # False where NVML is known to leave processes out


class OwnReport(Frozen):
    """What the attempt says of itself."""

    on_gpu = False
    has_context = False
    peak_mib = None  # type: Optional[float]  # in use, by its allocator's count


class GpuUse(Frozen):
    expected = True  # an attempt that only compiles or loads need not use the GPU
    evidence = None  # type: Optional[Evidence]
    peak_mib = None  # type: Optional[float]
    growth_mib = None  # type: Optional[float]  # beyond its contexts
    pool_mib = 0.0  # reserved at the start; it is in neither figure
    neighbour = ""  # who else used the GPU
    others_share = 0.0  # of the GPU's memory
    longest_gap = 0.0  # seconds between two samples


def neighbour_in(sample: Sample) -> str:
    """Of a GPU on which no attempt is running."""
    if sample.processes:
        return _named(sample.processes)
    if sample.used_mib and sample.total_mib and sample.used_mib > _CROWDED * sample.total_mib:
        return "a process that NVML does not list holds {:.0f} MiB".format(sample.used_mib)
    return ""


def gpu_use(trace: GpuTrace, report: OwnReport) -> GpuUse:
    before, after = trace.before, trace.after
    # The attempt's processes neither came before it nor outlive it.
    foreign = (set(trace.foreign) | set(before.processes or ()) | set(after.processes or ())) - set(
        trace.ours
    )
    others = {}  # type: Dict[int, Optional[float]]
    for sample in [before, after] + list(trace.during):
        for pid in foreign.intersection(sample.processes or ()):
            others[pid] = max(others.get(pid) or 0, (sample.processes or {})[pid] or 0)
    own = [
        (each.time, {pid: mib for pid, mib in (each.processes or {}).items() if pid not in foreign})
        for each in trace.during
    ]
    ends = [each.used_mib for each in (before, after) if each.used_mib is not None]
    moved = max(ends) - min(ends) if ends else 0
    rises = [
        (each.time, {0: each.used_mib - max(ends)})
        for each in trace.during
        if ends and not others and each.used_mib is not None and each.used_mib >= max(ends) + NOISE_MIB
    ]  # type: List[Tuple[float, Dict[int, Optional[float]]]]
    is_listed = any(held for _, held in own)
    is_blind = before.processes is None or not ends or not trace.attributable
    found = [
        ("process", bool(trace.ours)),
        ("context", report.has_context),
        ("totals", is_listed or bool(rises)),
        ("report", report.on_gpu and is_blind),
    ]  # type: List[Tuple[Evidence, bool]]
    neighbour = _named(others) if others else neighbour_in(before)
    if not (neighbour or trace.ours) and moved > _DISTURBANCE_MIB:
        neighbour = "a process that NVML does not list took or freed {:.0f} MiB".format(moved)
    taken = max(ends + [sum(mib or 0 for mib in others.values())])
    use = GpuUse(
        evidence=next((name for name, holds in found if holds), None),
        neighbour=neighbour,
        others_share=taken / before.total_mib if before.total_mib else 0,
    )
    has_figures = any(mib for _, held in own for mib in held.values())
    series = own if has_figures else rises if moved <= _DISTURBANCE_MIB else []
    return _with_memory(use, series, before, report.peak_mib)


def _with_memory(
    use: GpuUse,
    series: "Sequence[Tuple[float, Mapping[int, Optional[float]]]]",
    before: Sample,
    reported: "Optional[float]",
) -> GpuUse:
    if not series:
        return use.replace(peak_mib=reported, growth_mib=reported)
    contexts, first_seen = {}, {}  # type: Tuple[Dict[int, float], Dict[int, float]]
    for time, held in series:
        for pid, mib in held.items():
            if mib and time - first_seen.setdefault(pid, time) <= _CONTEXT_SECONDS and mib <= _CONTEXT_MIB:
                contexts[pid] = max(contexts.get(pid, 0), mib)
    grown = [
        sum(max(0, (mib or 0) - contexts.get(pid, _CONTEXT_MIB)) for pid, mib in held.items())
        for _, held in series
    ]
    free = (before.total_mib or float("inf")) - (before.used_mib or 0) - _CONTEXT_MIB
    step = next((new - old for old, new in zip([0.0] + grown, grown) if new > _BEFORE_POOL_MIB), 0)
    pool = step if step >= _POOL * free else 0
    peak = max(sum(mib or 0 for mib in held.values()) for _, held in series)
    inside = (reported or 0) if pool else 0
    return use.replace(
        peak_mib=round(peak - pool + inside, 1),
        growth_mib=round(max(max(grown) - pool + inside, reported or 0), 1),
        pool_mib=round(pool, 1),
    )


def _named(processes: "Mapping[int, Optional[float]]") -> str:
    pids = sorted(processes, key=lambda pid: (-(processes[pid] or 0), pid))
    held = sum(mib or 0 for mib in processes.values())
    who = "process {}".format(pids[0]) + (" and {} more".format(len(pids) - 1) if pids[1:] else "")
    return who + (", with {:.0f} MiB".format(held) if held else "")
