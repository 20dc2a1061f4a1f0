"""What a cure costs in time, and whether a setting cures a slowdown."""

import math
import os
import statistics

from msgspec.structs import replace

from reprogrid.execution.attempt import AttemptResult, run_attempt
from reprogrid.execution.slowdown import measured_by_turns, phases_for, yardstick
from reprogrid.execution.smoke import smoke_test
from reprogrid.execution.timing import PATIENCE, describe, take_turns, thread_counts
from reprogrid.explain.settings.choices import Setting
from reprogrid.explain.settings.trials import Trial, Trials, switched
from reprogrid.ledger.causes import Cost
from reprogrid.ledger.comparison import Measure
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.verdict.speed import FLOORS, LEAST_ROUNDS, figure

_SLACK = 1.3  # for one pair of figures, which the turns will check
_NOISE = 1.1
_BUSY = 2


def overload() -> float:
    """How many processes have been wanting each of the machine's cores."""
    return os.getloadavg()[0] / (os.cpu_count() or 1)


def timed_once(trials: Trials, setting: Setting) -> Trial:
    """One timed attempt, held against one of the release that the failure is measured by."""
    failure, cell, host = trials.relative, trials.cell, trials.host
    assert failure
    than = host.once(("timed", id(trials)), lambda: _timed(trials, yardstick(cell, failure, host)))
    ratio, before = (failure.ratio or 1) * _SLACK, _figures(than, trials)
    # A script need not run on once it has taken too long.
    enough = 2 * ratio * before["run"] + 2 if "run" in before else math.inf
    result = _timed(trials, switched(cell, setting), enough)
    trial = trials.judged(setting, result)
    if trial.effect == "changed" and result.observation.ending == "hang":
        return Trial("same")
    after = _figures(result, trials) if trial.effect == "gone" else {}
    over = [each for each in after if after[each] > FLOORS[each] + ratio * before.get(each, math.inf)]
    return Trial("same") if over else trial


def _timed(trials: Trials, cell: Cell, timeout: float = math.inf) -> AttemptResult:
    assert trials.relative
    row, workload, host = cell.row, trials.workload, trials.host
    counts = thread_counts(row, workload, parallel=False)
    cell = replace(cell, row=replace(row, threads=counts[0], timeout=min(timeout, row.timeout * PATIENCE)))
    phases = phases_for(trials.relative)
    return run_attempt(cell, workload, host.setup(cell), host, None, timed=phases, timed_threads=counts)


def _figures(result: AttemptResult, trials: Trials) -> dict[str, float]:
    assert trials.relative
    seen = result.observation
    phases = ("memory",) if trials.relative.kind == "memory" else phases_for(trials.relative)
    return {phase: found for phase in phases if (found := figure(seen.timings, phase, seen.peak_mib))}


def timed_by_turns(trials: Trials, setting: Setting) -> tuple[Trial, tuple[Cost, ...]]:
    """Whether the scenario's own test of a slowdown passes with the setting. The other release has none."""
    failure, cell = trials.relative, trials.cell
    assert failure
    than = yardstick(cell, failure, trials.host)
    timing = measured_by_turns((than, switched(cell, setting)), trials.workload, trials.host, failure)
    if (trial := trials.judged(setting, timing.last[1])).effect != "gone":
        return trial, ()
    assessed = [(each, each.assessed(failure.ratio or 1)) for each in timing.measures]
    for measure, found in assessed:
        # Just under the limit is no cure, if without the setting it is just over.
        if found.change == "worse" or (len(assessed) == 1 and found.ratio * _NOISE > trials.size):
            return Trial("same", f"{describe(measure, found.ratio)} on {than.release.version}"), ()
    if not assessed or any(found.change == "unclear" for _, found in assessed):
        return Trial("not-run", "the machine was too noisy to time it"), ()
    timed = [each for each in timing.measures if each.phase != "memory"]
    return trial, tuple(_cost(each, than.release.version) for each in timed)


def cost(
    trials: Trials, setting: Setting, good: Release | None, *, parallel: bool
) -> tuple[tuple[Cost, ...], str | None]:
    """The costs, and why one is missing. What does not run without the cure is timed on a good release."""
    workload, host, relative = trials.workload, trials.host, trials.relative
    row = replace(trials.cell.row, failure=None)
    # Every round on several threads would be spoilt, and made again.
    spoilt = [row.sdk_threads] if overload() > _BUSY and not row.threads and row.need.kind == "cpu" else []
    cell = replace(trials.cell, row=replace(row, threads=1) if spoilt else row)
    baseline = cell if trials.runs_through and not relative else replace(cell, release=good) if good else None
    what = "script" if workload.script else "model"
    if baseline is None:
        return (), f"without it the {what} does not run to its end, and no good release is known"
    smoke_test(baseline, host.setup(baseline), host)
    phase = "run" if workload.script else "inference" if cell.row.iterations != 0 else "load"
    phases = phases_for(relative) if relative and relative.kind == "slow" else (phase,)
    # With no limit to be sure of, the turns end after the fewest rounds.
    timing = take_turns(
        (baseline, switched(cell, setting)), workload, host, lambda _: math.inf, phases, parallel=parallel
    )
    if failed := [each.judgement.summary for each in timing.last if each.judgement.verdict != "pass"]:
        return (), f"a timed run failed: {trials.shown(failed[0])}"
    against = None if baseline is cell else baseline.release.version
    whole = [each for each in timing.measures if len(each.baseline) >= LEAST_ROUNDS]
    spoilt = spoilt * parallel + [each.threads for each in timing.measures if each not in whole]
    missing = f"the machine was too busy to time it on {max(spoilt)} threads" if spoilt else None
    return tuple(_cost(each, against) for each in whole), missing if timing.measures else "nothing was timed"


def _cost(measure: Measure, against: str | None) -> Cost:
    before, after = measure.baseline, measure.candidate
    return Cost(
        ratio=round(measure.assessed(math.inf).ratio, 3),
        phase=measure.phase,
        threads=measure.threads,
        seconds=statistics.median(after),
        baseline_seconds=statistics.median(before),
        rounds=len(before),
        clear=min(after) > _NOISE * max(before) or min(before) > _NOISE * max(after),
        against=against,
    )
