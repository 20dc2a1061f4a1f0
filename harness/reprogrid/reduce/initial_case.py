"""Before a reduction: see the failure in a fresh process, and find a reference that can be trusted."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace

from msgspec import structs

from reprogrid.execution.cell import CellResult
from reprogrid.execution.host import Host
from reprogrid.execution.recorder import Recorder, agrees
from reprogrid.execution.reference import reference_for
from reprogrid.formats.workload import Reference
from reprogrid.ledger.record import AttemptRecord, Record
from reprogrid.runners.arrays import load_step, save_steps
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.search.runs import show
from reprogrid.support.concurrency import workers
from reprogrid.workloads.case import Case
from reprogrid.workloads.registry import kind_of


@dataclass(frozen=True)
class InitialCase:
    outcome: CellResult  # of the original
    case: Case
    recorder: Recorder | None
    is_valid: bool = False

    @property
    def failed(self) -> AttemptRecord | None:
        """The attempt in which the failure showed."""
        return next((each for each in self.outcome.record.observations if each.verdict == "reproduced"), None)

    @property
    def is_flaky(self) -> bool:
        return any(each.verdict == "pass" for each in self.outcome.record.observations)


def is_about_values(cell: Cell) -> bool:
    return any(failure.kind == "wrong-result" for failure in cell.row.failures)


def begin(cell: Cell, host: Host, recorders: Iterator[Recorder], shown: Record | None = None) -> InitialCase:
    """The outcome says whether the failure showed; nothing else is meaningful if it did not.

    A script need not run for that if it has just `shown` the failure.
    """
    recorders = itertools.chain(list(itertools.islice(recorders, 1)), recorders)  # it imports meanwhile
    workload = host.workload(cell)
    if shown and kind_of(workload).checks_itself:
        case = _opened(Case(cell, workload), recorders)[0]
        return InitialCase(CellResult(shown), case, None)
    with ExitStack() as stack:
        # The first reference records the model while the release under test runs it.
        opening = stack.enter_context(workers(1)).submit(_opened, Case(cell, workload), recorders)

        def quick_reference() -> Reference:
            _, _, recorder, recorded = opening.result()
            expected = recorded.expected if recorded else None
            if workload.expected or not (recorder and expected):
                return reference_for(cell, workload, host)
            return Reference(
                save_steps(expected, stack.enter_context(scratch()), "expected"), (str(recorder.name),)
            )

        # A stack that was kept from an earlier run could be another crash's.
        crashes = any(failure.kind == "crash" for failure in cell.row.failures)
        traced = structs.replace(cell, fresh_stacks=crashes)
        outcome = show(traced, host, lambda: host.once(("quick", id(opening)), quick_reference))
        host.once.forget(("quick", id(opening)))
        case, is_valid, recorder, recorded = opening.result()
    if case.kind.checks_itself:
        return InitialCase(outcome, case, None)
    if case.model is None or not case.format.recorders:
        return InitialCase(outcome, case if not is_about_values(cell) else replace(case, model=None), None)
    trusted = workload.expected
    if not trusted and is_about_values(cell) and outcome.record.verdict == "pass":
        # The quick reference may share the bug.
        outcome = show(cell, host, None, attempts=max(3, cell.row.repeat))
        trusted = reference_for(cell, workload, host).expected
    if outcome.record.verdict != "reproduced":
        return InitialCase(outcome, case, None)
    others = ((each, each.record(case)) for each in recorders)
    for candidate, found in itertools.chain([(recorder, recorded)], others):
        if found and (not trusted or agrees(found, list(map(load_step, trusted)))):
            return InitialCase(outcome, found, candidate, is_valid)
    return InitialCase(outcome, replace(case, model=None) if is_about_values(cell) else case, None, is_valid)


def _opened(case: Case, recorders: Iterator[Recorder]) -> tuple[Case, bool, Recorder | None, Case | None]:
    recorder = next(recorders, None)
    if (editor := case.kind.editor(case.workload)) is None:
        return case, False, None, None
    if (model := editor.parse(case.workload)) is None:
        return case, False, None, None
    if not case.workload.expected and all(each.phase == "load" for each in case.cell.row.failures):
        model = editor.with_one_inference(model)  # the others would only be recorded to be dropped
    valid = editor.checked(model, strict=True)
    case = replace(case, model=editor.checked(model, strict=False) if valid is None else valid)
    return case, valid is not None, recorder, recorder.record(case) if recorder else None
