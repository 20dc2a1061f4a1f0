"""From a model and a release to a signature, a window, a bundle and a scenario, with no YAML written."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from reprogrid.bisect.releases import Window, bisect
from reprogrid.bundle import write as bundle
from reprogrid.bundle.unfinished import write_readme
from reprogrid.execution.cell import Outcome, run_cell
from reprogrid.execution.fingerprint import fingerprint
from reprogrid.execution.recording import described, stamped
from reprogrid.formats.case import Case
from reprogrid.ledger.read import read_ledger
from reprogrid.ledger.record import Record
from reprogrid.ledger.write import RunWriter
from reprogrid.reduce.initial_case import show
from reprogrid.reduce.pipeline import Reduction, link
from reprogrid.reduce.unverified import reduce_or_keep
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.schedule.budget import Budget
from reprogrid.schedule.search import NotShown, SearchContext, good_edge, releases_around, why_not
from reprogrid.support.errors import BadInput, ReprogridError
from reprogrid.triage.against_good import compare_with
from reprogrid.triage.findings import ScenarioFolder
from reprogrid.triage.provoke import provoke
from reprogrid.triage.request import Request, first_cells, one_release

# Shares of what is left of a budget. Reducing gets the most, since it makes every later run quick.
_TO_BISECT = 1 / 3
_TO_REDUCE = 0.8
_UNFINISHED = "triage has not finished."


class Triage(Struct, frozen=True):
    record: Record  # in which the failure first showed
    window: Window | None  # of the model as it was given
    result: Reduction | ReprogridError
    scenario: str


def triage(context: SearchContext, request: Request) -> Triage:
    """Raises only while nothing is known. From then on, the target holds what is."""
    target, host, budget = request.target, context.host, Budget(request.time_budget)
    bundle.require_vacant(target)
    with scratch() as folder:
        # The reporter's model is no scenario of the project, so its cells stay out of the ledger.
        private = SearchContext(context.project, host, RunWriter(folder))
        cell, record, good = _learn(private, request, budget, folder)
        place = target / "scenarios" / cell.scenario
        scenario = ScenarioFolder(context, Case(cell, host.workload(cell)), str(record.signature), place)
        write_readme(target, cell, record, None, _UNFINISHED)
        window = _measure_claims(private, scenario, cell, [record], budget, _TO_BISECT)
        measured = [each for each in read_ledger(folder).records if each.hash == fingerprint(cell, host)]
        write_readme(target, cell, record, window, _UNFINISHED)
        if window and not good:
            good = good_edge(cell, window.first_fixed or window.last_good, host)
        try:
            reduced = reduce_or_keep(
                private,
                cell,
                folder / "bundle",
                good,
                budget,
                window=window,
                share=_TO_REDUCE,
                keep_in=target,
            )
        except ReprogridError as error:
            write_readme(target, cell, record, window, str(error))
            return Triage(record, window, error, str(place))
        for entry in (folder / "bundle").iterdir():
            shutil.move(entry, target / entry.name)
        # Without a budget, they are measured again for the project's ledger.
        is_reusable = budget.is_given and reduced.case.model is None and reduced.case.cell == cell
        scenario = ScenarioFolder(context, reduced.case, reduced.summary.signature, place)
        if is_reusable and window:
            scenario.claim(window)
        try:
            _claim_anew(context, scenario, cell, measured if is_reusable else [], budget, target)
        except ReprogridError as error:
            host.observer.warn(f"the scenario may lack claims: {error}")
    return Triage(record, window, replace(reduced.summary, bundle=str(target)), str(place))


def _learn(
    context: SearchContext, request: Request, budget: Budget, folder: Path
) -> tuple[Cell, Record, Release | None]:
    """The first cell that shows a failure, the record of that, and the good release if one was named."""
    with budget.limit("listing the releases"):
        cells = first_cells(context, request)
    errors = []
    for number, cell in enumerate(cells):
        try:
            if not request.good:
                return *provoke(context, cell, budget), None
            with budget.limit(f"comparing with {request.good}"):
                good = one_release(context, cell.sdk, request.good, cell.row.need.kind)
                if good == cell.release:
                    raise BadInput(f"--release and --good are both {good.version}", "Give two builds.")
                context.host.observer.tell(f"comparing with {good.version}")
                found = compare_with(cell, good, request, context.host, folder / f"case-{number}")
                if found.has_failure:
                    record = context.record(show(found.cell, context.host, None)[0])
                    if record.verdict != "reproduced":
                        raise why_not(record)
                    return found.cell, record, good
            if request.outcome and found.tried:
                raise NotShown(
                    f"nothing changed on {cell.sdk.name} {cell.release.version}. Tried: {found.tried[0]}",
                    "Leave out --outcome to look for any failure.",
                )
            return *provoke(context, found.cell, budget, found.tried, compares=found.compares), good
        except NotShown as error:
            errors.append(error)
    raise errors[0]


def _measure_claims(
    context: SearchContext,
    scenario: ScenarioFolder,
    cell: Cell,
    known: Sequence[Record],
    budget: Budget,
    share: float,
) -> Window | None:
    """Bisect as far as that goes. The scenario gains each claim as it is measured."""
    windows: list[Window] = []

    def note(window: Window) -> None:
        windows.append(window)
        scenario.claim(window)

    try:
        with budget.limit("bisecting", share):
            note(bisect(context, [cell], bad_is_given=True, known=known, on_progress=note))
    except ReprogridError as error:
        context.host.observer.warn(f"the bisection was cut short: {error}")
    return windows[-1] if windows else None


def _claim_anew(
    context: SearchContext,
    scenario: ScenarioFolder,
    original: Cell,
    known: Sequence[Record],
    budget: Budget,
    target: Path,
) -> None:
    """The reduced model can fail on other releases than the original, so it inherits no claim."""
    host = context.host
    with budget.limit("running the scenario"):
        scenario.keep_precision(original)
        cell = scenario.cell()
        outcome, _ = show(cell, host, None)
    if outcome.record.verdict != "reproduced":
        raise why_not(outcome.record)
    window = _measure_claims(context, scenario, cell, [outcome.record, *known], budget, share=1)
    link(context, Outcome(stamped(described(outcome.record, scenario.cell())), outcome.logs), target)
    if not (window and window.finished and window.first_fixed and window.failure_rate == 1):
        return
    # The release that people would install today.
    newest = replace(cell, release=releases_around(cell, host)[-1])
    if newest.release.version not in (*window.passing, *window.failing, *window.skipped):
        with budget.limit("running the newest release", share=1):
            if context.record(run_cell(newest, host)).verdict == "pass":
                scenario.claim(replace(window, passing=(*window.passing, newest.release.version)))
