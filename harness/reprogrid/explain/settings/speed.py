"""What a workaround costs in time, and whether a setting avoids a slowdown."""

import math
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
from reprogrid.verdict.speed import MEMORIES
from reprogrid.workloads.registry import kind_of

_NOISE = 1.1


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
            return SettingEffect("same", f"{describe(measure, found)} on {than.release.version}"), ()
    if not assessed or any(found.change == "unclear" for _, found in assessed):
        return SettingEffect("not-run", "the machine was too noisy to time it"), ()
    timed = [each for each in timing.measures if each.phase not in MEMORIES]
    return trial, tuple(_cost(each, than.release.version) for each in timed)


def cost(
    tests: SettingTests, setting: Setting, good: Release | None, *, parallel: bool
) -> tuple[tuple[Cost, ...], str | None]:
    """The costs, and why one is missing. What needs the workaround to run is timed on a good release."""
    workload, host, relative = tests.workload, tests.host, tests.relative
    row = replace(tests.cell.row, failure=None)
    cell = replace(tests.cell, row=row)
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
    whole = [each for each in timing.measures if not each.is_rough or len(timing.measures) == 1]
    spoilt = [each.threads for each in timing.measures if each not in whole]
    missing = f"the machine was too busy to time it on {max(spoilt)} threads" if spoilt else None
    return tuple(_cost(each, against) for each in whole), missing if timing.measures else "nothing was timed"


def _cost(measure: Measure, against: str | None) -> Cost:
    before, after = measure.baseline, measure.candidate
    ratios, found = (
        [new / max(old, 1e-9) for old, new in zip(before, after, strict=True)],
        measure.assessed(1),
    )
    return Cost(
        ratio=round(found.ratio, 3),
        phase=measure.phase,
        threads=measure.threads,
        seconds=statistics.median(after),
        baseline_seconds=statistics.median(before),
        rounds=len(before),
        clear=min(ratios) > _NOISE or max(ratios) < 1 / _NOISE,
        interval=found.interval,
        against=against,
    )
