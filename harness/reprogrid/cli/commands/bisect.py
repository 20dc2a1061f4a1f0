"""reprogrid bisect"""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from reprogrid.cli import options, output
from reprogrid.cli.searching import searching, with_failures
from reprogrid.support.errors import BadInput


def bisect(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="SCENARIO | -- COMMAND...", help="A name or a folder. With --git, also a command."
        ),
    ],
    bad: Annotated[
        str | None,
        typer.Option(metavar="R", help="A release, build or commit that fails. Default: search for one."),
    ] = None,
    git: Annotated[
        str | None, typer.Option(metavar="REPO", help="Search the commits of this folder or address.")
    ] = None,
    good: Annotated[str | None, typer.Option(metavar="REV", help="With --git: a commit that passes.")] = None,
    build: Annotated[
        str | None,
        typer.Option(metavar="CMD", help="Build each commit so, into $PREFIX. Default: as a Python project."),
    ] = None,
    python: Annotated[
        str | None, typer.Option(metavar="3.N", help="With --git. Default: what the project tells.")
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(
            min=0.1, max=1e9, metavar="SECONDS", help="For a command. Default: ten times the good run."
        ),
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
    """Find the release that broke it, and the one that fixed it. Or find the commit.

    \b
    reprogrid bisect my-case --bad 1.20.1
    reprogrid bisect --git ~/src/tinynn --good v1.0 --bad main -- python check.py

    Exits with 0 when done, 1 if the failure does not show, 2 on bad input, 3 if it could not run.
    """
    from reprogrid.bisect import releases as search
    from reprogrid.schedule.search import lines_of

    if order and not builds:
        raise BadInput("--order is the order of --builds", "Give both, or neither.")
    if git:
        if builds or scan:
            raise BadInput("--builds and --scan are not for --git", "Leave them out.")
        if not good:
            raise BadInput("--git needs a commit that passes", "Give one, as in --good v1.0.")
        from reprogrid.bisect import commit_range, commits
        from reprogrid.execution.commits import TwoCommits
        from reprogrid.runners.scratch import scratch

        is_command = "--" in sys.argv or bool(words[1:]) or _is_a_program(words[0])
        if is_command and (sdk or row):
            raise BadInput("--sdk and --row are for a scenario", "Leave them out.")
        if timeout and not is_command:
            raise BadInput("--timeout is for a command", "Set 'timeout' in the scenario.")
        asked = TwoCommits.of(git, good, bad or "HEAD", build, python)
        # The project may be the user's checkout, so a ledger is written only if it is named.
        with scratch() as folder, searching(runner, jobs, results or folder, as_json) as context:
            if is_command:
                found = commits.bisect_command(context, asked, words, timeout)
            else:
                found = commits.bisect_scenario(context, asked, words[0], sdk or (), row or ())
        if as_json:
            output.write_json(found)
        else:
            title = f"{found.scenario}, in {asked.repository.shown}"
            output.say("\n  ".join([title, *commit_range.describe(found)]))
        return
    for name, value in {"good": good, "build": build, "python": python, "timeout": timeout}.items():
        if value:
            raise BadInput(f"--{name} is for --git", "Name the repository, or leave the option out.")
    if len(words) > 1:
        raise BadInput("bisect takes one scenario", "For a command, give --git.")
    scenario = words[0]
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


def _is_a_program(word: str) -> bool:
    path = word.partition("::")[0]
    return (
        os.path.isfile(path)
        and not path.endswith((".yaml", ".yml"))
        and (path.endswith((".py", ".sh", ".ipynb")) or os.access(path, os.X_OK))
    )


COMMANDS = {"bisect": bisect}
