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
from reprogrid.execution.jobs import HOST_CPU, job_for
from reprogrid.execution.slowdown import yardstick
from reprogrid.execution.smoke import smoke_test
from reprogrid.formats.case import Case
from reprogrid.formats.workload import Workload
from reprogrid.ledger.record import Record
from reprogrid.reduce.confirm import Confirmation, confirm, last_that_holds
from reprogrid.reduce.hangs import MARGIN, QUICK_SECONDS, Haste
from reprogrid.reduce.identity import Identity
from reprogrid.reduce.initial_case import InitialCase, begin
from reprogrid.reduce.oracle import Oracle, can_fork
from reprogrid.reduce.passes import fewer_iterations, model_passes, smaller_params
from reprogrid.reduce.problem import greedy
from reprogrid.reduce.recorder import recorders
from reprogrid.reduce.scripts import ScriptSearch
from reprogrid.reduce.shrink import FLAKY_ATTEMPTS, Effort, patient, run_passes, shrink
from reprogrid.reduce.slowdown import TimedOracle, confirm_timed, sought
from reprogrid.runners import debugger
from reprogrid.runners.forking import forking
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
        forked = _forked(cell, setup, stack)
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
            confirmed = _search(initial, oracle, forked, guard, effort, drafts, stack)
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
    quick = replace(careful, setup=forked, timeout=min(cell.row.timeout, QUICK_SECONDS) if hangs else None)
    careful = replace(careful, timeout=cell.row.timeout * MARGIN if hangs else None)
    history = [_any_inference(initial.case)]
    stage, is_last, haste = quick, False, Haste()
    while True:
        shrink(history, stage, effort, haste.passes)
        if haste.wants_care(cell.row.timeout) and len(history) == haste.sure + 1:
            stage, is_last = replace(careful, good=good), True
            shrink(history, stage, effort)
        newest = confirm(history[-1], careful, good, effort.flaky, drafts)
        if newest.drifted and not stage.traced and (held := _steady_part(history[0], careful, effort)):
            careful, stage = replace(careful, held=held), replace(stage, held=held)
            newest = confirm(history[-1], careful, good, effort.flaky, drafts)
        if newest.holds and (is_last or effort.stopped or not haste.wants_care(cell.row.timeout)):
            return newest
        if newest.holds:
            haste.sure = len(history) - 1
            continue
        if hangs and not (is_last or newest.fails_as_reported) and haste.go_back(history, careful, effort):
            continue
        haste = Haste()
        found = last_that_holds(
            history, partial(confirm, oracle=careful, good=good, flaky=effort.flaky, drafts=drafts)
        )
        if found is None and good and newest.fails_as_reported:
            careful.host.observer.warn(
                f"the scenario does not pass on {good.release.version}, so no good release is used."
            )
            good, history[1:], stage = None, [], replace(stage, good=None)
            continue
        if found is None:
            raise Broken(
                " ".join([f"no bundle could be verified: {newest.complaint}.", *newest.contents.notes]),
                "Keep all that the scenario needs in its folder or in 'requires'. "
                "Give 'expected' if references disagree, or a higher 'repeat' if the failure is flaky.",
            )
        if effort.stopped or is_last:
            return found
        if newest.drifted and careful.held.is_located and not stage.traced:
            stage = replace(stage, traced=True)
        elif good and newest.fails_as_reported and not stage.good:
            on_good = structs.replace(cell, release=good.release)
            stage = replace(stage, good=replace(good, setup=_forked(on_good, good.setup, stack)))
        else:
            stage, is_last = replace(careful, good=good, traced=careful.held.is_located), True


def _search_timed(
    first: InitialCase, fresh: TimedOracle, forked: Setup, effort: Effort, drafts: Path, stack: ExitStack
) -> Confirmation:
    """Single figures from forked attempts guide the search. Only the full test can accept its result."""
    assert fresh.good
    on_good = structs.replace(first.case.cell, release=fresh.good.release)
    good = replace(fresh.good, setup=_forked(on_good, fresh.good.setup, stack))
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


def _steady_part(original: Case, oracle: Oracle, effort: Effort) -> Identity | None:
    """What is left to hold, if the original does not crash at one place itself."""
    if not oracle.held.is_crash:
        return None
    again = next(oracle.failures_of(original, FLAKY_ATTEMPTS if effort.flaky else 1), oracle.held)
    return None if oracle.held.matches(again) else oracle.held.shared_with(again)


def _with_doubts(confirmed: Confirmation) -> Confirmation:
    contents = confirmed.contents
    if not confirmed.held.is_crash or confirmed.held.is_located:
        return confirmed
    why = (
        "its native stack varies or could not be read" if debugger.is_available() else "gdb is not installed"
    )
    note = f"This may be another crash than the original's, with the same signal: {why}."
    return replace(confirmed, contents=structs.replace(contents, notes=(*contents.notes, note)))


def _forked(cell: Cell, setup: Setup, stack: ExitStack) -> Setup:
    row = cell.row
    if not (row.model and can_fork(cell, setup)):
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
