"""What a workaround costs in time, and whether a setting avoids a slowdown."""

import math
import os
import statistics

from msgspec.structs import replace

from reprogrid.execution.slowdown import baseline_of, measure_against, phases_for
from reprogrid.execution.timing import describe
from reprogrid.execution.two_builds import compare
from reprogrid.explain.settings.choices import Setting
from reprogrid.explain.settings.effects import SettingEffect, SettingTests, switched
from reprogrid.ledger.causes import Cost
from reprogrid.ledger.comparison import Measure
from reprogrid.scenario.sdk import Release
from reprogrid.verdict.speed import LEAST_ROUNDS
from reprogrid.workloads.registry import kind_of

_NOISE = 1.1
_BUSY = 2


def overload() -> float:
    """How many processes have been wanting each of the machine's cores."""
    return os.getloadavg()[0] / (os.cpu_count() or 1)


def timed_in_full(tests: SettingTests, setting: Setting) -> tuple[SettingEffect, tuple[Cost, ...]]:
    """Whether the scenario's own test of a slowdown passes with the setting. The other release has none."""
    failure, cell = tests.relative, tests.cell
    assert failure
    than = baseline_of(cell, failure, tests.host)
    timing = measure_against((than, switched(setting).applied_to(cell)), tests.workload, tests.host, failure)
    if (trial := tests.judged(setting, timing.last[1])).effect != "gone":
        return trial, ()
    assessed = [(each, each.assessed(failure.ratio or 1)) for each in timing.measures]
    for measure, found in assessed:
        # Just under the limit is no workaround, if without the setting it is just over.
        if found.change == "worse" or (len(assessed) == 1 and found.ratio * _NOISE > tests.size):
            return SettingEffect("same", f"{describe(measure, found.ratio)} on {than.release.version}"), ()
    if not assessed or any(found.change == "unclear" for _, found in assessed):
        return SettingEffect("not-run", "the machine was too noisy to time it"), ()
    timed = [each for each in timing.measures if each.phase != "memory"]
    return trial, tuple(_cost(each, than.release.version) for each in timed)


def cost(
    tests: SettingTests, setting: Setting, good: Release | None, *, parallel: bool
) -> tuple[tuple[Cost, ...], str | None]:
    """The costs, and why one is missing. What needs the workaround to run is timed on a good release."""
    workload, host, relative = tests.workload, tests.host, tests.relative
    row = replace(tests.cell.row, failure=None)
    # Every round on several threads would be spoilt, and made again.
    spoilt = [row.sdk_threads] if overload() > _BUSY and not row.threads and row.need.kind == "cpu" else []
    cell = replace(tests.cell, row=replace(row, threads=1) if spoilt else row)
    baseline = cell if tests.runs_through and not relative else replace(cell, release=good) if good else None
    kind = kind_of(workload)
    if baseline is None:
        return (), f"without it the {kind.noun} does not run to its end, and no good release is known"
    phases = phases_for(relative) if relative and relative.kind == "slow" else (kind.timed_phase(row),)
    builds = baseline, switched(setting).applied_to(cell)
    # With no limit to be sure of, timing ends after the fewest rounds.
    timing = compare(
        builds, workload, host, outputs=False, limit=lambda _: math.inf, phases=phases, parallel=parallel
    )
    if timing.failure is not None:
        return (), f"a timed run failed: {tests.shown(timing.failure)}"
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
