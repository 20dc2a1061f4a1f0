"""The test of a smaller script. Nothing knows its right result, so a good release is asked every time."""

import itertools
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from msgspec import structs

from reprogrid.bundle.write import Good
from reprogrid.execution.attempt import AttemptResult, run_attempt
from reprogrid.execution.host import Setup
from reprogrid.formats.case import Case, written
from reprogrid.formats.editor import Ran
from reprogrid.formats.workload import Workload
from reprogrid.reduce.identity import Identity
from reprogrid.reduce.oracle import Oracle, Sighting
from reprogrid.reduce.slowdown import Bar
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.support.text import one_line
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.speed import MEMORIES, figure

_LEAST_HANG = 1.0  # seconds, on top of some times what the good release takes
_HANG_RATIO = 3
_ERRATIC = 6  # further runs
_LEAST_PATIENCE = 4.0  # seconds, for a candidate that may have come to loop for ever
_PATIENCE = 5  # times what the original takes


@dataclass(frozen=True)
class Edge:
    """A further release, on which the result must do what the original does."""

    good: Good
    passes: bool


@dataclass(frozen=True, kw_only=True)
class ScriptOracle(Oracle):
    first: Observation | None = None  # of the original. Until it is known, any failure as described will do
    usual: float | None = None  # the seconds that the original takes on the good release
    edges: tuple[Edge, ...] = ()
    bar: Bar | None = None  # of a failure that is a matter of time, or of a peak of memory
    is_hasty: bool = True  # a hang is not given its whole timeout
    known: dict[Hashable, Ran] = field(default_factory=dict)  # by case and release

    @property
    def kind(self) -> str:
        return self.held.symptoms[0].kind

    def test(self, case: Case) -> Case | None:
        if (complete := self.completed(case)) is None:
            return None
        on_good = self.on(complete, self.good) if self.good and self._needs_yardstick else None
        if on_good and not on_good.passed:
            return None
        seen = 0
        for made in range(self.attempts):
            if self.attempts - made < self.failures - seen or seen == self.failures:
                break
            seen += self.on_bad(complete, on_good, is_kept=self.attempts == 1).fails_alike
        if seen < self.failures or (self.good and not self.on(complete, self.good).passed):
            return None
        return complete if all(self.agrees(complete, each) for each in self.edges) else None

    def completed(self, case: Case) -> Case | None:
        """With what the good release gives, if the script has come to expect that."""
        if case.tensors is not None:
            return case
        assert self.good
        with scratch() as folder:
            workload = case.editor.write_for_recording(case.model, case.workload, folder)
            result = self._attempt(
                _on(case.cell, self.good), workload, self.good.setup, self._patience(case, is_good=True)
            )
        case = replace(case, model=case.editor.with_tensors(case.model, result.outputs))
        return None if case.tensors is None else case

    def agrees(self, case: Case, edge: Edge) -> bool:
        on_good = self.on(case, self.good) if self.good and self._needs_yardstick else None
        if not edge.passes:
            return self.on_bad(case, on_good, release=edge.good).shows
        if self.bar and on_good:
            ran = self.on_bad(case, on_good, release=edge.good)
            return ran.seen.ran_through and not ran.shows
        return self.on(case, edge.good).passed

    def watch(self, case: Case, *, with_good: bool) -> tuple[Ran, Ran | None]:
        """A slowdown gets longer until its place is known. A flaky failure gets all its attempts."""
        is_needed = self.kind == "hang" and self.is_hasty
        on_good = (
            self.on(case, self.good, is_kept=not with_good)
            if self.good and (with_good or is_needed)
            else None
        )
        is_patient = not case.editor.knows_its_failure(case.model)
        for _ in range(self.attempts):
            if (ran := self.on_bad(case, on_good, is_kept=False, is_patient=is_patient)).fails_alike:
                break
        return ran, on_good

    def first_failure(self, case: Case) -> Ran:
        return self.watch(case, with_good=False)[0]

    def on(self, case: Case, release: Good, *, is_kept: bool = True) -> Ran:
        return self._ran(case, release, self._patience(case, is_good=True), is_kept)

    def on_bad(
        self,
        case: Case,
        on_good: Ran | None,
        *,
        release: Good | None = None,
        is_kept: bool = True,
        is_patient: bool = False,
    ) -> Ran:
        release = release or Good(case.cell.release, self.setup)
        if self.bar and on_good:
            return self._measured(case, release, on_good.seen, is_kept, is_patient)
        if self.kind != "hang" or not self.is_hasty:
            return self._ran(case, release, self._patience(case), is_kept)
        whole = case.cell.row.timeout
        if on_good and on_good.passed:
            return self._ran(
                case, release, min(whole, _LEAST_HANG + _HANG_RATIO * on_good.seen.seconds), is_kept
            )
        # With nothing to go by, wait until it stands still at the place where the original does.
        timeout = 2 * _LEAST_HANG if case.editor.knows_its_failure(case.model) else whole
        while (ran := self._ran(case, release, min(timeout, whole), is_kept)).seen.ending == "hang":
            if ran.fails_alike or timeout >= whole:
                break
            timeout *= 4
        return ran

    def shows_again(self, case: Case, attempts: int) -> Sighting:
        return Sighting(self._shows_again(case, attempts))

    def _shows_again(self, case: Case, attempts: int) -> bool:
        """In fresh processes, and with gdb if the original's crash has a place."""
        fresh = replace(self, traced=self.held.is_located)
        setup = Good(case.cell.release, self.setup)
        if self.kind == "hang":  # repro.py, which runs beside this, waits for the whole timeout
            return self.on_bad(
                case, self.on(case, self.good) if self.good else None, is_kept=False
            ).fails_alike
        runs = (fresh._ran(case, setup, case.cell.row.timeout, False) for _ in itertools.count())
        if attempts > 1 or self.held.is_crash:
            return any(each.fails_alike for each in itertools.islice(runs, attempts))
        # A wrong value that changes from run to run may be right by chance.
        seen = list(itertools.islice(runs, 2))
        is_erratic = len({each.seen.exception for each in seen}) > 1
        return all(
            each.fails_alike for each in itertools.chain(seen, itertools.islice(runs, _ERRATIC * is_erratic))
        )

    @property
    def _needs_yardstick(self) -> bool:
        return bool(self.bar) or (self.kind == "hang" and self.is_hasty)

    def _patience(self, case: Case, *, is_good: bool = False) -> float:
        whole = case.cell.row.timeout
        on_bad = self.first.seconds if self.first and self.kind != "hang" else None
        usual = self.usual if is_good else on_bad
        return whole if usual is None else min(whole, max(_LEAST_PATIENCE, _PATIENCE * usual))

    def _measured(self, case: Case, release: Good, good: Observation, is_kept: bool, is_patient: bool) -> Ran:
        assert self.bar
        if self.kind == "memory":
            ran = self._ran(case, release, self._patience(case), is_kept)
            shows = ran.seen.ran_through and peak(ran.seen, self.held) >= self.bar.over(peak(good, self.held))
        else:  # a run that is clearly slow enough is not waited for
            enough = self.bar.over(run_time(good))
            ran = self._ran(case, release, 2 * enough if is_patient else enough, is_kept)
            shows = ran.seen.ending == "hang" or (ran.seen.ran_through and run_time(ran.seen) >= enough)
        return replace(ran, shows=shows, fails_alike=shows)

    def _ran(self, case: Case, release: Good, timeout: float, is_kept: bool) -> Ran:
        key = case.key, id(release.setup), self.traced, self.first is None
        if is_kept and key in self.known:
            return self.known[key]
        cell = _on(case.cell, release)
        with scratch() as folder:
            result = self._attempt(cell, written(case, folder), release.setup, timeout)
        seen, shows = result.observation, result.judgement.verdict == "reproduced"
        is_alike = shows and self._is_alike(case, result)
        ran = Ran(
            seen,
            result.outputs[0] if result.outputs else {},
            result.judgement.verdict == "pass",
            shows,
            is_alike,
        )
        if is_kept:
            self.known[key] = replace(ran, outputs={})
        return ran

    def _is_alike(self, case: Case, result: AttemptResult) -> bool:
        found = self._identity(result, case.cell)
        if all(each.kind != self.kind for each in found.symptoms):
            return False
        if self.held.is_crash and not self.held.in_any_script().matches(found.in_any_script()):
            return False
        if self.first is None:
            return True
        exactly = self.good is None and self.held.text.endswith(one_line(self.first.exception))
        return case.editor.fails_alike(self.first, case.model, result.observation, self.kind, exactly=exactly)

    def _attempt(self, cell: Cell, workload: Workload, setup: Setup, timeout: float) -> AttemptResult:
        timed = tuple(each for each in ("run", *MEMORIES) if each in _parts(self.held))
        cell = structs.replace(cell, row=structs.replace(cell.row, timeout=timeout))
        cell, traced = self._as_run(cell)
        threads = (cell.row.sdk_threads,) if timed else ()
        return run_attempt(
            cell, workload, setup, self.host, None, native_stack=traced, timed=timed, timed_threads=threads
        )


def run_time(seen: Observation) -> float:
    """Without the imports, and without the time for which others had the core."""
    return figure(seen.timings, "run", seen.peak_mib) or seen.seconds


def peak(seen: Observation, held: Identity) -> float:
    sought = _parts(held)
    return next((each["kib"] / 1024 for each in seen.timings if each["phase"] in sought), seen.peak_mib)


def _parts(held: Identity) -> set[str]:
    return {part.name for part in held.symptoms[0].parts if part.kind == "slow"}


def _on(cell: Cell, release: Good) -> Cell:
    return structs.replace(cell, release=release.release)
