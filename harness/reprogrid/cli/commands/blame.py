"""reprogrid blame"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from reprogrid.cli import options, output
from reprogrid.cli.searching import searching
from reprogrid.support.errors import BadInput


def blame(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="SCRIPT | SCENARIO | -- COMMAND...",
            help="What fails, gives other answers, or takes more time or memory with the bad list.",
        ),
    ],
    good: Annotated[
        str, typer.Option(metavar="FILE", help="Where it works: a lock or freeze file, or REV:PATH.")
    ],
    bad: Annotated[str, typer.Option(metavar="FILE", help="The same for where it fails.")],
    build: Annotated[
        str | None,
        typer.Option(
            metavar="CMD", help="For a command: run this once for each build, with $PREFIX as its root."
        ),
    ] = None,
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
    """Find every package that broke it, and its first bad version.

    Exits with 0 when done, 1 if the failure does not show, 2 on bad input, 3 if it could not run.
    """
    from reprogrid.environments.pins import asked_python
    from reprogrid.explain import blame as search
    from reprogrid.explain.blame_answer import describe
    from reprogrid.explain.blame_parts import blame_command
    from reprogrid.runners.scratch import scratch
    from reprogrid.schedule.search import lines_of
    from reprogrid.workloads.command import is_test_file
    from reprogrid.workloads.registry import kind_for

    subject, lists, python = words[0], (good, bad), asked_python(python)
    is_program = subject.endswith(".sh") or is_test_file(Path(subject.partition("::")[0]))
    is_command = len(words) > 1 or "--" in sys.argv[1:] or is_program
    if is_command and (sdk or row):
        raise BadInput("--sdk and --row are for a scenario", "Leave them out.")
    if build and not is_command:
        raise BadInput("--build is for a command", "Give one after --, or leave the option out.")
    # Mixes are no cells of a scenario, so they stay out of the project's ledger.
    with scratch() as folder, searching(runner, jobs, results or folder, as_json) as context:
        if is_command:
            found = blame_command(context, words, lists, build, python, timeout)
        elif not kind_for(Path(subject)).is_probed:  # so it needs no SDK
            found = search.blame(
                context, search.script_cell(Path(subject), context.project), *lists, python, timeout
            )
        else:
            cell = lines_of(context, subject, sdk or (), row or (), None)[0]
            found = search.blame(context, cell, *lists, python, timeout)
    if as_json:
        output.write_json(found)
    else:
        output.say("\n  ".join([f"{found.scenario}, from {good} to {bad}", *describe(found)]))


COMMANDS = {"blame": blame}
