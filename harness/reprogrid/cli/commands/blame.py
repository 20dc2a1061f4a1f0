"""reprogrid blame"""

import re
from pathlib import Path
from typing import Annotated

import typer

from reprogrid.cli import options, output
from reprogrid.cli.searching import searching
from reprogrid.support.errors import BadInput


def blame(
    subject: Annotated[
        str,
        typer.Argument(
            metavar="SCRIPT_OR_SCENARIO",
            help="A Python script that exits with an error when it fails, or a scenario.",
        ),
    ],
    good: Annotated[Path, typer.Option(metavar="FILE", help="`pip freeze` of where it works.")],
    bad: Annotated[Path, typer.Option(metavar="FILE", help="`pip freeze` of where it fails.")],
    python: Annotated[
        str | None,
        typer.Option(metavar="3.N", help="Default: what the files tell, or one that their packages fit."),
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(
            min=0.1, metavar="SECONDS", help="Default: the scenario's; for a script, ten times the good run."
        ),
    ] = None,
    sdk: options.Sdks = None,
    row: options.Rows = None,
    runner: options.Runner = "local",
    jobs: options.Jobs = None,
    results: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the records and logs here. Default: nowhere.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Find the package that broke it, and its first bad version.

    Exits with 0 when done, 1 if the failure does not show, 2 on bad input, 3 if it could not run.
    """
    from reprogrid.environments.pins import PYTHONS, minor_of
    from reprogrid.explain import blame as search
    from reprogrid.explain.blame_answer import describe
    from reprogrid.runners.scratch import scratch
    from reprogrid.schedule.search import lines_of
    from reprogrid.workloads.registry import kind_for

    if python and not (re.fullmatch(r"[\d.]+", python) and minor_of(python) in PYTHONS):
        raise BadInput(
            f"--python {python} is not one of {PYTHONS[0]} to {PYTHONS[-1]}", "Give one such as 3.11."
        )
    # Mixes are no cells of a scenario, so they stay out of the project's ledger.
    with scratch() as folder, searching(runner, jobs, results or folder, as_json) as context:
        if not kind_for(Path(subject)).is_probed:  # so it needs no SDK
            cell = search.script_cell(Path(subject), context.project)
        else:
            cell = lines_of(context, subject, sdk or (), row or (), None)[0]
        found = search.blame(context, cell, good, bad, minor_of(python), timeout)
    if as_json:
        output.write_json(found)
    else:
        output.say("\n  ".join([f"{found.scenario}, from {good} to {bad}", *describe(found)]))


COMMANDS = {"blame": blame}
