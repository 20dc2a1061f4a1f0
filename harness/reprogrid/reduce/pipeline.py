"""Shrink a failing cell to a minimal repro, and write it as a bundle that has been seen to work."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from msgspec import Struct, structs

from reprogrid.bisect.releases import Window
from reprogrid.bundle import write as bundle
from reprogrid.bundle.write import Good
from reprogrid.execution.cell import Outcome
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.slowdown import yardstick
from reprogrid.execution.smoke import smoke_test
from reprogrid.formats.case import Case
from reprogrid.ledger.record import Record
from reprogrid.reduce.confirm import Confirmation, last_that_holds
from reprogrid.reduce.initial_case import InitialCase, begin
from reprogrid.reduce.oracle import Oracle
from reprogrid.reduce.passes import fewer_iterations, model_passes, smaller_params
from reprogrid.reduce.problem import greedy
from reprogrid.reduce.recorder import recorders
from reprogrid.reduce.scripts import ScriptSearch
from reprogrid.reduce.shrink import Effort, patient, run_passes
from reprogrid.reduce.slowdown import TimedOracle, confirm_timed, sought
from reprogrid.reduce.stages import Stages, with_forks
from reprogrid.runners import debugger
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.schedule.budget import time_to_search
from reprogrid.schedule.search import SearchContext, why_not
from reprogrid.support.errors import Blocked, Broken

TIME_BUDGET = 600.0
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
    shown: Record | None = None,
) -> Reduced:
    host = context.host
    bundle.require_vacant(target)
    told = [""]

    def tell(case: Case) -> None:
        on_progress(case)
        if told[-1] != str(case):
            told.append(str(case))
            host.observer.tell(f"reduced to {case}")

    started = time.monotonic()
    effort = Effort(started + time_budget, tell)
    with ExitStack() as stack:
        setup = host.setup(cell)
        forked = with_forks(cell, setup, stack)
        first = begin(cell, host, recorders(cell, host, stack, good), shown)
        if first.identity is None:
            raise why_not(context.record(first.outcome))
        host.observer.tell(f"{first.outcome.record.summary}; starting from {first.case}")
        # Verifying takes about as long as all this did, and must fit in the budget too.
        effort.deadline = min(effort.deadline, started + time_to_search())
        effort.flaky = first.misses > 0 or bool(shown and window and window.failure_rate < 1)
        drafts = stack.enter_context(scratch())
        timed = sought(cell, first.identity)
        if cell.row.script and first.case.model is not None:
            than = yardstick(cell, timed[0], host).release if timed else good
            guard = _guard(cell, than, host)
            oracle = Oracle(host=host, setup=setup, held=first.identity, good=guard, growth_margin=_MARGIN)
            initial = first if timed else _with_smaller_params(first, oracle, effort, stack)
            confirmed = ScriptSearch(initial.case, first.identity, host, effort, drafts, stack).run(
                guard, window
            )
        elif timed:
            other = yardstick(cell, timed[0], host)
            against = Good(other.release, host.setup(other))
            by_time = TimedOracle(
                host=host, setup=setup, held=first.identity, good=against, failure=timed[0], phase=timed[1]
            )
            confirmed = _search_timed(first, by_time, forked, effort, drafts, stack)
        else:
            guard = _guard(cell, good, host)
            oracle = Oracle(host=host, setup=setup, held=first.identity, growth_margin=_MARGIN)
            initial = _with_smaller_params(first, replace(oracle, good=guard), effort, stack)
            oracle = replace(
                oracle, recorder=initial.recorder, must_be_valid=initial.is_valid, original=initial.case.key
            )
            confirmed = Stages(oracle, guard, effort, drafts, stack).run(initial.case, forked)
        if confirmed.contents.case.key != first.case.key:
            confirmed = _with_doubts(confirmed)
        for note in confirmed.contents.notes:
            host.observer.warn(f"in the bundle: {note}")
        bundle.finish(confirmed.draft, confirmed.contents, window, str(first.case), effort.stopped, host)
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


def _search_timed(
    first: InitialCase, fresh: TimedOracle, forked: Setup, effort: Effort, drafts: Path, stack: ExitStack
) -> Confirmation:
    """Single figures from forked attempts guide the search. Only the full test can accept its result."""
    assert fresh.good
    on_good = structs.replace(first.case.cell, release=fresh.good.release)
    good = replace(fresh.good, setup=with_forks(on_good, fresh.good.setup, stack))
    quick = replace(fresh, setup=forked, good=good).calibrated(first.case)
    initial = _with_smaller_params(first, quick, effort, stack)
    quick = replace(quick, recorder=initial.recorder, must_be_valid=initial.is_valid)
    history, check = [initial.case], partial(confirm_timed, oracle=fresh, drafts=drafts)
    for stage in filter(None, (quick, quick.relaxed())):
        run_passes(history, stage, [*model_passes(initial.case, stage), greedy(fewer_iterations)], effort)
    if (newest := check(history[-1])).holds:
        return newest
    if found := last_that_holds(history, check):
        effort.stopped = effort.stopped or f"with a smaller case, {newest.complaint}"
        return found
    raise Broken(
        f"no bundle could be verified: {newest.complaint}", "Use an idler machine, or a lower 'ratio'."
    )


def _with_doubts(confirmed: Confirmation) -> Confirmation:
    contents = confirmed.contents
    if not confirmed.held.is_crash or confirmed.held.is_located:
        return confirmed
    why = (
        "its native stack varies or could not be read" if debugger.is_available() else "gdb is not installed"
    )
    note = f"This may be another crash than the original's, with the same signal: {why}."
    return replace(confirmed, contents=structs.replace(contents, notes=(*contents.notes, note)))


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


def _with_smaller_params(first: InitialCase, oracle: Oracle, effort: Effort, stack: ExitStack) -> InitialCase:
    """Params come first, since a builder makes the model from them. gdb is used once a crash has moved."""
    cell, host = first.case.cell, oracle.host
    for traced in (False, True):
        history = [replace(first.case, model=None)]
        oracle = replace(oracle, traced=traced)
        run_passes(history, patient(oracle) if effort.flaky else oracle, [greedy(smaller_params)], effort)
        if history[-1].cell is cell:
            break
        again = begin(history[-1].cell, host, recorders(cell, host, stack))
        if again.identity and oracle.held.matches(again.identity):
            return again
        if not (again.identity and oracle.held.is_located):
            break
    return first
