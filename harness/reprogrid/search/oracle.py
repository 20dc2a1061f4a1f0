"""With this one thing changed, does the same failure still happen? Every search asks that here.

A quick answer may come from a fork, a short timeout or one timing. It may steer a search, and is never
recorded. A full one comes from fresh processes, the whole timeout and interleaved timing.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from reprogrid.execution.cell import CellResult
from reprogrid.execution.recording import attempt_record
from reprogrid.execution.slowdown import phases_for
from reprogrid.execution.timing import PATIENCE, thread_counts
from reprogrid.formats.workload import Workload
from reprogrid.ledger.failures import failure_id
from reprogrid.ledger.record import AttemptRecord, Record
from reprogrid.runners.result import AttemptResult
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.scenario.switches import IMPORT
from reprogrid.search import timeouts
from reprogrid.search.attempts import Tally
from reprogrid.search.results import Results
from reprogrid.search.runs import How, Runs
from reprogrid.search.slowdowns import CLEAR, Slowdown
from reprogrid.search.timeouts import with_timeout
from reprogrid.search.variant import Variant
from reprogrid.support.concurrency import workers
from reprogrid.verdict.identity import FailureId, same_failure
from reprogrid.verdict.judge import error
from reprogrid.verdict.speed import INFERENCES, LEAST_ROUNDS
from reprogrid.verdict.verdicts import FAILED
from reprogrid.workloads.case import written
from reprogrid.workloads.registry import kind_of

# One bug may take either of two forms by chance. So many failures without the first show a second bug.
_FAILURES_TO_TELL_APART = 5
_NO_FIGURE = "the good release gave no figure to compare with"


def weight(cell: Cell) -> int:
    """An attempt that is measured against another release has run its own in so many processes."""
    return LEAST_ROUNDS if cell.row.is_relative else 1


@dataclass(frozen=True, kw_only=True)
class Oracle:
    """Copies share what they remember, so a search can `replace` a setting and go on."""

    cell: Cell
    runs: Runs
    results: Results = field(default_factory=Results)
    ledger: Callable[[CellResult], object] | None = None  # takes each full test as a cell's record
    failure: FailureId | None = None  # that an edited case must show. None: any that the scenario describes
    slowdown: Slowdown | None = None
    good: Release | None = None  # whose figures a hang or a slowdown is held against
    usual: float | None = None  # the seconds that the unedited workload takes, where it ends
    traced: bool = False  # gdb looks at each crash
    longest_wait: float = 0  # in place of a timeout that was learned, for a hang in a new place
    # Times the limits of a failure, so that a result does not sit on their edge.
    growth_margin: float = 1
    wait_margin: float = 1
    _good_runs: dict[Hashable, AttemptResult] = field(default_factory=dict)

    def test(self, variant: Variant, attempts: int = 1, *, quick: bool = False, needed: int = 0) -> Tally:
        """With a ledger, of all full attempts so far. Else it stops once `needed` failures are decided."""
        if self.ledger and not quick:
            self.test_all([(variant, attempts)])
            return self.results.tally(variant)
        tally = Tally()
        for left in range(attempts, 0, -1):
            if needed and not 0 < needed - tally.failed <= left:
                break
            result = self.run(variant, quick=quick)
            tally += Tally(result.fails_alike, result.passed, not (result.fails_alike or result.passed))
        return tally

    def test_all(self, steps: Sequence[tuple[Variant, int]]) -> None:
        """Full tests for the ledger, side by side, each with its number of attempts."""
        results = self.results
        with workers(self.runs.host.jobs) as pool:
            list(pool.map(lambda step: self._record(*step), steps))
            others = {each.key: each for each, _ in steps if results.fails_otherwise(each)}.values()
            rivals = [each for each in others if results.failures(each)[0].described]
            if rivals and results.bad and results.failures(results.bad):
                lacking = [
                    (v, _FAILURES_TO_TELL_APART - len(results.failures(v))) for v in [*rivals, results.bad]
                ]
                list(pool.map(lambda step: self._record(*step), [each for each in lacking if each[1] > 0]))

    def run(self, variant: Variant, *, quick: bool = False, with_outputs: bool = False) -> AttemptResult:
        """One attempt that is expected to fail. Only a quick one looks for a slowdown."""
        how = How(forked=quick, traced=self.traced, with_outputs=with_outputs)
        if quick and self.slowdown:
            return self._timed_once(variant, self.slowdown, how)
        whole = self.cell.row.timeout * (self.wait_margin if self.seeks_hang else 1)
        if not quick:
            return self._judged(variant, self._attempt(variant, how, whole), is_full=True)
        timeout = self._short_timeout(variant)
        while True:
            result = self._judged(variant, self._attempt(variant, how, min(timeout, whole)))
            is_early = self.seeks_hang and result.observation.ending == "hang" and not result.fails_alike
            if not is_early or timeout >= whole:
                return result
            timeout *= timeouts.GROWTH

    def run_as_good(
        self, variant: Variant, *, quick: bool = False, with_outputs: bool = False
    ) -> AttemptResult:
        """One attempt that is expected to pass. It is remembered, unless its outputs are wanted."""
        if not with_outputs and (known := self._good_runs.get((variant.key, quick))):
            return known
        how = How(forked=quick, with_outputs=with_outputs)
        timeout = timeouts.runaway(self.usual) if quick and self.usual is not None else math.inf
        if self.slowdown:
            result = self._timed(variant, self.slowdown, how, timeout)
        else:
            result = self._attempt(variant, how, min(timeout, self.cell.row.timeout))
        self._good_runs[variant.key, quick] = replace(result, outputs=())
        return result

    def passes(self, variant: Variant, *, quick: bool = False) -> bool:
        if self.slowdown and variant.release != self.good:
            return self.run(variant, quick=True).passed
        return self.run_as_good(variant, quick=quick).passed

    def identity(self, variant: Variant, result: AttemptResult) -> FailureId:
        found = failure_id(self._as_recorded(result))
        if (case := variant.case) is None or case.model is None:
            return found
        return case.editor.identity(case.model, found, result.observation)

    @property
    def seeks_hang(self) -> bool:
        if self.failure:
            return self.failure.kind == "hang"
        return any(each.kind == "hang" for each in self.cell.row.failures)

    def _record(self, variant: Variant, attempts: int) -> None:
        assert self.ledger
        results, cell = self.results, variant.applied_to(self.cell)
        repeat = max(math.ceil(attempts / weight(cell)), 1 if results.records(variant) else cell.row.repeat)
        # Two crashes differ only in their native stacks. gdb is slow, so a build's first few must do, and on
        # the libraries of a script's framework it takes longer than all of the runs, so there the first.
        stacks = _FAILURES_TO_TELL_APART if results.has_rivals or kind_of(cell.row).is_probed else 1
        can_crash = any(each.kind == "crash" for each in cell.row.failures)
        traced = can_crash and len(results.failures(variant)) < stacks
        cell = structs.replace(cell, row=structs.replace(cell.row, repeat=repeat), fresh_stacks=traced)
        outcome = self.runs.cell(cell)
        if cell.row.timeout < self.longest_wait and self._hangs_elsewhere(outcome.record):
            outcome = self.runs.cell(with_timeout(cell, self.longest_wait))
        results.add(variant, outcome.record)
        self.ledger(CellResult(results.as_counted(variant, outcome.record), outcome.logs))

    def _hangs_elsewhere(self, record: Record) -> bool:
        """Then the build may only be slow."""

        def places(records: Sequence[Record]) -> set[object]:
            attempts = (each for its in records for each in its.observations if each.symptoms)
            return {timeouts.place(each) for each in attempts if each.symptoms[0].kind == "hang"}

        return not places([record]) <= places(self.results.records(self.results.bad or Variant()))

    def _short_timeout(self, variant: Variant) -> float:
        if not self.seeks_hang:
            return math.inf if self.usual is None else timeouts.runaway(self.usual)
        if self.good and (good := self.run_as_good(Variant(self.good, case=variant.case), quick=True)).passed:
            return timeouts.quick(good.observation.seconds)
        # With no passing run to go by, only the place at which it stands tells a hang from a slow run.
        return timeouts.quick(0) if _knows_its_failure(variant) else math.inf

    def _timed_once(self, variant: Variant, slowdown: Slowdown, how: How) -> AttemptResult:
        if slowdown.ratio < CLEAR and slowdown.phase in INFERENCES and self.cell.row.need.kind == "cpu":
            return self._timed_in_turns(variant, slowdown)
        good = self.run_as_good(Variant(self.good, case=variant.case), quick=True)
        if not good.passed or (baseline := slowdown.figure(good.observation)) is None:
            return replace(good, judgement=error(_NO_FIGURE, "machine"))
        needed = slowdown.over(baseline)
        # Until the slow statement is known, a run must get far enough for its stack to show it.
        enough = needed * (1 if slowdown.phase == "run" and _knows_its_failure(variant) else CLEAR)
        for _ in range(2):  # a figure near the threshold is taken again
            result = self._timed(variant, slowdown, how, enough)
            is_cut = slowdown.was_cut_short(result.observation)
            found = math.inf if is_cut else slowdown.figure(result.observation) if result.passed else None
            if found is None or not needed <= found < enough:
                break
        if found is None and result.passed:
            return replace(result, judgement=error(f"it has no {slowdown.phase} to time", "machine"))
        return replace(result, fails_alike=found is not None and found >= needed)

    def _timed_in_turns(self, variant: Variant, slowdown: Slowdown) -> AttemptResult:
        """One round of the full test, for a ratio that lies within the noise of processes run apart."""
        builds = Variant(self.good, case=variant.case).applied_to(self.cell), variant.applied_to(self.cell)
        with scratch() as folder:
            workload = written(variant.case, folder) if variant.case else self._workload(variant)
            good, result = self.runs.pair(builds, workload, phases_for(slowdown.failure))
        if not good.passed:
            return replace(good, judgement=error(_NO_FIGURE, "machine"))
        before, after = (slowdown.figure(each.observation) for each in (good, result))
        return replace(
            result, fails_alike=bool(result.passed and before and after and after >= slowdown.over(before))
        )

    def _timed(self, variant: Variant, slowdown: Slowdown, how: How, enough: float) -> AttemptResult:
        """A run whose figure has reached `enough` is not waited for."""
        how, whole = replace(how, timed=phases_for(slowdown.failure)), self.cell.row.timeout * PATIENCE
        timeout = min(whole, slowdown.timeout(enough, len(self._workload(variant).inputs)))
        seen = (result := self._attempt(variant, how, timeout)).observation
        if timeout < whole and seen.ending in ("hang", "broken") and not slowdown.was_cut_short(seen):
            return self._attempt(variant, how, whole)
        return result

    def _attempt(self, variant: Variant, how: How, timeout: float) -> AttemptResult:
        cell = variant.applied_to(self.cell)
        failures = tuple(
            structs.replace(
                each,
                growth_mib=each.growth_mib and each.growth_mib * self.growth_margin,
                leak_mib=each.leak_mib and each.leak_mib * self.growth_margin,
            )
            for each in cell.row.failures
        )
        row = structs.replace(cell.row, timeout=timeout, failure=failures)
        if how.timed and kind_of(row).is_probed:
            row = structs.replace(row, threads=thread_counts(row, self._workload(variant), parallel=False)[0])
        if any(IMPORT in each.before for each in variant.switches):
            how = replace(how, forked=False)
        with scratch() as folder:
            workload = written(variant.case, folder) if variant.case else self._workload(variant)
            return self.runs.attempt(structs.replace(cell, row=row), workload, how)

    def _judged(self, variant: Variant, result: AttemptResult, *, is_full: bool = False) -> AttemptResult:
        results, verdict = self.results, result.judgement.verdict
        if is_full and results.bad and variant.key == results.bad.key:
            results.add_attempts(variant, [self._as_recorded(result)])
        if verdict not in FAILED:
            return result
        if self.failure and not variant.release:
            is_alike = same_failure(self.failure, self.identity(variant, result), "edits")
        elif results.bad and not variant.release:
            found = self.identity(variant, result)
            is_alike = any(same_failure(each, found, "attempts") for each in results.failures(results.bad))
        else:
            is_alike = verdict == "reproduced"
        return replace(result, fails_alike=is_alike)

    def _as_recorded(self, result: AttemptResult) -> AttemptRecord:
        return attempt_record(result, self.runs.host.scrubber(self.cell))

    def _workload(self, variant: Variant) -> Workload:
        return variant.case.workload if variant.case else self.runs.host.workload(self.cell)


def _knows_its_failure(variant: Variant) -> bool:
    case = variant.case
    return bool(case and case.model is not None and case.editor.knows_its_failure(case.model))
