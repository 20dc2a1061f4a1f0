"""Does a candidate still fail in the same way, and only where it should?"""

from dataclasses import dataclass, replace

from msgspec import structs

from reprogrid.bundle.write import Good
from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.reference import reference_for
from reprogrid.formats.case import Case, written
from reprogrid.formats.workload import Reference, Workload
from reprogrid.reduce.recorder import Recorder
from reprogrid.runners import debugger
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.support.errors import BadInput
from reprogrid.verdict.judge import ALSO, Judgement


@dataclass(frozen=True, kw_only=True)
class Oracle:
    host: Host
    setup: Setup
    signature: str
    recorder: Recorder | None = None
    good: Good | None = None
    must_be_valid: bool = False  # as the original is, by its format's check
    attempts: int = 1  # at most
    failures: int = 1  # needed among them
    timeout: float | None = None  # in place of the row's
    growth_margin: float = 1  # so that the result does not sit on the edge of its budget

    def test(self, case: Case) -> Case | None:
        if (known := self.completed(case)) is None:
            return None
        with scratch() as folder:
            workload = written(known, folder)
            seen = 0
            for made in range(self.attempts):
                if self.attempts - made < self.failures - seen or seen == self.failures:
                    break
                seen += self._holds(self.judge(known.cell, workload), known.cell)
            if seen < self.failures:
                return None
            if self.good:
                on_good = structs.replace(known.cell, release=self.good.release)
                return known if self.judge(on_good, workload, self.good.setup).verdict == "pass" else None
        return known

    def completed(self, case: Case) -> Case | None:
        """With the files for its params, and its tensors; None if it is no valid case."""
        if case.model is None:
            try:
                return replace(case, workload=self.host.workload(case.cell))
            except BadInput:  # the builder does not take these params
                return None
        if case.tensors is not None:
            return case
        if (typed := case.editor.checked(case.model, strict=self.must_be_valid)) is None:
            return None
        case = replace(case, model=typed)
        return self.recorder.record(case) if self.recorder else case

    def judge(self, cell: Cell, workload: Workload, setup: Setup | None = None) -> Judgement:
        def reference() -> Reference:
            if workload is self.host.workload(cell):
                return reference_for(cell, workload, self.host)
            return Reference(workload.expected, why_none="no reference has run this candidate")

        failures = tuple(
            structs.replace(each, growth_mib=each.growth_mib and each.growth_mib * self.growth_margin)
            for each in cell.row.failures
        )
        row = structs.replace(cell.row, timeout=self.timeout or cell.row.timeout, failure=failures)
        cell = structs.replace(cell, row=row)
        traced = any(each.frame for each in failures) and debugger.is_available()
        return run_attempt(
            cell, workload, setup or self.setup, self.host, reference, native_stack=traced
        ).judgement

    def _holds(self, judgement: Judgement, cell: Cell) -> bool:
        """A `log` pattern pins the message down; the rest of it may name whichever node is left."""
        if judgement.verdict != "reproduced":
            return False
        now, before = (each.partition(ALSO)[0] for each in (judgement.signature or "", self.signature))
        if all(failure.log for failure in cell.row.failures):
            return now.partition(": ")[0] == before.partition(": ")[0]
        return now == before
