"""reprogrid bisect"""

from typing import TYPE_CHECKING, Annotated

import typer

from reprogrid.cli import options, output
from reprogrid.cli.searching import (
    Scenario,
    searching,
    with_failures,
)

if TYPE_CHECKING:
    pass


def bisect(
    scenario: Scenario,
    bad: Annotated[
        str | None, typer.Option(metavar="R", help="A release that fails. Default: search for one.")
    ] = None,
    scan: Annotated[
        bool, typer.Option("--scan", help="Run every release, in case the window has a hole.")
    ] = False,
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

    with searching(runner, jobs, results, as_json) as context:
        lines = lines_of(context, scenario, sdk or (), row or (), bad)
        lines = with_failures(lines, scenario, ["--release", bad or "BAD", "--good", "GOOD", "-o", "report"])
        window = search.bisect(context, lines, bad_is_given=bad is not None, scan=scan)
    if as_json:
        output.write_json(window)
    else:
        output.say(
            "\n  ".join([f"{window.scenario}, row {window.row}, on {window.sdk}", *search.describe(window)])
        )


COMMANDS = {"bisect": bisect}
