"""reprogrid bisect"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from reprogrid.cli import options, output
from reprogrid.cli.searching import Scenario, searching, with_failures
from reprogrid.support.errors import BadInput


def bisect(
    scenario: Scenario,
    bad: Annotated[
        str | None, typer.Option(metavar="R", help="A release or build that fails. Default: search for one.")
    ] = None,
    scan: Annotated[
        bool, typer.Option("--scan", help="Run every release, in case some inside the regression range pass.")
    ] = False,
    builds: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR_OR_FILE", help="Search a folder of wheels, or a list of wheels, Pythons or images."
        ),
    ] = None,
    order: Annotated[
        Literal["version", "date", "list"] | None,
        typer.Option(help="Of the builds. Default: a folder's by version, a list's own, from its older end."),
    ] = None,
    sdk: options.Sdks = None,
    row: options.Rows = None,
    runner: options.Runner = "local",
    jobs: options.Jobs = None,
    results: options.Results = None,
    as_json: options.Json = False,
) -> None:
    """Find the release that broke it, and the one that fixed it.

    Exits with 0 when done, 1 if the failure does not show, 2 on bad input, 3 if it could not run.
    """
    from reprogrid.bisect import releases as search
    from reprogrid.schedule.search import lines_of

    if order and not builds:
        raise BadInput("--order is the order of --builds", "Give both, or neither.")
    with searching(runner, jobs, results, as_json) as context:
        lines = lines_of(context, scenario, sdk or (), row or (), None if builds else bad)
        lines = with_failures(lines, scenario, {"--release": bad, "--runner": runner, "--results": results})
        bad_range: search.RegressionRange
        if builds:
            from reprogrid.bisect import builds as among_builds

            bad_range = among_builds.bisect(context, lines, builds, order=order, bad=bad, scan=scan)
            sentences = among_builds.describe(bad_range)
        else:
            bad_range = search.bisect(context, lines, bad_is_given=bad is not None, scan=scan)
            sentences = search.describe(bad_range)
    if as_json:
        output.write_json(bad_range)
    else:
        output.say(
            "\n  ".join([f"{bad_range.scenario}, row {bad_range.row}, on {bad_range.sdk}", *sentences])
        )


COMMANDS = {"bisect": bisect}
