"""The search for a smaller model takes short cuts, and gives up those that mislead it."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from reprogrid.bundle.write import Good
from reprogrid.execution.forks import can_fork, forked
from reprogrid.execution.host import Setup
from reprogrid.formats.case import Case
from reprogrid.reduce.confirm import Confirmation, confirm, last_that_holds
from reprogrid.reduce.hangs import MARGIN, QUICK_SECONDS, Haste
from reprogrid.reduce.identity import Identity
from reprogrid.reduce.oracle import Oracle
from reprogrid.reduce.shrink import FLAKY_ATTEMPTS, Effort, shrink
from reprogrid.scenario.cell import Cell
from reprogrid.support.errors import Broken


@dataclass
class Stages:
    """`careful` takes no short cut. Each stage's oracle takes fewer than the one before."""

    careful: Oracle
    good: Good | None
    effort: Effort
    drafts: Path
    servers: ExitStack

    def run(self, initial: Case, forking: Setup) -> Confirmation:
        """Shrink by the cheapest test first. Should the result not hold up, go back and be more careful."""
        effort, timeout = self.effort, initial.cell.row.timeout
        hangs = any(failure.kind == "hang" for failure in initial.cell.row.failures)
        stage = replace(self.careful, setup=forking, timeout=min(timeout, QUICK_SECONDS) if hangs else None)
        self.careful = replace(self.careful, timeout=timeout * MARGIN if hangs else None)
        history, haste, is_last = [_any_inference(initial)], Haste(), False
        while True:
            shrink(history, stage, effort, haste.passes)
            if haste.wants_care(timeout) and len(history) == haste.sure + 1:
                stage, is_last = replace(self.careful, good=self.good), True
                shrink(history, stage, effort)
            newest, stage = self._confirm_newest(history, stage)
            if newest.holds:
                if is_last or effort.stopped or not haste.wants_care(timeout):
                    return newest
                haste.sure = len(history) - 1
                continue
            was_hasty = hangs and not (is_last or newest.fails_as_reported)
            if was_hasty and haste.go_back(history, self.careful, effort):
                continue
            haste, found = Haste(), last_that_holds(history, self._confirm)
            if found is None:
                self._give_up_good(newest)
                history[1:], stage = [], replace(stage, good=None)
            elif effort.stopped or is_last:
                return found
            else:
                stage, is_last = self._after(stage, newest)

    def _confirm(self, case: Case) -> Confirmation:
        return confirm(case, self.careful, self.good, self.effort.flaky, self.drafts)

    def _confirm_newest(self, history: list[Case], stage: Oracle) -> tuple[Confirmation, Oracle]:
        """From here on, less is asked of a crash if the original's own place turns out to vary."""
        newest = self._confirm(history[-1])
        if (
            newest.drifted
            and not stage.traced
            and (held := _steady_part(history[0], self.careful, self.effort))
        ):
            self.careful = replace(self.careful, held=held)
            return self._confirm(history[-1]), replace(stage, held=held)
        return newest, stage

    def _give_up_good(self, newest: Confirmation) -> None:
        """Not even the original holds. Only a good release that is not good can explain that."""
        if not (self.good and newest.fails_as_reported):
            raise Broken(
                " ".join([f"no bundle could be verified: {newest.complaint}.", *newest.contents.notes]),
                "Keep all that the scenario needs in its folder or in 'requires'. "
                "Give 'expected' if references disagree, or a higher 'repeat' if the failure is flaky.",
            )
        self.careful.host.observer.warn(
            f"the scenario does not pass on {self.good.release.version}, so no good release is used."
        )
        self.good = None

    def _after(self, stage: Oracle, newest: Confirmation) -> tuple[Oracle, bool]:
        """The stage without the short cut that misled this one, and whether it is the last."""
        good, is_located = self.good, self.careful.held.is_located
        if newest.drifted and is_located and not stage.traced:
            return replace(stage, traced=True), False
        if good and newest.fails_as_reported and not stage.good:
            on_good = structs.replace(newest.contents.case.cell, release=good.release)
            return replace(
                stage, good=replace(good, setup=with_forks(on_good, good.setup, self.servers))
            ), False
        return replace(self.careful, good=good, traced=is_located), True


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
