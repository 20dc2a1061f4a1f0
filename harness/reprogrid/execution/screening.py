"""Compare two builds on many small models, in a few processes. See docs/how-it-works/screening.md.

It returns the models about which it has no doubt. It never finds that a build is worse.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from reprogrid.environments.environment import Environment
from reprogrid.execution.further import with_further
from reprogrid.execution.host import Host
from reprogrid.execution.jobs import HOST_CPU, job_for
from reprogrid.execution.needs import missing
from reprogrid.execution.screened_model import ONCE_A_PROCESS, Figures, Screened, Sifted, blank_measure
from reprogrid.execution.screened_outputs import judge_passes
from reprogrid.execution.screened_times import in_doubt_after_turns
from reprogrid.execution.shared_attempt import SharedResult, Sighting, run_shared
from reprogrid.execution.smoke import smoke_test
from reprogrid.execution.timing import Limit, in_order, is_large
from reprogrid.ledger.comparison import Measure
from reprogrid.runners.progress import Progress
from reprogrid.scenario.cell import Cell
from reprogrid.support.concurrency import workers
from reprogrid.support.errors import ReprogridError
from reprogrid.verdict.speed import FLOORS, Figure, figures
from reprogrid.workloads.registry import kind_of

FEWEST = 8  # models. Fewer run one by one
_FEWEST_AGAIN = 3
_MOST_IN_A_PROCESS = 700
_NOWHERE = Environment(id="", label="", python="")


def screen(pairs: Sequence[tuple[Cell, Cell]], host: Host, limit: Limit) -> dict[int, Screened]:
    """By each pair's place. They are a baseline and a candidate, and all are of one group."""
    if not _are_ready(pairs[0], host):
        return {}
    parts = max(-(-len(pairs) // _MOST_IN_A_PROCESS), min(host.jobs // 4, len(pairs) // (8 * FEWEST)))
    found: dict[Sifted, Screened] = {}
    with workers(parts) as pool:
        # One part runs while the next is prepared, and the last while the first is judged.
        shares = (list(_prepared(pairs, range(part, len(pairs), parts), host)) for part in range(parts))
        for survey in [pool.submit(_survey, share, host, limit) for share in shares]:
            found |= {each: judged for each in survey.result() if (judged := judge_passes(each, host))}
    timed = [each for each in found if found[each].comparison]
    for each in in_doubt_after_turns(timed, host, limit):
        del found[each]
    return {each.number: _with_measures(found[each], each) for each in found}


def _are_ready(builds: tuple[Cell, Cell], host: Host) -> bool:
    """Whatever is amiss, the cells say so when they run alone."""
    with suppress(ReprogridError, OSError), workers(2) as pool:
        if not any(missing(each, host) for each in builds):
            list(pool.map(lambda each: smoke_test(each, host), builds))
            return True
    return False


def _prepared(pairs: Sequence[tuple[Cell, Cell]], numbers: range, host: Host) -> Iterator[Sifted]:
    for number in numbers:
        with suppress(ReprogridError, OSError):
            workload = host.workload(cell := pairs[number][1])
            kind_of(workload).require_reachable(cell, workload)
            if workload.inputs and not is_large(workload, with_weights=False):
                whole = with_further(workload, range(len(workload.further)))
                yield Sifted(number, pairs[number], workload, whole, job_for(cell, whole, _NOWHERE, HOST_CPU))


def _survey(models: list[Sifted], host: Host, limit: Limit) -> list[Sifted]:
    """Those that sound processes saw: forwards on their usual threads, and backwards on the fewest."""
    if len(models) < _FEWEST_AGAIN:
        return []
    row = models[0].builds[0].row
    orders = ((models, row.sdk_threads), (models[::-1], row.threads or 1))

    def run(order: list[Sifted], threads: int, side: int) -> SharedResult:
        with host.device_pool.lend(row.need, None, row.cores) as lease:
            return run_shared([each.entry(threads) for each in order], order[0].builds[side], host, lease)

    try:
        with workers(4) as pool:
            started = [[pool.submit(run, *each, side) for side in (0, 1)] for each in orders]
            results = [[each.result() for each in both] for both in started]
    except (ReprogridError, OSError):
        return []
    culprits: set[Sifted] = set()
    is_sound = all(each.is_clean for both in results for each in both)
    for each in models:
        each.passes, each.measures = [], {}
    for (order, _), (before, after) in zip(orders, results, strict=True):
        culprits.update(
            order[len(each.sightings)] for each in (before, after) if len(each.sightings) < len(order)
        )
        for model, *both in zip(order, before.sightings, after.sightings, strict=False):
            model.passes.append((both[0], both[1]))
            measures = _measures(both[0], both[1], model)
            if any(_looks_worse(each, limit) for each in measures if each.phase in ONCE_A_PROCESS):
                culprits.add(model)
        is_sound = is_sound and not _is_swollen(after.sightings, limit)
    if is_sound and not culprits:
        return models
    # A culprit may have hidden the same fault in others, or kept their own exit from being seen.
    rest = [each for each in models if each not in culprits]
    return [*_survey(rest[: len(rest) // 2], host, limit), *_survey(rest[len(rest) // 2 :], host, limit)]


def _measures(before: Sighting, after: Sighting, model: Sifted) -> list[Measure]:
    """Also keeps them, and of two for the same thing the one that is worse for the candidate."""
    sides, found = [_figures(before), _figures(after)], []
    for phase, threads in sides[0].keys() & sides[1].keys():
        if phase != "inference" or threads in model.timed_threads:
            blank = blank_measure(phase, min(threads, model.timed_threads[0]))
            found.append(new := blank.with_round(*(each[phase, threads] for each in sides)))
            known = model.measures.setdefault(key := (phase, threads * (phase == "inference")), new)
            model.measures[key] = max(known, new, key=lambda each: each.candidate[0] - each.baseline[0] / 2)
    return found


def _figures(seen: Sighting) -> Figures:
    """Its peak of memory is the one that it would have had alone."""
    found, kept = figures(seen.progress.timings, 0), _held(seen.progress) - _held(seen.first)
    for key in [key for key in found if key[0] == "memory"]:
        found[key] = Figure(value=round(max(found[key].value - kept, seen.first.import_peak_kib / 1024), 1))
    return found


def _looks_worse(measure: Measure, limit: Limit) -> bool:
    found = measure.assessed(limit(measure))
    return (
        found.ratio**2 > found.limit
        and measure.candidate[0] - measure.baseline[0] > FLOORS[measure.phase] / 2
    )


def _is_swollen(seen: Sequence[Sighting], limit: Limit) -> bool:
    """A pool that some models have grown would hide what the next ones need. The first sets the SDK up."""
    if not (ran := [each for each in seen if each.is_whole]):
        return False
    allowed = max(FLOORS["memory"], _held(ran[0].first) * (limit(blank_measure("memory", 1)) - 1))
    return max(each.kept_mib for each in ran) - ran[0].kept_mib > allowed


def _held(progress: Progress) -> float:
    """MiB, before its model was loaded."""
    return (progress.baseline_kib or 0) / 1024


def _with_measures(found: Screened, model: Sifted) -> Screened:
    comparison = found.comparison and replace(found.comparison, measures=in_order(model.measures.values()))
    return Screened(found.baseline, found.candidate, comparison)
