"""Does a candidate still fail in the same way, and only where it should?"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from msgspec import structs

from reprogrid.bundle.write import Good
from reprogrid.execution.attempt import AttemptResult, run_attempt
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.recording import attempt_record
from reprogrid.execution.reference import reference_for
from reprogrid.formats.case import Case, written
from reprogrid.formats.workload import Reference, Workload
from reprogrid.reduce.identity import Identity
from reprogrid.reduce.recorder import Recorder
from reprogrid.runners import debugger
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.support.errors import BadInput


@dataclass(frozen=True)
class Sighting:
    shows: bool
    attempt: AttemptResult | None = None  # with all that a report needs, which spares it one of its own


@dataclass(frozen=True, kw_only=True)
class Oracle:
    host: Host
    setup: Setup
    held: Identity
    original: Hashable = None  # the key of a case that is known to show it
    traced: bool = False  # gdb looks at each crash, which takes many times as long as the attempt
    recorder: Recorder | None = None
    good: Good | None = None
    must_be_valid: bool = False  # as the original is, by its format's check
    attempts: int = 1  # at most
    failures: int = 1  # needed among them
    timeout: float | None = None  # in place of the row's
    growth_margin: float = 1  # so that the result does not sit on the edge of its budget

    def test(self, case: Case) -> Case | None:
        # Most candidates are turned down, and one that must fail on loading needs no tensors for that.
        is_recorded_last = self.held.phase == "load"
        known = self._checked(case) if is_recorded_last else self.completed(case)
        if known is None or not self._fails(known):
            return None
        if is_recorded_last and (known := self._recorded(known)) is None:
            return None
        return known if self._passes_on_good(known) else None

    def _fails(self, case: Case) -> bool:
        with scratch() as folder:
            workload, seen = written(case, folder), 0
            for made in range(self.attempts):
                if self.attempts - made < self.failures - seen or seen == self.failures:
                    break
                seen += self._holds(self._run(case.cell, workload), case.cell)
        return seen == self.failures

    def _passes_on_good(self, case: Case) -> bool:
        if not self.good:
            return True
        on_good = structs.replace(case.cell, release=self.good.release)
        with scratch() as folder:
            result = replace(self, traced=False)._run(on_good, written(case, folder), self.good.setup)
        return result.judgement.verdict == "pass"

    def shows_again(self, case: Case, attempts: int) -> Sighting:
        """Whether a case that was accepted shows the very failure, in one of so many attempts."""
        is_original = case.key == self.original
        if is_original and case.model is None:
            return Sighting(True)
        for result in self._failing(case, attempts, None if is_original else self.timeout):
            seen = self._identity(result, case.cell)
            # Whatever else varies, the original stays a repro. Its model has been written anew, though.
            if self.held.matches(seen) or (
                is_original and seen.symptoms[0].signature == self.held.symptoms[0].signature
            ):
                has_its_stack = self.held.is_located or not self.held.is_crash
                return Sighting(True, result if has_its_stack and case.model is not None else None)
        return Sighting(False)

    def failures_of(self, case: Case, attempts: int) -> Iterator[Identity]:
        return (self._identity(each, case.cell) for each in self._failing(case, attempts, None))

    def _failing(self, case: Case, attempts: int, timeout: float | None) -> Iterator[AttemptResult]:
        exact = replace(self, traced=self.held.is_located, growth_margin=1, timeout=timeout)
        with scratch() as folder:
            workload = written(case, folder)
            for _ in range(attempts):
                result = exact._run(case.cell, workload, with_outputs=not workload.script)
                if result.judgement.verdict == "reproduced":
                    yield result

    def completed(self, case: Case) -> Case | None:
        """With the files for its params, and its tensors; None if it is no valid case."""
        return None if (checked := self._checked(case)) is None else self._recorded(checked)

    def _checked(self, case: Case) -> Case | None:
        if case.model is None:
            try:
                return replace(case, workload=self.host.workload(case.cell))
            except BadInput:  # the builder does not take these params
                return None
        if case.tensors is not None:
            return case
        if (typed := case.editor.checked(case.model, strict=self.must_be_valid)) is None:
            return None
        return replace(case, model=typed)

    def _recorded(self, case: Case) -> Case | None:
        is_due = case.model is not None and case.tensors is None
        return self.recorder.record(case) if self.recorder and is_due else case

    def _run(
        self, cell: Cell, workload: Workload, setup: Setup | None = None, *, with_outputs: bool = False
    ) -> AttemptResult:
        def reference() -> Reference:
            if workload is self.host.workload(cell):
                return reference_for(cell, workload, self.host)
            return Reference(workload.expected, why_none="no reference has run this candidate")

        cell, traced = self._as_run(cell)
        return run_attempt(
            cell,
            workload,
            setup or self.setup,
            self.host,
            reference,
            native_stack=traced,
            with_outputs=with_outputs,
        )

    def _as_run(self, cell: Cell) -> tuple[Cell, bool]:
        """With this oracle's limits; and whether gdb is to look on."""
        failures = tuple(
            structs.replace(each, growth_mib=each.growth_mib and each.growth_mib * self.growth_margin)
            for each in cell.row.failures
        )
        row = structs.replace(cell.row, timeout=self.timeout or cell.row.timeout, failure=failures)
        cell = structs.replace(cell, row=row)
        traced = (self.traced or any(each.frame for each in failures)) and debugger.is_available()
        return cell, traced

    def _holds(self, result: AttemptResult, cell: Cell) -> bool:
        return result.judgement.verdict == "reproduced" and self.held.matches(self._identity(result, cell))

    def _identity(self, result: AttemptResult, cell: Cell) -> Identity:
        """By way of a record, as the original's was taken."""
        scrub = self.host.scrubber(cell)
        return Identity.of(attempt_record(result, scrub))
