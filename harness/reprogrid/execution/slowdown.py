"""A failure with `than`: an attempt that ran through is then measured against that release."""

import math
from dataclasses import replace

from msgspec import structs

from reprogrid.execution.host import Host, Setup
from reprogrid.execution.jobs import criteria
from reprogrid.execution.smoke import smoke_test
from reprogrid.execution.timing import MEMORY, STEADY, describe
from reprogrid.execution.two_builds import Compared, compare
from reprogrid.formats.workload import Workload
from reprogrid.ledger.comparison import Measure
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure
from reprogrid.support import versions
from reprogrid.support.errors import BadInput, Broken, Uninstallable, Unstartable
from reprogrid.verdict.judge import error, judge
from reprogrid.verdict.observation import Difference
from reprogrid.verdict.speed import MEMORIES
from reprogrid.verdict.verdicts import MEASURED

_NOISY = "the machine was too noisy to tell whether {} is slower. Use an idler one."


def with_slowdowns(result: AttemptResult, cell: Cell, workload: Workload, host: Host) -> AttemptResult:
    for failure in cell.row.failures:
        if failure.is_timed and result.observation.ran_through and result.judgement.verdict in MEASURED:
            result = _timed(result, failure, cell, workload, host)
    return result


def baseline_of(cell: Cell, failure: Failure, host: Host) -> Cell:
    """The cell on the release that `than` names."""
    named = str(failure.than)
    found = host.catalogue.find(cell.sdk, named, cell.row.need.kind)
    if len(found) > 1:
        found = [each for each in found if versions.split(each.version) == versions.split(named)]
    if len(found) != 1:
        raise BadInput(f"{cell.scenario}: 'than: {named}' is not one release of {cell.sdk.name}", "Name one.")
    return structs.replace(cell, release=found[0])


def baseline_setup(than: Cell, host: Host) -> Setup:
    try:
        return smoke_test(than, host)
    except (Uninstallable, Unstartable) as broken:  # which is not the doing of the cell's own release
        raise Broken(str(broken)) from None


def phases_for(failure: Failure) -> tuple[str, ...]:
    return MEMORY if failure.kind == "memory" else (failure.phase,) if failure.phase else STEADY


def measure_against(builds: tuple[Cell, Cell], workload: Workload, host: Host, failure: Failure) -> Compared:
    """With only the measures that the failure is about."""

    def limit(measure: Measure) -> float:
        return failure.ratio or 1 if (measure.phase in MEMORIES) == (failure.kind == "memory") else math.inf

    timing = compare(
        builds, workload, host, outputs=False, limit=limit, phases=phases_for(failure), parallel=False
    )
    return replace(timing, measures=tuple(each for each in timing.measures if limit(each) < math.inf))


def _timed(
    result: AttemptResult, failure: Failure, cell: Cell, workload: Workload, host: Host
) -> AttemptResult:
    than = baseline_of(cell, failure, host)
    name, limit = f"{cell.sdk.name} {than.release.version}", failure.ratio or 1
    if (than.release.version, than.release.digest) == (cell.release.version, cell.release.digest):
        return result
    baseline_setup(than, host)
    timing = measure_against((than, cell), workload, host, failure)
    if timing.last[1].judgement.verdict != "pass":
        return timing.last[1]
    if timing.last[0].judgement.verdict != "pass":
        raise Broken(f"it cannot be timed against {name}: {timing.last[0].judgement.summary}")
    if not timing.measures:
        raise Broken(f"{name} has no {failure.phase} to time apart", "Use 'phase: load'.")
    assessed = [(each, each.assessed(limit)) for each in timing.measures]
    texts = {
        each: f"{describe(each, found)} on {than.release.version}"
        for each, found in assessed
        if each.baseline
    }
    slowdowns = [
        Difference(kind="slow", output=each.phase, size=found.ratio, text=texts[each])
        for each, found in assessed
        if found.change == "worse"
    ]
    if not slowdowns and any(found.change == "unclear" for _, found in assessed):
        noisy = error(_NOISY.format(cell.release.version), "machine")
        return replace(result, judgement=noisy) if result.judgement.verdict == "pass" else result
    seen = result.observation.replace(slowdowns=(*result.observation.slowdowns, *slowdowns))
    judgement = judge(seen, criteria(cell.row))
    if judgement.verdict == "pass":
        figures = [f"{each.phase} takes {text}" for each, text in texts.items()]
        judgement = judgement.replace(summary="; ".join(filter(None, [judgement.summary, *figures])))
    return replace(result, observation=seen, judgement=judgement)
