"""The first step of a triage: see the failure, and write it into the cell as its signature."""

from pathlib import Path

from reprogrid.ledger.record import Record
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.schedule.budget import Budget
from reprogrid.schedule.search import NotShown, SearchContext, why_not
from reprogrid.search.runs import show
from reprogrid.support.errors import BadInput
from reprogrid.triage import script
from reprogrid.triage.against_good import Change, compare_with
from reprogrid.triage.other_releases import with_changes
from reprogrid.triage.request import TriageRequest, first_cells, one_release
from reprogrid.triage.stress import stress
from reprogrid.triage.tests import failing_test
from reprogrid.workloads.paths import is_scenario
from reprogrid.workloads.registry import kind_of


def first_failure(
    context: SearchContext, request: TriageRequest, budget: Budget, folder: Path
) -> tuple[Cell, Record, Release | None]:
    """The first cell that shows a failure, the record of that, and the good release if one was named."""
    with budget.limit("listing the releases"):
        cells = [(cell, _good(context, cell, request)) for cell in first_cells(context, request)]
    errors = []
    for number, (cell, good) in enumerate(cells):
        try:
            return *_learn(context, cell, good, request, budget, folder / f"case-{number}"), good
        except NotShown as error:
            errors.append(error)
    raise errors[0]


def _learn(
    context: SearchContext,
    cell: Cell,
    good: Release | None,
    request: TriageRequest,
    budget: Budget,
    folder: Path,
) -> tuple[Cell, Record]:
    kind = kind_of(cell.row)
    first, running = script.FirstRun(cell), f"running the {kind.noun}"
    if cell.row.command and not is_scenario(request.model, context.project):  # a test file
        with budget.limit("running its tests"):
            cell, loose = script.with_packages(cell, request, good, context.host, is_named=True)
            return script.loosened(context, *failing_test(context, cell, good, request), loose)
    if kind.is_code:  # it may lack packages that its author had
        with budget.limit(running):
            first = script.first_run(context, cell, request, good)
    if first.leak:
        with budget.limit(running):
            if (shown := context.record(show(first.leak, context.host, attempts=2))).verdict == "reproduced":
                return script.loosened(context, first.leak, shown, first.loose)
    found, record = _compared(context, first.cell, None if first.failed else good, request, budget, folder)
    if first.result is None:
        if record:
            return found.cell, record
        return stress(context, found.cell, budget, folder, found.tried, compares=found.compares)
    with budget.limit(running):
        try:
            cell, record = (
                (found.cell, record) if record else script.learn(context, first, request, found.tried)
            )
        except script.NothingFailed as nothing:
            if good or first.cell.row.watch:
                raise
            raise with_changes(nothing, first.cell, request, context.host) from None
        return script.loosened(context, cell, record, first.loose)


def _good(context: SearchContext, cell: Cell, request: TriageRequest) -> Release | None:
    good = one_release(context, cell.sdk, request.good, cell.row.need.kind) if request.good else None
    if good == cell.release:
        raise BadInput(f"--release and --good are both {cell.release.version}", "Give two builds.")
    return good


def _compared(
    context: SearchContext,
    cell: Cell,
    good: Release | None,
    request: TriageRequest,
    budget: Budget,
    folder: Path,
) -> tuple[Change, Record | None]:
    """With the record of a change from the good release, if there is one."""
    if not good:
        return Change(cell), None
    host = context.host
    with budget.limit(f"comparing with {request.good}"):
        host.observer.tell(f"comparing with {good.version}")
        found = compare_with(cell, good, request, host, folder)
        if found.has_failure:
            record = context.record(show(found.cell, host))
            if record.verdict != "reproduced":
                raise why_not(record)
            return found, record
    if request.outcome and found.tried:
        raise NotShown(
            f"nothing changed on {cell.sdk.name} {cell.release.version}. Tried: {found.tried[0]}",
            "Leave out --outcome to look for any failure.",
        )
    return found, None
