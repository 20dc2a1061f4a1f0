"""Use a model ever harder until it fails, and take that failure as its signature."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from reprogrid.execution.cell import run_cell
from reprogrid.execution.further import with_further
from reprogrid.execution.reference import reference_for
from reprogrid.formats.workload import Reference, Workload
from reprogrid.ledger.record import Record
from reprogrid.runners.arrays import load_step
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure
from reprogrid.schedule.budget import Budget
from reprogrid.schedule.search import NotShown, SearchContext, why_not
from reprogrid.support.errors import BadInput, Blocked
from reprogrid.support.text import count
from reprogrid.triage.answers import with_answers
from reprogrid.workloads.registry import kind_of

# As onnxruntime words it.
_TOO_NEW = re.compile("Unsupported model IR version|only .guarantees. support for models stamped")


def stress(
    context: SearchContext,
    cell: Cell,
    budget: Budget,
    folder: Path,
    earlier: Sequence[str] = (),
    *,
    compares: bool = True,
) -> tuple[Cell, Record]:
    """The cell with the settings under which it fails and that failure, and the record that shows it.

    `earlier` is what has been tried already. Without `compares`, values are held to no reference.
    A cell that needs files of its own gets them beside `folder`.
    """
    tried = list(earlier)
    if not compares:
        failures = tuple(each for each in cell.row.failures if each.kind != "wrong-result")
        cell = replace(cell, row=replace(cell.row, failure=failures))
    reference = (
        None
        if compares
        else lambda: Reference(None, why_none="its outputs vary too much between passing runs")
    )
    passed: list[Record] = []
    with budget.limit("reading the model"):
        workload = context.host.workload(cell)
    plain = f"{count(len(workload.inputs), 'inference')} on {count(cell.row.sdk_threads, 'thread')}"

    def trials() -> Iterator[tuple[str, Cell]]:
        yield plain, cell
        # A good release has been given these already. Without one, a reference must show that they fit.
        if workload.further and not (earlier or workload.expected or passed[0].uncompared):
            whole = with_further(workload, range(len(workload.further)))
            if expected := reference_for(cell, whole, context.host).expected:
                place = folder.with_name(f"{folder.name}-further")
                yield (
                    "other sizes and branches",
                    with_answers(cell, whole, list(map(load_step, expected)), place),
                )
                del passed[1]  # what follows is measured against the first
        for what, row in kind_of(workload).harder(cell.row, workload, passed):
            yield what, replace(cell, row=row)

    for what, trial in trials():
        step = f"trying {what}" + (f". Nothing failed in {'; '.join(tried)}" if tried else "")
        with budget.limit(step, share=1 if tried else None):
            record = context.record(
                run_cell(trial, context.host, reference=reference, native_stacks=False, until_failure=True)
            )
        if _TOO_NEW.search(record.summary):
            raise BadInput(
                f"the model is newer than {cell.sdk.name} {cell.release.version}: {record.signature}",
                "Save it with an older ir_version and opset, or try a newer release.",
            )
        if record.verdict == "reproduced":
            return replace(
                trial, row=replace(trial.row, failure=_failures(trial, workload, record), repeat=1)
            ), record
        if record.verdict == "blocked" and record.uncompared:
            raise Blocked(f"no reference for the outputs: {record.uncompared}", "Give --expected, or --good.")
        if record.verdict == "blocked":
            raise Blocked(record.summary)
        if record.verdict != "pass":
            raise why_not(record)
        tried.append(what)
        passed.append(record)
    agreed = f". The outputs agree with {passed[0].reference}" if passed[0].reference and compares else ""
    raise NotShown(
        f"nothing failed on {cell.sdk.name} {cell.release.version}. Tried: {'; '.join(tried)}{agreed}",
        "Give the reporter's own --inputs, a tighter --tolerance, or their --device and --env.",
    )


def _failures(cell: Cell, workload: Workload, record: Record) -> tuple[Failure, ...]:
    if len(cell.row.failures) == 1:
        return tuple(cell.row.failures)
    failure = kind_of(workload).failure_of(record.observations[-1], workload)
    return (failure,) if failure else tuple(cell.row.failures)
