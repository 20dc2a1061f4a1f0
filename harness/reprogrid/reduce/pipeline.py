"""Shrink a failing cell to a minimal repro, and write it as a bundle that has been seen to work."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import Struct, structs

from reprogrid.bisect.releases import Window
from reprogrid.bundle import write as bundle
from reprogrid.bundle.write import Good
from reprogrid.execution.cell import Outcome
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.jobs import HOST_CPU, job_for
from reprogrid.execution.smoke import smoke_test
from reprogrid.formats.case import Case
from reprogrid.formats.workload import Workload
from reprogrid.reduce.confirm import Confirmation, confirm
from reprogrid.reduce.initial_case import InitialCase, begin
from reprogrid.reduce.oracle import Oracle
from reprogrid.reduce.passes import smaller_params
from reprogrid.reduce.problem import greedy
from reprogrid.reduce.recorder import recorders
from reprogrid.reduce.shrink import Effort, patient, run_passes, shrink
from reprogrid.runners.forking import forking
from reprogrid.runners.local import LocalRunner
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.schedule.budget import time_to_search
from reprogrid.schedule.search import SearchContext, why_not
from reprogrid.support.errors import Blocked, Broken

TIME_BUDGET = 600.0
_QUICK_HANG_SECONDS = 1.0
_MARGIN = 1.25


class Reduction(Struct, frozen=True, kw_only=True):
    """The last line of `reduce --json`."""

    format: int = 1
    scenario: str
    sdk: str
    release: str
    good: str | None
    signature: str
    bundle: str
    before: str
    after: str
    nodes_before: int | None
    nodes: int | None
    candidates: int
    stopped: str | None  # why the result may not be minimal


@dataclass(frozen=True)
class Reduced:
    summary: Reduction
    case: Case
    outcome: Outcome  # of the original cell


def reduce(
    context: SearchContext,
    cell: Cell,
    target: Path,
    good: Release | None = None,
    window: Window | None = None,
    time_budget: float = TIME_BUDGET,
    on_progress: Callable[[Case], None] = lambda _: None,
) -> Reduced:
    host = context.host
    bundle.require_vacant(target)

    def tell(case: Case) -> None:
        on_progress(case)
        host.observer.tell(f"reduced to {case}")

    started = time.monotonic()
    effort = Effort(started + time_budget, tell)
    with ExitStack() as stack:
        setup = host.setup(cell)
        forked = _forked(cell, setup, stack)
        initial = first = begin(cell, host, recorders(cell, host, stack))
        if first.outcome.record.verdict != "reproduced":
            raise why_not(context.record(first.outcome))
        host.observer.tell(f"{first.outcome.record.summary}; starting from {first.case}")
        # Verifying takes about as long as all this did, and must fit in the budget too.
        effort.deadline = min(effort.deadline, started + time_to_search())
        effort.flaky = first.misses > 0
        guard = _guard(cell, good, host)
        oracle = Oracle(
            host=host, setup=setup, signature=str(first.outcome.record.signature), growth_margin=_MARGIN
        )
        if (lowered := _with_smaller_params(first.case, replace(oracle, good=guard), effort)) is not cell:
            again = begin(lowered, host, recorders(cell, host, stack))
            initial = again if again.outcome.record.verdict == "reproduced" else first
        oracle = replace(oracle, recorder=initial.recorder, must_be_valid=initial.is_valid)
        drafts = stack.enter_context(scratch())
        confirmed = _search(initial, oracle, forked, guard, effort, drafts, stack)
        bundle.finish(confirmed.draft, confirmed.contents, window, str(first.case), effort.stopped)
        bundle.publish(confirmed.draft, target)
    record, case = first.outcome.record, confirmed.contents.case
    summary = Reduction(
        scenario=cell.scenario,
        sdk=cell.sdk.name,
        release=cell.release.version,
        good=confirmed.contents.good.release.version if confirmed.contents.good else None,
        signature=str(record.signature),
        bundle=str(target),
        before=str(first.case),
        after=str(case),
        nodes_before=first.case.nodes,
        nodes=case.nodes,
        candidates=effort.tested,
        stopped=effort.stopped,
    )
    return Reduced(summary, case, first.outcome)


def link(context: SearchContext, outcome: Outcome, target: Path) -> None:
    """Record the cell with the place of its bundle. The path is relative, so it names no home folder."""
    place = os.path.relpath(target.resolve(), context.writer.folder.resolve())
    context.writer.append(structs.replace(outcome.record, bundle=place), outcome.logs)


def _search(
    initial: InitialCase,
    careful: Oracle,
    forked: Setup,
    good: Good | None,
    effort: Effort,
    drafts: Path,
    stack: ExitStack,
) -> Confirmation:
    """Shrink by the cheapest test first. Should the result not hold up, go back and be more careful."""
    cell = initial.case.cell
    hangs = any(failure.kind == "hang" for failure in cell.row.failures)
    quick = replace(
        careful, setup=forked, timeout=min(cell.row.timeout, _QUICK_HANG_SECONDS) if hangs else None
    )
    careful = replace(careful, timeout=cell.row.timeout * _MARGIN if hangs else None)
    history = [_any_inference(initial.case)]
    stage, is_last = quick, False
    while True:
        shrink(history, stage, effort)
        newest = confirm(history[-1], careful, good, effort.flaky, drafts)
        if newest.holds:
            return newest
        found = _last_that_holds(history, careful, good, effort, drafts)
        if found is None and good and newest.fails_as_reported:
            careful.host.observer.warn(
                f"the scenario does not pass on {good.release.version}, so no good release is used."
            )
            good, history[1:], stage = None, [], replace(stage, good=None)
            continue
        if found is None:
            raise Broken(
                f"no bundle could be verified: {newest.complaint}",
                "Give 'expected' if references disagree, or a higher 'repeat' if the failure is flaky.",
            )
        if effort.stopped or is_last:
            return found
        if good and newest.fails_as_reported and not stage.good:
            on_good = structs.replace(cell, release=good.release)
            stage = replace(stage, good=replace(good, setup=_forked(on_good, good.setup, stack)))
        else:
            stage, is_last = replace(careful, good=good), True


def _last_that_holds(
    history: list[Case], oracle: Oracle, good: Good | None, effort: Effort, drafts: Path
) -> Confirmation | None:
    """Cut the history back to it. The newest case is known not to hold."""
    low, high, found = -1, len(history) - 1, None
    while high - low > 1:
        middle = (low + high) // 2
        if (result := confirm(history[middle], oracle, good, effort.flaky, drafts)).holds:
            low, found = middle, result
        else:
            high = middle
    if found:
        del history[low + 1 :]
    return found


def _forked(cell: Cell, setup: Setup, stack: ExitStack) -> Setup:
    """A fork cannot use a GPU, is in no container, and has neither its own stack size nor its own memory."""
    row = cell.row
    about_memory = any(
        failure.kind == "memory" or failure.phase in ("import", "exit") for failure in row.failures
    )
    plain = (
        row.model and row.need.kind == "cpu" and not (row.limits.stack or about_memory or cell.releases[1:])
    )
    if not (plain and isinstance(setup.runner, LocalRunner)):
        return setup
    idle = structs.replace(cell, row=structs.replace(row, iterations=0))
    job = job_for(idle, Workload(key="", folder=cell.folder), setup.environment, HOST_CPU)
    return replace(setup, runner=stack.enter_context(forking(job)))


def _guard(cell: Cell, release: Release | None, host: Host) -> Good | None:
    if release is None:
        return None
    on_good = structs.replace(cell, release=release)
    try:
        setup = host.setup(on_good)
        smoke_test(on_good, setup, host)
    except (Blocked, Broken) as error:
        host.observer.warn(f"no good release is used: {error}")
        return None
    return Good(release, setup)


def _with_smaller_params(case: Case, oracle: Oracle, effort: Effort) -> Cell:
    """Params come first, since a builder makes the model from them."""
    history = [replace(case, model=None)]
    run_passes(history, patient(oracle) if effort.flaky else oracle, [greedy(smaller_params)], effort)
    return history[-1].cell


def _any_inference(case: Case) -> Case:
    """With a shorter sequence of inputs, the failure moves to an earlier inference."""
    row = case.cell.row
    failures = tuple(
        structs.replace(each, phase="inference")
        if (each.phase or "").startswith("inference ") and row.model
        else each
        for each in row.failures
    )
    return replace(case, cell=structs.replace(case.cell, row=structs.replace(row, failure=failures)))
