"""The two bisections of a triage: of the case as it was given, and of what it was reduced to."""

from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from reprogrid.bisect.releases import RegressionRange, bisect
from reprogrid.execution.cell import CellResult, run_cell
from reprogrid.execution.recording import described, stamped
from reprogrid.explain import not_the_release
from reprogrid.ledger.record import Record
from reprogrid.reduce.pipeline import link
from reprogrid.scenario.cell import Cell
from reprogrid.schedule.budget import Budget
from reprogrid.schedule.search import SearchContext, releases_around, why_not
from reprogrid.search.runs import show
from reprogrid.support.errors import ReprogridError
from reprogrid.triage.findings import ScenarioFolder
from reprogrid.workloads.registry import kind_of


def measure_expectations(
    context: SearchContext,
    scenario: ScenarioFolder,
    cell: Cell,
    known: Sequence[Record],
    suspects: Collection[str | None],
    budget: Budget,
    share: float,
    longest_wait: float = 0,
) -> RegressionRange | None:
    """Bisect as far as that goes. The scenario gains each expectation as it is measured."""
    windows: list[RegressionRange] = []

    def note(bad_range: RegressionRange) -> None:
        windows.append(_with_caveats(bad_range, cell))
        scenario.expect(bad_range)

    try:
        with budget.limit("bisecting", share):
            bad_range = bisect(
                context,
                cell,
                bad_is_given=True,
                known=known,
                suspects=suspects,
                longest_wait=longest_wait,
                on_progress=note,
            )
            note(bad_range)
    except ReprogridError as error:
        context.host.observer.warn(f"the bisection was cut short: {error}")
    return windows[-1] if windows else None


def remeasure_expectations(
    context: SearchContext,
    scenario: ScenarioFolder,
    original: Cell,
    before: RegressionRange | None,
    known: Sequence[Record],
    budget: Budget,
    target: Path,
) -> None:
    """The reduced case can fail on other releases than the original, so it inherits no expectation.

    A script's search starts at the edges of the original's range, `before`.
    """
    host = context.host
    with budget.limit("running the scenario"):
        scenario.keep_precision(original)
        cell = scenario.cell()
        outcome = show(cell, host)
    if outcome.record.verdict != "reproduced":
        raise why_not(outcome.record)
    edges = [before.last_good, before.first_bad, before.last_bad, before.first_fixed] if before else []
    bad_range = measure_expectations(
        context,
        scenario,
        cell,
        [outcome.record, *known],
        edges if kind_of(cell.row).is_code else [],
        budget,
        share=1,
    )
    link(context, CellResult(stamped(described(outcome.record, scenario.cell())), outcome.logs), target)
    if not (bad_range and bad_range.finished and bad_range.first_fixed and bad_range.failure_rate == 1):
        return
    if kind_of(cell.row).is_code and cell.row.is_relative:  # one more expectation is not worth many more runs
        return
    # The release that people would install today.
    newest = replace(cell, release=releases_around(cell, host)[-1])
    if newest.release.version not in (*bad_range.passing, *bad_range.failing, *bad_range.skipped):
        with budget.limit("running the newest release", share=1):
            verdict = context.record(run_cell(newest, host)).verdict
            among = {"pass": "passing", "reproduced": "failing"}.get(verdict, "skipped")
            scenario.expect(
                replace(bad_range, **{among: (*getattr(bad_range, among), newest.release.version)})
            )


def _with_caveats(bad_range: RegressionRange, cell: Cell) -> RegressionRange:
    """Only a release on which a script passes shows that the script is right."""
    bad_range = replace(bad_range, caveats=not_the_release.caveats(bad_range, f"./scenarios/{cell.scenario}"))
    if not (kind := kind_of(cell.row)).checks_itself or bad_range.last_good or bad_range.first_fixed:
        return bad_range
    which = "that could run it" if bad_range.skipped else "tried"
    caveat = (
        f"Every release {which} fails alike ({', '.join(bad_range.failing)}), so this may be a mistake "
        f"in the {kind.noun}, and no bug of {cell.sdk.name}."
    )
    return replace(bad_range, caveats=(caveat, *bad_range.caveats))
