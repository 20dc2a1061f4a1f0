"""reprogrid reduce"""

from typing import Annotated

import typer

from reprogrid.cli import options, output
from reprogrid.cli.searching import (
    Release,
    Scenario,
    Target,
    TimeBudget,
    describe_reduction,
    searching,
    with_failures,
)


def reduce(
    scenario: Scenario,
    release: Release,
    target: Target,
    good: Annotated[
        str | None,
        typer.Option(
            metavar="R", help="A release on which the result must pass. Default: the nearest known."
        ),
    ] = None,
    time_budget: TimeBudget = None,
    sdk: options.Sdks = None,
    row: options.Rows = None,
    runner: options.Runner = "local",
    jobs: options.Jobs = None,
    results: options.Results = None,
    as_json: options.Json = False,
) -> None:
    """Write a minimal, standalone repro. Ctrl-C keeps the best so far.

    Exits with 0 when done, 1 if the failure does not show, 2 on bad input, 3 if it could not run.
    """
    from reprogrid.bundle.target import require_vacant
    from reprogrid.reduce import pipeline as search
    from reprogrid.reduce.good_release import known_good, named_good
    from reprogrid.reduce.unverified import reduce_or_keep
    from reprogrid.schedule.budget import Budget
    from reprogrid.schedule.search import NotShown, lines_of

    budget = Budget(time_budget)
    with searching(runner, jobs, results, as_json=False) as context:
        with budget.limit("listing the releases"):
            lines = lines_of(context, scenario, sdk or (), row or (), release)
        asked = {"--release": release, "--good": good, "--time-budget": time_budget, "--runner": runner}
        lines = with_failures(lines, scenario, {**asked, "--results": results, "-o": target})
        require_vacant(target, [lines[0].folder, release, good, results])
        for cell in lines:
            host, ledger = context.host, context.writer.folder.parent
            with budget.limit("looking for a good release"):
                passing = named_good(cell, good, host) if good else known_good(cell, host, ledger)
            try:
                reduced = reduce_or_keep(context, cell, target, passing, budget)
                break
            except NotShown:
                if cell is lines[-1]:
                    raise
        search.link(context, reduced.outcome, target)
    if as_json:
        output.write_json(reduced.summary)
    else:
        output.say(describe_reduction(reduced.summary))


COMMANDS = {"reduce": reduce}
