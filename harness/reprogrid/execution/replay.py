"""Run each model that a command ran on two builds, with the inputs that it got on the baseline.

So a model that was only fed another's wrong numbers, or random ones, is not taken for the one at fault.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Literal

import numpy as np
from msgspec import structs

from reprogrid.execution.further import uncompared
from reprogrid.execution.host import Host
from reprogrid.execution.inferences import Inference, ModelRun, counterparts, recorded_models, unrecorded
from reprogrid.execution.observe import observe
from reprogrid.execution.replay_cells import Replay, cells_of, workload_of
from reprogrid.execution.side_by_side import side_by_side
from reprogrid.execution.timing import amount, describe, interleaved
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.support.concurrency import Once, workers
from reprogrid.support.errors import BadInput, Blocked, Broken, from_os_error
from reprogrid.support.text import count, one_line
from reprogrid.verdict.behaviour import Behaviour, PartOutcome, PartResult
from reprogrid.verdict.compare import output_of, type_of
from reprogrid.verdict.distance import furthest
from reprogrid.verdict.parts import State
from reprogrid.verdict.speed import FLOORS, INFERENCE_LIMIT
from reprogrid.verdict.verdicts import Drift, OutputComparison

_NOT_RUN = "it was loaded, and no inference of it was recorded"
TIME_SUFFIX = " (inference time)"  # of a part, after its model's name
_TIME = "{}" + TIME_SUFFIX
_MOST_EXPOSED, _WORTH_TIMING = 3, 0.002  # models, and the seconds of an inference
_OUTCOMES: dict[Drift, PartOutcome] = {"drifted": "worse", "nearer": "fixed", "no-numbers": "not compared"}
_STATES: dict[PartOutcome, State] = {"same": "good", "fixed": "good", "worse": "bad"}


def replay(
    baseline: Behaviour,
    builds: tuple[Cell, Cell],
    host: Host,
    *,
    candidate: Behaviour | None = None,
    tolerance: float | None = None,
    max_slowdown: float = INFERENCE_LIMIT,
) -> list[PartResult]:
    """`builds` are the command's own cells. Every fault becomes a part that was not compared, or undecided.

    The `candidate`'s run shows which models the command writes differently there, and which seem slower.
    """
    job = Replay(baseline, builds, host, tolerance, max_slowdown)
    loaded = recorded_models(baseline.inferences)
    models = [each for each in loaded if each.inferences]
    others = counterparts(loaded, recorded_models(candidate.inferences)) if candidate else {}

    def parts_of(model: ModelRun) -> list[PartResult]:
        with host.observer.doing(f"replaying {model.name}"):
            parts = _answers(job, model, others.get(model.name))
        if not any(each.is_worse for each in parts):  # no search will come back to it
            host.once.forget(_key(job, model, "replayed"))
        return parts

    with workers(max(1, host.jobs // 2)) as pool:
        found = dict(zip([each.name for each in models], pool.map(parts_of, models), strict=True))
    exposed = _exposed(models, baseline, candidate) if candidate else {}
    for model in models:  # one at a time, and after all else
        if all(each.outcome in ("same", "fixed") for each in found[model.name]) and (
            slower := _seems_slower(model, others.get(model.name), max_slowdown) or exposed.get(model.name)
        ):
            host.once(_key(job, model, "slower"), lambda: slower)
            found[model.name].append(_timed(job, model, slower))
    left_out = {each.name: _NOT_RUN for each in loaded if not each.inferences}
    left_out |= unrecorded(baseline.inferences)
    parts = [part for each in found.values() for part in each]
    named = {each.part for each in parts}
    return parts + [_part(name, "not compared", why) for name, why in left_out.items() if name not in named]


def needs_run(part: PartResult, baseline: Behaviour, candidate: Behaviour) -> bool:
    """Whether the command writes that part's model differently on the candidate."""
    models = recorded_models(baseline.inferences)
    others = counterparts(models, recorded_models(candidate.inferences))
    return any(_is_rewritten(each, others.get(each.name)) for each in models if _has_part(each, part.part))


def replay_states(
    parts: Sequence[PartResult],
    baseline: Behaviour,
    builds: tuple[Cell, Cell],
    host: Host,
    *,
    run: Behaviour | None = None,
    tolerance: float | None = None,
    max_slowdown: float = INFERENCE_LIMIT,
) -> dict[str, State]:
    """What a further build, the second of `builds`, makes of each inference that got worse.

    The baseline's runs are kept, so a model takes one process. `run` is for those parts that need one.
    """
    job = Replay(baseline, builds, host, tolerance, max_slowdown)
    models = recorded_models(baseline.inferences)
    others = counterparts(models, recorded_models(run.inferences)) if run else {}
    states: dict[str, State] = {each.part: "skip" for each in parts if each.kind == "inference"}
    for model in models:
        held = {name for name in states if _has_part(model, name)}
        found = []
        if host.once.has(_key(job, model, "exported wrong")) and model.name not in others:
            continue  # only the file that this build writes could tell
        if held - {_TIME.format(model.name)}:
            found = _answers(job, model, others.get(model.name))
            if all(each.part != model.name for each in found):  # it runs
                found.append(_part(model.name, "same"))
        if _TIME.format(model.name) in held:
            slower = host.once(_key(job, model, "slower"), lambda: model.inferences[0])  # noqa: B023
            found.append(_timed(job, model, slower))
        states |= {each.part: _STATES.get(each.outcome, "skip") for each in found if each.part in held}
    return states


def _answers(job: Replay, model: ModelRun, other: ModelRun | None) -> list[PartResult]:
    try:
        if not (other and other.inferences and _is_rewritten(model, other)):
            return _replayed(job, model)
        return _as_rewritten(job, model, other)
    except (Blocked, BadInput) as lack:
        return [_part(model.name, "not compared", f"it cannot be replayed: {lack}")]
    except (Broken, OSError) as fault:
        cause = from_os_error(fault) if isinstance(fault, OSError) else fault
        return [_part(model.name, "undecided", f"its replay failed: {cause}")]


def _as_rewritten(job: Replay, model: ModelRun, other: ModelRun) -> list[PartResult]:
    """The command gets what its own export gives, and the candidate need not load the baseline's."""
    theirs = _replayed(job, model, other)
    if theirs and not any(each.is_worse for each in theirs):
        return theirs
    ours = _replayed(job, model)
    has_loaded = all(each.part != model.name for each in ours)
    if has_loaded and any(each.is_worse for each in ours):
        return ours
    if theirs and _is_steady(job, model):
        job.host.once(_key(job, model, "exported wrong"), bool)
        said = "The command writes another model on the candidate"
        return [replace(each, detail=f"{said}: {each.detail}") if each.is_worse else each for each in theirs]
    why = "other weights in each run" if theirs else "a model that cannot be set against the baseline's"
    lack = _part(
        model.name, "not compared", f"the file that the candidate made, since the command writes {why}"
    )
    return [*ours, lack] if has_loaded else [lack]


def _is_steady(job: Replay, model: ModelRun) -> bool:
    """Whether the baseline makes a model with the same answers when it has another seed."""
    assert job.baseline.inferences
    cell, keep = job.builds[0], job.baseline.inferences

    def repeat() -> Path | None:
        return observe(cell, job.host, seed=job.baseline.seed + 1, keep=keep).inferences

    def judge() -> bool:
        again = recorded_models(job.host.once(("recorded again", keep), repeat))
        twin = counterparts(recorded_models(keep), again).get(model.name)
        if not _is_rewritten(model, twin):
            return twin is not None
        found = _replayed(replace(job, builds=(cell, cell)), model, twin)
        return bool(found) and not any(each.is_worse for each in found)

    return job.host.once(_key(job, model, "steady"), judge)


def _replayed(job: Replay, model: ModelRun, other: ModelRun | None = None) -> list[PartResult]:
    """With the `other`'s files on the candidate, it gives nothing unless the two have the same outputs."""
    steps = [each.inputs for each in model.inferences]
    kept = job.host.once(_key(job, model, "replayed"), Once)
    workload = kept("workload", lambda: workload_of(model, steps))
    rewritten = workload_of(other, steps) if other else None
    if rewritten and (workload.random or rewritten.random):
        return []
    cells = cells_of(job, model)
    outputs, (before, after) = side_by_side(cells, workload, job.host, kept=kept, rewritten=rewritten)
    if before.observation.ran_through and after.observation.ran_through:
        if other and _names(before) != _names(after):
            return []
        return [
            _of_output(model, each, before, after) for each in uncompared(workload, before.outputs, outputs)
        ]
    if other:
        return []
    side, failed = ("candidate", after) if before.observation.ran_through else ("baseline", before)
    seen = failed.observation
    said = f"exception in {seen.phase}: {seen.exception}" if seen.exception else failed.judgement.summary
    said = one_line(job.host.scrubber(job.builds[0])(said.replace(workload.files["model"], model.name)), 900)
    if failed.judgement.cause == "machine":
        raise Broken(said)
    # A candidate that lacks the SDK, or cannot import it, is judged by what the command did there.
    if failed is after and after.judgement.verdict == "different" and seen.phase != "import":
        return [
            PartResult(
                model.name,
                "inference",
                "worse",
                "runs",
                one_line(said, 80),
                said + _tests(model),
                failure=said,
            )
        ]
    return [_part(model.name, "not compared", f"it cannot be replayed on the {side}: {said}")]


def _seems_slower(model: ModelRun, other: ModelRun | None, limit: float) -> Inference | None:
    """By the calls in the command, which only tell what is worth timing."""

    def fastest(run: ModelRun) -> dict[str, Inference]:
        return {each.shapes: each for each in sorted(run.inferences, key=lambda each: -each.seconds)}

    ours, theirs = fastest(model), fastest(other) if other else {}
    lost = {key: theirs[key].seconds - limit * ours[key].seconds for key in ours if key in theirs}
    worst = max(lost, key=lost.__getitem__, default="")
    return ours[worst] if lost.get(worst, 0) > 2 * FLOORS["inference"] else None


def _exposed(models: Sequence[ModelRun], baseline: Behaviour, candidate: Behaviour) -> dict[str, Inference]:
    """The longest inferences whose own SDK has changed. The calls in a command hide a small slowdown."""
    changed = [name for name, version in baseline.versions.items() if candidate.versions.get(name) != version]
    longest = [
        (model.name, max(model.inferences, key=lambda each: each.seconds))
        for model in models
        if any(model.settings.sdk in name for name in changed)
    ]
    longest.sort(key=lambda each: -each[1].seconds)
    return {name: each for name, each in longest[:_MOST_EXPOSED] if each.seconds > _WORTH_TIMING}


def _timed(job: Replay, model: ModelRun, inference: Inference) -> PartResult:
    name, limit = _TIME.format(model.name), job.max_slowdown
    try:
        # On one thread, which other work disturbs least.
        cells = cells_of(job, replace(model, settings=structs.replace(model.settings, threads=1)))
        with job.host.observer.doing(f"timing {model.name}"):
            workload = workload_of(model, [inference.inputs])
            measures, _ = interleaved(
                cells, workload, job.host, lambda _: limit, ["inference"], parallel=False
            )
    except (Blocked, Broken, BadInput, OSError) as fault:
        return _part(name, "undecided", f"it could not be timed: {fault}")
    if not measures or (found := measures[0].assessed(limit)).change == "unclear":
        return _part(name, "undecided", "its times vary too much to tell whether it is slower")
    before, after = (
        amount(median(each), "inference") for each in (measures[0].baseline, measures[0].candidate)
    )
    outcome: PartOutcome = "worse" if found.change == "worse" else "same"
    return PartResult(
        name,
        "inference",
        outcome,
        before,
        after,
        f"takes {describe(measures[0], found)}",
        size=found.ratio,
    )


def _of_output(
    model: ModelRun, output: OutputComparison, before: AttemptResult, after: AttemptResult
) -> PartResult:
    outcome = _OUTCOMES.get(output.result, "same")
    sample = count(len(model.inferences), "recorded inference")
    detail = output.detail or f"{output.result.replace('-', ' ')} in {sample}"
    shown = max(_differences(output.name, before, after), default=(0, "", ""))[1:]
    detail += _tests(model) if outcome == "worse" else ""
    name, size = f"{model.name}:{output.name}", output.relative_error or 0
    return PartResult(name, "inference", outcome, shown[0], shown[1], detail, size=size)


def _differences(name: str, before: AttemptResult, after: AttemptResult) -> Iterator[tuple[float, str, str]]:
    """For each array of that output: how far apart the builds are at most, and what each has there."""
    for ours, theirs in zip(before.outputs, after.outputs, strict=False):
        for key in [key for key in ours if key in theirs and output_of(key, {name: None}) == name]:
            old, new = ours[key], theirs[key]
            kinds = [f"{type_of(each)}{list(each.shape)}" for each in (old, new)]
            if kinds[0] != kinds[1] or not old.size:
                yield np.inf if old.size or new.size else 0, kinds[0], kinds[1]
                continue
            ((apart, index),) = furthest(new, old, 1) or [(0.0, 0)]
            place = tuple(map(int, np.unravel_index(index, old.shape)))
            values = [f"{each[place]:.6g}" if old.dtype.kind in "fc" else each[place] for each in (old, new)]
            texts = [one_line(f"{value} at {list(place)}" if place else str(value), 80) for value in values]
            yield apart, texts[0], texts[1]


def _tests(model: ModelRun) -> str:
    tests = list(dict.fromkeys(each.test for each in model.inferences if each.test))
    return (
        f". Its inputs are from {tests[0]}{f' and {len(tests) - 1} more' * (len(tests) > 1)}" if tests else ""
    )


def _names(result: AttemptResult) -> set[str]:
    return {key.partition("[")[0] for arrays in result.outputs for key in arrays}


def _is_rewritten(model: ModelRun, other: ModelRun | None) -> bool:
    return other is not None and other.settings.files != model.settings.files


def _has_part(model: ModelRun, part: str) -> bool:
    return part in (model.name, _TIME.format(model.name)) or part.startswith(f"{model.name}:")


def _part(name: str, outcome: PartOutcome, detail: str = "") -> PartResult:
    return PartResult(name, "inference", outcome, detail=detail)


def _key(
    job: Replay, model: ModelRun, fact: Literal["replayed", "exported wrong", "slower", "steady"]
) -> Hashable:
    """Under which the host remembers that of a model, for the searches that come back to it."""
    return fact, job.baseline.inferences, model.key
