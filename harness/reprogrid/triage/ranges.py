"""The two bisections of a triage: of the case as it was given, and of what it was reduced to."""

from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from reprogrid.bisect.releases import Window, bisect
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


def measure_claims(
    context: SearchContext,
    scenario: ScenarioFolder,
    cell: Cell,
    known: Sequence[Record],
    suspects: Collection[str | None],
    budget: Budget,
    share: float,
    longest_wait: float = 0,
) -> Window | None:
    """Bisect as far as that goes. The scenario gains each expectation as it is measured."""
    windows: list[Window] = []

    def note(window: Window) -> None:
        windows.append(_with_caveats(window, cell))
        scenario.claim(window)

    try:
        with budget.limit("bisecting", share):
            window = bisect(
                context,
                [cell],
                bad_is_given=True,
                known=known,
                suspects=suspects,
                longest_wait=longest_wait,
                on_progress=note,
            )
            note(window)
    except ReprogridError as error:
        context.host.observer.warn(f"the bisection was cut short: {error}")
    return windows[-1] if windows else None


def claim_anew(
    context: SearchContext,
    scenario: ScenarioFolder,
    original: Cell,
    before: Window | None,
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
    window = measure_claims(
        context,
        scenario,
        cell,
        [outcome.record, *known],
        edges if kind_of(cell.row).is_code else [],
        budget,
        share=1,
    )
    link(context, CellResult(stamped(described(outcome.record, scenario.cell())), outcome.logs), target)
    if not (window and window.finished and window.first_fixed and window.failure_rate == 1):
        return
    if kind_of(cell.row).is_code and cell.row.is_relative:  # one more expectation is not worth many more runs
        return
    # The release that people would install today.
    newest = replace(cell, release=releases_around(cell, host)[-1])
    if newest.release.version not in (*window.passing, *window.failing, *window.skipped):
        with budget.limit("running the newest release", share=1):
            if context.record(run_cell(newest, host)).verdict == "pass":
                scenario.claim(replace(window, passing=(*window.passing, newest.release.version)))


def _with_caveats(window: Window, cell: Cell) -> Window:
    """Only a release on which a script passes shows that the script is right."""
    window = replace(window, caveats=not_the_release.caveats(window, f"./scenarios/{cell.scenario}"))
    if not (kind := kind_of(cell.row)).checks_itself or window.last_good or window.first_fixed:
        return window
    which = "that could run it" if window.skipped else "tried"
    caveat = (
        f"Every release {which} fails alike ({', '.join(window.failing)}), so this may be a mistake in the "
        f"{kind.noun}, and no bug of {cell.sdk.name}."
    )
    return replace(window, caveats=(caveat, *window.caveats))
