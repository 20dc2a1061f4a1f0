"""Time the screened models again whose first times left a doubt, with both builds taking turns."""

from collections.abc import Mapping

from reprogrid.execution.host import Host
from reprogrid.execution.screened_model import ONCE_A_PROCESS, Figures, Key, Sifted, blank_measure
from reprogrid.execution.shared_attempt import run_shared
from reprogrid.execution.timing import Limit
from reprogrid.ledger.comparison import Measure
from reprogrid.runners.turns import in_turns
from reprogrid.support.concurrency import pause, workers
from reprogrid.support.errors import ReprogridError
from reprogrid.verdict.speed import MEMORIES, Figure, figures, paired

_ROUNDS = (2, 4, 10, 24)  # in turns, in each pair of processes. All cost less than one full comparison


def in_doubt_after_turns(models: list[Sifted], host: Host, limit: Limit) -> list[Sifted]:
    """Times that were taken apart settle only what is far from its limit. The others are taken in turns."""

    def doubts(model: Sifted) -> list[Key]:
        return [key for key, each in model.measures.items() if each.assessed(limit(each)).change == "unclear"]

    asked = {each: keys for each in models if (keys := doubts(each))}
    given_up = [each for each, keys in asked.items() if any(phase in MEMORIES for phase, _ in keys)]
    for model, keys in asked.items():
        model.measures |= {key: blank_measure(key[0], key[1] or model.timed_threads[-1]) for key in keys}
    left = [each for each in asked if each not in given_up]
    for number, rounds in enumerate(_ROUNDS):
        if not left:
            break
        taken, culprits = _in_turns({each: doubts(each) for each in left}, rounds, host, number % 2)
        for model, key, figures_of_round in taken:
            model.measures[key] = model.measures[key].with_round(*figures_of_round)
        culprits += [each for each in left if any(_is_over(it, limit) for it in each.measures.values())]
        culprits = list(dict.fromkeys(culprits))
        given_up += culprits
        left = [each for each in left if each not in culprits and doubts(each)]
    return given_up + left


def _is_over(measure: Measure, limit: Limit) -> bool:
    """So plainly that no further rounds would clear it."""
    found = measure.assessed(limit(measure))
    return found.change == "unclear" and found.interval is not None and found.interval[0] > found.limit


def _in_turns(
    doubts: Mapping[Sifted, list[Key]], rounds: int, host: Host, first: int
) -> tuple[list[tuple[Sifted, Key, tuple[Figure, Figure]]], list[Sifted]]:
    """Both builds' figures for each doubt and round; or else the models in which a process ended."""

    def counts(model: Sifted, number: int) -> set[int]:
        """A time on several threads may be judged by the time on one, for which the first round is enough."""
        fewest = model.timed_threads[-1]
        return {threads or fewest for _, threads in doubts[model]} | (set() if number else {fewest})

    wanted = [
        (model, number, threads)
        for number in range(rounds)
        for model in doubts
        for threads in counts(model, number)
    ]
    wanted.sort(key=lambda each: -each[2])  # on one thread, a process keeps to one core for good
    entries = [model.entry(threads, tuple(key[0] for key in doubts[model])) for model, _, threads in wanted]
    builds = wanted[0][0].builds
    try:
        with host.device_pool.lend(builds[0].row.need, None, builds[0].row.cores) as lease:
            results = in_turns(
                lambda side, turn: run_shared(entries, builds[side], host, lease, turn), workers, pause, first
            )
    except (ReprogridError, OSError):
        return [], list(doubts)
    if not all(each.is_clean for each in results):
        reached = min(len(each.sightings) for each in results)
        return [], [wanted[reached][0]] if reached < len(wanted) else list(doubts)
    seen: dict[tuple[Sifted, int], list[Figures]] = {}
    for side, result in enumerate(results):
        for (model, number, _), sighting in zip(wanted, result.sightings, strict=True):
            seen.setdefault((model, number), [{}, {}])[side] |= figures(sighting.progress.timings, 0)
    for (model, _), sides in seen.items():
        sides[:] = [first | own for first, own in zip(seen[model, 0], sides, strict=True)]
    return [
        (model, (phase, threads), paired(sides, (phase, threads or max(key[1] for key in sides[0]))))
        for (model, number), sides in seen.items()
        for phase, threads in doubts[model]
        if not (number and phase in ONCE_A_PROCESS)
    ], []
