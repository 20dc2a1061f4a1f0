"""Shrink by the cheapest test, and confirm the result. Should it not hold, go back and test more strictly."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from reprogrid.reduce.confirm import Confirmation, confirm
from reprogrid.reduce.hangs import FalseHangs
from reprogrid.reduce.predicate import FLAKY_ATTEMPTS, Predicate, RangeEdge
from reprogrid.reduce.shrink import SearchState, shrink
from reprogrid.scenario.sdk import Release
from reprogrid.search.variant import Variant
from reprogrid.support.concurrency import workers
from reprogrid.support.errors import Broken
from reprogrid.workloads.case import Case

T = TypeVar("T")


@dataclass
class Reducer:
    original: Case
    stage: Predicate  # each is stricter than the one before
    good: Release | None  # on which the result must pass, whether or not a stage asks it
    state: SearchState
    drafts: Path
    edges: list[RangeEdge] = field(default_factory=list)  # that no stage has asked yet

    def run(self, start: Case) -> Confirmation:
        state, timeout = self.state, start.cell.row.timeout
        history, false_hangs = [_any_inference(start)], FalseHangs()
        is_last = bool(self.stage.oracle.slowdown)  # interleaved timing is too slow to search with
        while True:
            shrink(history, self.stage, state, false_hangs.passes)
            if false_hangs.wants_whole_timeout(timeout) and len(history) == false_hangs.sure + 1:
                self.stage, is_last = self._strictest(), True
                shrink(history, self.stage, state)
            if self._moves_an_edge(history):
                continue
            if start.is_code:  # inlining adds statements, and the search may have stopped just after
                del history[1 + min(range(len(history)), key=lambda at: (history[at].nodes, -at)) :]
                false_hangs.sure = min(false_hangs.sure, len(history) - 1)
            if (newest := self._confirm_newest(history)).holds:
                if is_last or state.stopped or not false_hangs.wants_whole_timeout(timeout):
                    return newest
                false_hangs.sure = len(history) - 1
                continue
            was_hasty = self.stage.oracle.seeks_hang and not (is_last or newest.fails_as_reported)
            if was_hasty and false_hangs.go_back(history, replace(self.stage, quick=False), state):
                continue
            false_hangs, found = FalseHangs(), go_back(history, self._if_it_holds)
            if found is None and start.key != self.original.key:
                return self.unshrunk(f"in a sandbox, {newest.complaint}")
            if found is None:
                self._give_up_good(newest)
            elif state.stopped or is_last:
                state.stopped = state.stopped or f"with a smaller case, {newest.complaint}"
                return found
            else:
                is_last = self._tighten(newest)

    def unshrunk(self, why: str) -> Confirmation:
        self.state.stopped = why
        while not (confirmed := self._confirm(self.original)).holds:
            self._give_up_good(confirmed)
        return confirmed

    def _confirm(self, case: Case) -> Confirmation:
        is_original = case.key == self.original.key
        if case.is_code:  # as it was given, it needs no sandbox
            case = self.original if is_original else replace(case, model=case.editor.finished(case.model))
        predicate = self.stage.asking(good=self.good)
        return confirm(case, predicate, self.drafts, is_flaky=self.state.flaky, is_original=is_original)

    def _if_it_holds(self, case: Case) -> Confirmation | None:
        return confirmed if (confirmed := self._confirm(case)).holds else None

    def _confirm_newest(self, history: list[Case]) -> Confirmation:
        """From here on, less is asked of a crash if the original's own place turns out to vary."""
        newest, held = self._confirm(history[-1]), self.stage.failure
        if not (newest.drifted and held.kind == "crash" and not self.stage.oracle.traced):
            return newest
        oracle, first = replace(self.stage.oracle, traced=held.is_located), Variant(case=history[0])
        results = (oracle.run(first) for _ in range(FLAKY_ATTEMPTS if self.state.flaky else 1))
        again = next((each for each in results if each.judgement.verdict == "reproduced"), None)
        if not again or (steady := held.shared_with(oracle.identity(first, again))) == held:
            return newest
        self.stage = self.stage.asking(failure=steady)
        return self._confirm(history[-1])

    def _moves_an_edge(self, history: list[Case]) -> bool:
        """A release that treats the newest case otherwise than the first is asked of each later candidate."""

        def is_moved(edge: RangeEdge) -> bool:
            if len(history) == 1 or (self.state.flaky and not edge.passes):
                return False
            return not self.stage.agrees(history[-1], edge) and self.stage.agrees(history[0], edge)

        host = self.stage.oracle.runs.host
        with workers(host.jobs) as pool:
            moved = list(pool.map(is_moved, self.edges))
        if not any(moved):
            return False
        edge = self.edges.pop(moved.index(True))
        host.observer.tell(f"{edge.release.version} treats that script otherwise; going back")
        self.stage = replace(self.stage, edges=(*self.stage.edges, edge))
        go_back(history, lambda case: self.stage.agrees(case, edge))
        return True

    def _give_up_good(self, newest: Confirmation) -> None:
        """Not even the original holds. Only a good release that is not good can explain that."""
        is_timed = self.stage.oracle.slowdown
        if is_timed or not (self.good and newest.fails_as_reported):
            raise Broken(
                " ".join([f"no bundle could be verified: {newest.complaint}.", *newest.contents.notes]),
                "Use an idler machine, or a lower 'ratio'."
                if is_timed
                else "Keep all that the scenario needs in its folder or in 'requires'. "
                "Give 'expected' if references disagree, or a higher 'repeat' if the failure is flaky.",
            )
        self.stage.oracle.runs.host.observer.warn(
            f"the scenario does not pass on {self.good.version}, so no good release is used."
        )
        self.good, self.stage = None, self.stage.asking(good=None)

    def _tighten(self, newest: Confirmation) -> bool:
        """Drop the short cut that misled this stage. Returns whether the next is the last."""
        oracle = self.stage.oracle
        if newest.drifted and self.stage.failure.is_located and not oracle.traced:
            self.stage = self.stage.asking(traced=True)
        elif self.good and newest.fails_as_reported and not oracle.good:
            self.stage = self.stage.asking(good=self.good)
        else:
            self.stage = self._strictest()
        return not self.stage.quick

    def _strictest(self) -> Predicate:
        return replace(self.stage, quick=False).asking(good=self.good, traced=self.stage.failure.is_located)


def go_back(history: list[Case], check: Callable[[Case], T | None]) -> T | None:
    """Cut the history back to the last case that holds, or else to the first. The newest does not hold."""
    low, high, found = -1, len(history) - 1, None
    while high - low > 1:
        middle = (low + high) // 2
        if result := check(history[middle]):
            low, found = middle, result
        else:
            high = middle
    del history[max(low, 0) + 1 :]
    return found


def _any_inference(case: Case) -> Case:
    """With a shorter sequence of inputs, the failure moves to an earlier inference."""
    row = case.cell.row
    failures = tuple(
        structs.replace(each, phase="inference")
        if (each.phase or "").startswith("inference ") and case.kind.is_probed
        else each
        for each in row.failures
    )
    return replace(case, cell=structs.replace(case.cell, row=structs.replace(row, failure=failures)))
