"""Compare two builds on many small models, in a few processes. See docs/how-it-works/screening.md.

It returns the models about which it has no doubt. It never finds that a build is worse.
"""

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

from msgspec import json
from msgspec.structs import replace

from reprogrid.environments.environment import Environment
from reprogrid.execution import recording
from reprogrid.execution.attempt import without_secrets_in
from reprogrid.execution.cell import CellResult, concluded
from reprogrid.execution.comparison import described_inputs
from reprogrid.execution.further import refusal, uncompared, with_further
from reprogrid.execution.host import Host
from reprogrid.execution.jobs import HOST_CPU, criteria, job_for, rules
from reprogrid.execution.needs import missing
from reprogrid.execution.reference import reference_of_cell
from reprogrid.execution.shared_attempt import SharedEntry, SharedResult, Sighting, run_shared
from reprogrid.execution.smoke import smoke_test
from reprogrid.execution.timing import Limit, is_large, thread_counts
from reprogrid.formats.workload import Workload
from reprogrid.ledger.comparison import Comparison, Measure, Phase
from reprogrid.runners.arrays import differences_in, load_step
from reprogrid.runners.job import Job
from reprogrid.runners.progress import Progress
from reprogrid.runners.result import AttemptResult
from reprogrid.runners.turns import in_turns
from reprogrid.scenario.cell import Cell
from reprogrid.support.concurrency import pause, workers
from reprogrid.support.errors import ReprogridError
from reprogrid.support.text import plain
from reprogrid.verdict.drift import NoiseModel, compare_outputs
from reprogrid.verdict.judge import judge
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.signature import without_source
from reprogrid.verdict.speed import FLOORS, MEMORIES, Figure, figures, paired
from reprogrid.verdict.verdicts import OutputComparison
from reprogrid.workloads.registry import kind_of

FEWEST = 8  # models. Fewer run one by one
_FEWEST_AGAIN = 3
_MOST_IN_A_PROCESS = 700
_LARGEST_MODEL = 64 << 20
_ROUNDS = (2, 4, 10, 24)  # in turns, in each pair of processes. All cost less than one full comparison
_NOWHERE = Environment(id="", label="", python="")
_ONCE_A_PROCESS = ("compile", "first-load", "first-inference", "memory")  # later models may be spared these

Key = tuple[str, int]  # a phase and threads. Of a model's measures, only those of an inference have threads
Figures = dict[Key, Figure]


@dataclass(frozen=True)
class Screened:
    baseline: CellResult
    candidate: CellResult
    comparison: Comparison | None  # if both ran it, and their outputs could count


@dataclass(eq=False)
class _Sifted:
    number: int
    builds: tuple[Cell, Cell]
    workload: Workload
    whole: Workload  # with its further inputs
    job: Job
    passes: list[tuple[Sighting, Sighting]] = field(default_factory=list)
    measures: dict[Key, Measure] = field(default_factory=dict)

    @cached_property
    def timed_threads(self) -> tuple[int, ...]:
        return thread_counts(self.builds[0].row, self.workload, parallel=True)

    def entry(self, threads: int, timed: tuple[str, ...] = ()) -> SharedEntry:
        own, is_fewest = len(self.workload.inputs), threads == (self.builds[0].row.threads or 1)
        reloads = "load" in timed if timed else is_fewest
        return SharedEntry(
            self.job, threads, own, 1 if self.whole.synthetic else own, self.whole.random, reloads, timed
        )


def group_of(cell: Cell) -> Hashable | None:
    """Equal for cells that can share a process. None for one that asks for more than a screening does."""
    row = cell.row
    is_plain = (
        row.is_regression_test and kind_of(row).is_probed and row.repeat == 1 and row.iterations is None
    )
    has_limits = row.limits.memory or row.limits.stack
    if not is_plain or has_limits or row.need.kind != "cpu" or row.need.each or cell.compiled_with:
        return None
    with suppress(OSError):  # a builder may have yet to write it
        files = [cell.folder / each for each in (row.model, row.weights) if isinstance(each, str)]
        if sum(map(os.path.getsize, files)) > _LARGEST_MODEL:
            return None
    settings = [
        row.requires,
        row.env,
        row.options,
        row.threads,
        row.timeout,
        row.need,
        row.network,
        row.sandbox,
    ]
    return cell.sdk.folder, cell.python, cell.image, json.encode([*settings, cell.params], order="sorted")


def screen(pairs: Sequence[tuple[Cell, Cell]], host: Host, limit: Limit) -> dict[int, Screened]:
    """By each pair's place. They are a baseline and a candidate, and all are of one group."""
    if not _are_ready(pairs[0], host):
        return {}
    parts = max(-(-len(pairs) // _MOST_IN_A_PROCESS), min(host.jobs // 4, len(pairs) // (8 * FEWEST)))
    found: dict[_Sifted, Screened] = {}
    with workers(parts) as pool:
        # One part runs while the next is prepared, and the last while the first is judged.
        shares = (list(_prepared(pairs, range(part, len(pairs), parts), host)) for part in range(parts))
        for survey in [pool.submit(_survey, share, host, limit) for share in shares]:
            found |= {each: judged for each in survey.result() if (judged := _judged(each, host))}
    timed = [each for each in found if found[each].comparison]
    for each in _in_doubt_after_turns(timed, host, limit):
        del found[each]
    return {each.number: _with_measures(found[each], each) for each in found}


def _are_ready(builds: tuple[Cell, Cell], host: Host) -> bool:
    """Whatever is amiss, the cells say so when they run alone."""
    with suppress(ReprogridError, OSError), workers(2) as pool:
        if not any(missing(each, host) for each in builds):
            list(pool.map(lambda each: smoke_test(each, host.setup(each), host), builds))
            return True
    return False


def _prepared(pairs: Sequence[tuple[Cell, Cell]], numbers: range, host: Host) -> Iterator[_Sifted]:
    for number in numbers:
        with suppress(ReprogridError, OSError):
            workload = host.workload(cell := pairs[number][1])
            kind_of(workload).require_reachable(cell, workload)
            if workload.inputs and not is_large(workload, with_weights=False):
                whole = with_further(workload, range(len(workload.further)))
                yield _Sifted(
                    number, pairs[number], workload, whole, job_for(cell, whole, _NOWHERE, HOST_CPU)
                )


def _survey(models: list[_Sifted], host: Host, limit: Limit) -> list[_Sifted]:
    """Those that sound processes saw: forwards on their usual threads, and backwards on the fewest."""
    if len(models) < _FEWEST_AGAIN:
        return []
    row = models[0].builds[0].row
    orders = ((models, row.sdk_threads), (models[::-1], row.threads or 1))

    def run(order: list[_Sifted], threads: int, side: int) -> SharedResult:
        with host.device_pool.lend(row.need, None, row.cores) as lease:
            return run_shared([each.entry(threads) for each in order], order[0].builds[side], host, lease)

    try:
        with workers(4) as pool:
            started = [[pool.submit(run, *each, side) for side in (0, 1)] for each in orders]
            results = [[each.result() for each in both] for both in started]
    except (ReprogridError, OSError):
        return []
    culprits: set[_Sifted] = set()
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
            if any(_looks_worse(each, limit) for each in measures if each.phase in _ONCE_A_PROCESS):
                culprits.add(model)
        is_sound = is_sound and not _is_swollen(after.sightings, limit)
    if is_sound and not culprits:
        return models
    # A culprit may have hidden the same fault in others, or kept their own exit from being seen.
    rest = [each for each in models if each not in culprits]
    return [*_survey(rest[: len(rest) // 2], host, limit), *_survey(rest[len(rest) // 2 :], host, limit)]


def _measures(before: Sighting, after: Sighting, model: _Sifted) -> list[Measure]:
    """Also keeps them, and of two for the same thing the one that is worse for the candidate."""
    sides, found = [_figures(before), _figures(after)], []
    for phase, threads in sides[0].keys() & sides[1].keys():
        if phase != "inference" or threads in model.timed_threads:
            blank = _blank(phase, min(threads, model.timed_threads[0]))
            found.append(new := blank.with_round(*(each[phase, threads] for each in sides)))
            known = model.measures.setdefault(key := (phase, threads * (phase == "inference")), new)
            model.measures[key] = max(known, new, key=lambda each: each.candidate[0] - each.baseline[0] / 2)
    return found


def _blank(phase: str, threads: int) -> Measure:
    is_optional = phase == "inference" and threads > 1
    return Measure(phase=cast(Phase, phase), threads=threads, optional=is_optional, screened=True)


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
    allowed = max(FLOORS["memory"], _held(ran[0].first) * (limit(_blank("memory", 1)) - 1))
    return max(each.kept_mib for each in ran) - ran[0].kept_mib > allowed


def _held(progress: Progress) -> float:
    """MiB, before its model was loaded."""
    return (progress.baseline_kib or 0) / 1024


def _judged(model: _Sifted, host: Host) -> Screened | None:
    """None if the two passes differ, or the builds' outputs do. Its comparison has no measures yet."""
    steps, cell, workload = len(model.workload.inputs), model.builds[1], model.workload
    reference = reference_of_cell(cell, workload, host)
    known: dict[Hashable, AttemptResult] = {}

    def result(seen: Sighting) -> AttemptResult | None:
        progress = seen.progress
        if not seen.is_whole and (progress.finished or len(progress.dumps) >= steps):
            return None
        key = (
            seen.digest,
            progress.exception.get("stack"),
            progress.cut_short,
            progress.device,
            progress.precision,
        )
        if key not in known:
            outputs, observed = seen.outputs(), _observation(seen)
            if outputs:
                held_to = rules(cell.row, workload).computed_in(observed.precision)
                wrong = differences_in(
                    enumerate(outputs[:steps], 1), workload.inputs, reference.expected, held_to
                )
                observed = observed.replace(
                    differences=wrong, uncompared=None if reference.expected else reference.why_none
                )
            digest = key[0] if seen.is_whole else ""
            known[key] = AttemptResult(
                observed, judge(observed, criteria(cell.row)), seen.device, (), tuple(outputs), digest
            )
        return known[key]

    passes = [
        (before, after) for both in model.passes if (before := result(both[0])) and (after := result(both[1]))
    ]
    ways = {tuple((each.judgement.verdict, each.judgement.signature) for each in both) for both in passes}
    unfit = {seen.unfit for both in model.passes for seen in both if seen.is_whole}
    if len(passes) < len(model.passes) or len(ways) > 1 or len(unfit) > 1:
        return None
    old, new = (
        _recorded(each, passes[0][side], reference.name, host) for side, each in enumerate(model.builds)
    )
    have_run = all(each.observation.ran_through for each in passes[0])
    if not have_run or (reference.expected and not all(each.passed for each in passes[0])):
        return Screened(old, new, None)
    # The copy without randomness, which a full comparison runs, matters only where anything differs.
    if workload.random and len(known) > 1:
        return None
    compared = [_compared(*both, model) for both in {tuple(map(id, both)): both for both in passes}.values()]
    if any(each.result == "drifted" for outputs in compared for each in outputs):
        return None
    baseline, candidate = (
        replace(
            each.record,
            verdict="pass",
            signature=None,
            summary="",
            uncompared=None,
            attempts=0,
            observations=(),
        )
        for each in (old, new)
    )
    comparison = Comparison(
        baseline=baseline,
        candidate=candidate,
        inputs=described_inputs(workload, with_further(workload, _kept(model))),
        made_up=workload.synthetic,
        left_out=(*workload.unfollowed, *(refusal(workload, each) for each in model.passes[0][0].unfit)),
        outputs=compared[0],
    )
    return Screened(old, new, comparison)


def _observation(seen: Sighting) -> Observation:
    progress, exception = seen.progress, seen.progress.exception
    ending, reason = progress.cut_short or ("exit", "")
    found = Observation(
        ending=ending,
        reason=reason,
        phase="exit" if seen.is_whole else progress.phase,
        exit_code=int(not seen.is_whole) if ending == "exit" else None,
        finished=seen.is_whole,
        exception_type=exception.get("type"),
        exception=without_source(plain(exception.get("message", ""))),
        causes=tuple(without_source(plain(each)) for each in exception.get("causes", ())),
        sdk_version=progress.version,
        device=progress.device,
        nodes=progress.nodes,
        precision=progress.precision,
        log=plain(exception.get("stack", "")),
        python_stack=plain(exception.get("stack", "")),
    )
    return found if seen.is_whole else without_secrets_in(found)


def _compared(before: AttemptResult, after: AttemptResult, model: _Sifted) -> tuple[OutputComparison, ...]:
    held_to = rules(model.builds[0].row, model.workload)
    held_to = held_to.computed_in(before.observation.precision).computed_in(after.observation.precision)
    inputs = [] if before.outputs_digest == after.outputs_digest else list(map(load_step, model.whole.inputs))
    found = compare_outputs(after.outputs, before.outputs, NoiseModel(held_to, inputs))
    return uncompared(model.workload, before.outputs, found, _kept(model))


def _kept(model: _Sifted) -> list[int]:
    """The further inputs that the builds took."""
    return [each for each in range(len(model.workload.further)) if each not in model.passes[0][0].unfit]


def _recorded(cell: Cell, result: AttemptResult, reference: str, host: Host) -> CellResult:
    record = replace(
        recording.new_record(cell, host),
        environment=host.once(
            ("installed", cell.release.version, group_of(cell)),
            lambda: recording.installed(cell, host.setup(cell), host),
        ),
        reference=reference if result.outputs else None,
    )
    # All that a pass says is in our own words.
    found = concluded(record, [result], cell, str if result.passed else host.scrubber(cell))
    attempt = replace(found.record.observations[0], started="screened")
    return CellResult(replace(found.record, observations=(attempt,)), found.logs)


def _in_doubt_after_turns(models: list[_Sifted], host: Host, limit: Limit) -> list[_Sifted]:
    """Times that were taken apart settle only what is far from its limit. The others are taken in turns."""

    def doubts(model: _Sifted) -> list[Key]:
        return [key for key, each in model.measures.items() if each.assessed(limit(each)).change == "unclear"]

    asked = {each: keys for each in models if (keys := doubts(each))}
    given_up = [each for each, keys in asked.items() if any(phase in MEMORIES for phase, _ in keys)]
    for model, keys in asked.items():
        model.measures |= {key: _blank(key[0], key[1] or model.timed_threads[-1]) for key in keys}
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
    doubts: Mapping[_Sifted, list[Key]], rounds: int, host: Host, first: int
) -> tuple[list[tuple[_Sifted, Key, tuple[Figure, Figure]]], list[_Sifted]]:
    """Both builds' figures for each doubt and round; or else the models in which a process ended."""

    def counts(model: _Sifted, number: int) -> set[int]:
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
    seen: dict[tuple[_Sifted, int], list[Figures]] = {}
    for side, result in enumerate(results):
        for (model, number, _), sighting in zip(wanted, result.sightings, strict=True):
            seen.setdefault((model, number), [{}, {}])[side] |= figures(sighting.progress.timings, 0)
    for (model, _), sides in seen.items():
        sides[:] = [first | own for first, own in zip(seen[model, 0], sides, strict=True)]
    return [
        (model, (phase, threads), paired(sides, (phase, threads or max(key[1] for key in sides[0]))))
        for (model, number), sides in seen.items()
        for phase, threads in doubts[model]
        if not (number and phase in _ONCE_A_PROCESS)
    ], []


def _with_measures(found: Screened, model: _Sifted) -> Screened:
    measures = sorted(
        model.measures.values(), key=lambda each: (list(FLOORS).index(each.phase), each.threads)
    )
    comparison = found.comparison and replace(found.comparison, measures=tuple(measures))
    return Screened(found.baseline, found.candidate, comparison)
