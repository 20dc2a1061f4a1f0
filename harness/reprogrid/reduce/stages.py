"""The search for a smaller model takes short cuts, and gives up those that mislead it."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from msgspec import structs

from reprogrid.bundle.write import Good
from reprogrid.execution.forks import can_fork, forked
from reprogrid.execution.host import Setup
from reprogrid.formats.case import Case
from reprogrid.reduce.confirm import Confirmation, confirm, last_that_holds
from reprogrid.reduce.hangs import MARGIN, QUICK_SECONDS, Haste
from reprogrid.reduce.identity import Identity
from reprogrid.reduce.initial_case import InitialCase
from reprogrid.reduce.oracle import Oracle
from reprogrid.reduce.shrink import FLAKY_ATTEMPTS, Effort, shrink
from reprogrid.scenario.cell import Cell
from reprogrid.support.errors import Broken


def by_stages(
    initial: InitialCase,
    careful: Oracle,
    forking: Setup,
    good: Good | None,
    effort: Effort,
    drafts: Path,
    stack: ExitStack,
) -> Confirmation:
    """Shrink by the cheapest test first. Should the result not hold up, go back and be more careful."""
    cell = initial.case.cell
    hangs = any(failure.kind == "hang" for failure in cell.row.failures)
    quick = replace(careful, setup=forking, timeout=min(cell.row.timeout, QUICK_SECONDS) if hangs else None)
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
            stage = replace(stage, good=replace(good, setup=with_forks(on_good, good.setup, stack)))
        else:
            stage, is_last = replace(careful, good=good, traced=careful.held.is_located), True


def _steady_part(original: Case, oracle: Oracle, effort: Effort) -> Identity | None:
    """What is left to hold, if the original does not crash at one place itself."""
    if not oracle.held.is_crash:
        return None
    again = next(oracle.failures_of(original, FLAKY_ATTEMPTS if effort.flaky else 1), oracle.held)
    return None if oracle.held.matches(again) else oracle.held.shared_with(again)


def with_forks(cell: Cell, setup: Setup, stack: ExitStack) -> Setup:
    return forked(cell, setup, stack) if cell.row.model and can_fork(cell, setup) else setup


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
