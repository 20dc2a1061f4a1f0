"""Shrink a failing cell to a minimal repro, and write it as a bundle that has been seen to work."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import Struct, structs

from reprogrid.bisect.releases import RegressionRange
from reprogrid.bundle import write as bundle
from reprogrid.execution.cell import CellResult
from reprogrid.execution.recorder import recorders
from reprogrid.ledger.failures import failure_id, said
from reprogrid.ledger.record import Record
from reprogrid.reduce import calibrate
from reprogrid.reduce.confirm import Confirmation
from reprogrid.reduce.initial_case import InitialCase, begin
from reprogrid.reduce.loop import Reducer
from reprogrid.reduce.passes import smaller_params
from reprogrid.reduce.predicate import Predicate, RangeEdge
from reprogrid.reduce.problem import greedy
from reprogrid.reduce.self_checking import self_checking
from reprogrid.reduce.shrink import SearchState, run_passes
from reprogrid.runners import debugger
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import many
from reprogrid.scenario.sdk import Release
from reprogrid.schedule.budget import time_to_search
from reprogrid.schedule.search import SearchContext, releases_around, why_not
from reprogrid.search.oracle import Oracle
from reprogrid.search.runs import Runs
from reprogrid.search.slowdowns import Slowdown
from reprogrid.support.errors import Blocked, Broken
from reprogrid.verdict.identity import same_failure
from reprogrid.workloads.case import Case
from reprogrid.workloads.registry import kind_of

TIME_BUDGET = 600.0
# The result must also fail on a machine with another allocator, and hang on one that is less busy.
_GROWTH_MARGIN, _WAIT_MARGIN = 1.25, 1.5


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
    outcome: CellResult  # of the original cell


def reduce(
    context: SearchContext,
    cell: Cell,
    target: Path,
    good: Release | None = None,
    bad_range: RegressionRange | None = None,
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
    state = SearchState(started + time_budget, tell)
    with ExitStack() as stack:
        runs = Runs(host)
        if kind_of(cell.row).is_probed:
            runs.start_forks(cell, stack)
        first = begin(cell, host, recorders(cell, host, stack, good), shown)
        if first.failed is None:
            raise why_not(context.record(first.outcome))
        host.observer.tell(f"{first.outcome.record.summary}; starting from {first.case}")
        given, before = first, str(first.case)
        if cell.row.is_about_parts:
            before = "a test" if any(each.test for each in cell.row.failures) else f"{before} with no check"
            first, good = _self_checking(first, good, bad_range, runs)
        # Verifying takes about as long as all this did, and must fit in the budget too.
        state.deadline = min(state.deadline, started + time_to_search())
        state.flaky = (
            given.is_flaky or first.is_flaky or bool(shown and bad_range and bad_range.failure_rate < 1)
        )
        confirmed = _search(first, _predicate(first, runs, good), bad_range, state, stack)
        if confirmed.contents.case.key != first.case.key:
            confirmed = _with_doubts(confirmed)
        for note in confirmed.contents.notes:
            host.observer.warn(f"in the bundle: {note}")
        bundle.finish(confirmed.draft, confirmed.contents, bad_range, before, state.stopped, host)
        bundle.publish(confirmed.draft, target)
    record, case = given.outcome.record, confirmed.contents.case
    summary = Reduction(
        scenario=cell.scenario,
        sdk=cell.sdk.name,
        release=cell.release.version,
        good=confirmed.contents.good.version if confirmed.contents.good else None,
        signature=str(record.signature),
        bundle=str(target),
        before=before,
        after=str(case),
        nodes_before=given.case.nodes,
        nodes=case.nodes,
        candidates=state.tested,
        stopped=state.stopped,
    )
    return Reduced(summary, case, given.outcome)


def link(context: SearchContext, outcome: CellResult, target: Path) -> None:
    """Record the cell with the place of its bundle. The path is relative, so it names no home folder."""
    place = os.path.relpath(target.resolve(), context.writer.folder.resolve())
    context.writer.append(structs.replace(outcome.record, bundle=place), outcome.logs)


def _self_checking(
    given: InitialCase, good: Release | None, bad_range: RegressionRange | None, runs: Runs
) -> tuple[InitialCase, Release | None]:
    """The case to start from in its place, and the good release."""
    cell, host = given.case.cell, runs.host
    assert given.failed
    good = next((runs.baseline(cell, each) for each in cell.row.failures if each.is_changed_answer), good)
    with host.observer.doing("making it fail by itself"):
        case = self_checking(given.case, given.failed, good, bad_range, runs)
    first = begin(case.cell, host, iter(()))
    if first.failed is None:
        raise why_not(first.outcome.record)
    # Its model knows which check is ours, and so may change what that expects.
    return replace(first, case=replace(first.case, model=case.model or first.case.model)), good


def _predicate(first: InitialCase, runs: Runs, good: Release | None) -> Predicate:
    cell, attempt = first.case.cell, first.failed
    assert attempt
    failure = failure_id(attempt)
    if slowdown := Slowdown.of(cell, failure):
        good = runs.baseline(cell, slowdown.failure)
    try:
        if good:
            runs.setup(structs.replace(cell, release=good))
    except (Blocked, Broken) as error:
        runs.host.observer.warn(f"no good release is used: {error}")
        good = None
    oracle = Oracle(cell=cell, runs=runs, failure=failure, slowdown=slowdown, good=good)
    return Predicate(
        oracle=replace(oracle, growth_margin=_GROWTH_MARGIN, wait_margin=_WAIT_MARGIN),
        quick=True,
        fails_in_load=attempt.phase == "load" and not first.case.is_code,
        signature=failure.signature,
        report=said(attempt),
    )


def _search(
    first: InitialCase,
    stage: Predicate,
    bad_range: RegressionRange | None,
    state: SearchState,
    stack: ExitStack,
) -> Confirmation:
    oracle, drafts = stage.oracle, stack.enter_context(scratch())
    if not first.case.is_code:
        stage = calibrate.with_threshold(first.case, stage)
    if not (first.case.is_code and oracle.slowdown):
        first = _with_smaller_params(first, replace(stage, quick=bool(oracle.slowdown)), state, stack)
    case = first.case
    if not case.is_code:
        stage = replace(stage, recorder=first.recorder, must_be_valid=first.is_valid)
        # A reference knows the right outputs, so the good release is asked only of the result.
        stage = stage if oracle.slowdown else stage.asking(good=None)
        return Reducer(case, stage, oracle.good, state, drafts).run(case)
    modules = case.editor.imports(case.model, many(case.cell.sdk.recipe.precompile))
    oracle.runs.allow_forks(stack, case.workload, modules)
    try:
        start, found = calibrate.for_code(case, stage.patient() if state.flaky else stage)
    except calibrate.NotShrunk as why:
        oracle.runs.host.observer.warn(f"the script is left as it is: {why}.")
        return Reducer(case, stage, oracle.good, state, drafts).unshrunk(str(why))
    if oracle.good and not found.oracle.good:
        oracle.runs.host.observer.warn(
            f"the script does not pass on {oracle.good.version}, so no good release is used."
        )
    edges = list(_edges(bad_range, found.oracle)) if bad_range and found.oracle.good else []
    return Reducer(case, found, found.oracle.good, state, drafts, edges).run(start)


def _edges(bad_range: RegressionRange, oracle: Oracle) -> Iterator[RangeEdge]:
    """With the newest release, since a fix may be partial and maintainers try that one first."""
    releases = releases_around(oracle.cell, oracle.runs.host)
    names = {
        bad_range.last_good,
        bad_range.first_bad,
        bad_range.last_bad,
        bad_range.first_fixed,
        releases[-1].version,
    }
    for release in releases:
        if release.version in names - {*bad_range.skipped} and release not in (
            oracle.cell.release,
            oracle.good,
        ):
            with suppress(Blocked, Broken):
                oracle.runs.setup(structs.replace(oracle.cell, release=release))
                yield RangeEdge(release, passes=release.version not in bad_range.failing)


def _with_doubts(confirmed: Confirmation) -> Confirmation:
    contents = confirmed.contents
    if confirmed.failure.kind != "crash" or confirmed.failure.is_located:
        return confirmed
    why = (
        "its native stack varies or could not be read" if debugger.is_available() else "gdb is not installed"
    )
    note = f"This may be another crash than the original's, with the same signal: {why}."
    return replace(confirmed, contents=structs.replace(contents, notes=(*contents.notes, note)))


def _with_smaller_params(
    first: InitialCase, stage: Predicate, state: SearchState, stack: ExitStack
) -> InitialCase:
    """Params come first, since a builder makes the model from them. gdb is used once a crash has moved."""
    host, held, start = stage.oracle.runs.host, stage.failure, replace(first.case, model=None)
    start = start.sandboxed() if start.kind.is_code else start  # a number may say what it deletes
    for traced in (False, True):
        history, stage = [start], stage.asking(traced=traced)
        run_passes(history, stage.patient() if state.flaky else stage, [greedy(smaller_params)], state)
        if (cell := history[-1].cell) is start.cell:
            break
        again = begin(cell, host, recorders(cell, host, stack))
        if again.failed and same_failure(held, failure_id(again.failed), "edits"):
            return again
        if not (again.failed and held.is_located):
            break
    return first
