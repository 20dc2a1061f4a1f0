"""reprogrid bisect"""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from reprogrid.cli import options, output
from reprogrid.cli.searching import searching, with_failures
from reprogrid.support.errors import BadInput, ReprogridError

if TYPE_CHECKING:
    from reprogrid.bisect.build_list import Order
    from reprogrid.bisect.releases import RegressionRange
    from reprogrid.scenario.cell import Cell
    from reprogrid.schedule.search import SearchContext


def bisect(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="SCENARIO | FILE | -- COMMAND...",
            help="A scenario's name or folder, a script, or a command.",
        ),
    ],
    bad: Annotated[
        str | None,
        typer.Option(metavar="R", help="A release, build or commit that fails. Default: search for one."),
    ] = None,
    git: Annotated[
        str | None, typer.Option(metavar="REPO", help="Search the commits of this folder or address.")
    ] = None,
    good: Annotated[
        str | None,
        typer.Option(metavar="R", help="A commit that passes; for a script or a command, a release."),
    ] = None,
    build: Annotated[
        str | None,
        typer.Option(metavar="CMD", help="Build each commit, or a program for each release, with $PREFIX."),
    ] = None,
    python: Annotated[
        str | None, typer.Option(metavar="3.N", help="Default: what the project or each release suits.")
    ] = None,
    packages: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="PACKAGE", help="One more package for a script or a command."),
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
    reprogrid bisect --sdk conda:llama.cpp --bad 8224 repro.sh
    reprogrid bisect --git ~/src/tinynn --good v1.0 --bad main -- python check.py

    Exits with 0 when done, 1 if the failure does not show, 2 on bad input, 3 if it could not run.
    """
    from reprogrid.runners.scratch import scratch
    from reprogrid.scenario.project import Project
    from reprogrid.schedule.search import lines_of
    from reprogrid.workloads.paths import is_scenario

    if order and not builds:
        raise BadInput("--order is the order of --builds", "Give both, or neither.")
    if git:
        if builds or scan:
            raise BadInput("--builds and --scan are not for --git", "Leave them out.")
        if not good:
            raise BadInput("--git needs a commit that passes", "Give one, as in --good v1.0.")
        from reprogrid.bisect import commit_range, commits
        from reprogrid.execution.commits import TwoCommits

        is_command = "--" in sys.argv or bool(words[1:]) or _is_a_program(words[0])
        if is_command and (sdk or row):
            raise BadInput("--sdk and --row are for a scenario", "Leave them out.")
        if timeout and not is_command:
            raise BadInput("--timeout is for a command", "Set 'timeout' in the scenario.")
        asked = TwoCommits.of(git, good, bad or "HEAD", build, python, packages or ())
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
    is_named = "--" in sys.argv or bool(words[1:]) or os.path.isfile(words[0])
    is_named &= bool(words[1:]) or not is_scenario(Path(words[0]), Project())
    given = {"good": good, "build": build, "python": python, "timeout": timeout, "with": packages}
    if not is_named and (extra := [name for name, value in given.items() if value]):
        raise BadInput(f"--{extra[0]} is for --git, a script or a command", "Leave it out for a scenario.")
    # What is no scenario of the project stays out of its ledger.
    with (
        scratch() as folder,
        searching(runner, jobs, results or (folder if is_named else None), as_json) as context,
    ):
        if is_named:
            lines = [_learnt(context, words, sdk or (), bad, given, folder)]
        else:
            lines = lines_of(context, words[0], sdk or (), row or (), None if builds else bad)
            lines = with_failures(
                lines, words[0], {"--release": bad, "--runner": runner, "--results": results}
            )
        bad_range, sentences = _first_range(context, lines, builds, order, bad, scan=scan)
    if as_json:
        output.write_json(bad_range)
    else:
        output.say(
            "\n  ".join([f"{bad_range.scenario}, row {bad_range.row}, on {bad_range.sdk}", *sentences])
        )


def _first_range(
    context: "SearchContext",
    lines: Sequence["Cell"],
    source: Path | None,
    order: "Order | None",
    bad: str | None,
    *,
    scan: bool,
) -> tuple["RegressionRange", Iterator[str]]:
    """Of the first line that shows the failure, with its sentences."""
    from reprogrid.bisect import builds, releases

    errors = []
    for cell in lines:
        try:
            if source:
                among = builds.bisect(context, cell, source, order, bad, scan=scan)
                return among, builds.describe(among)
            found = releases.bisect(context, cell, bad_is_given=bad is not None, scan=scan)
            return found, releases.describe(found)
        except ReprogridError as error:
            errors.append(error)
    # That the builds are of another row's SDK says least.
    raise min(errors, key=lambda error: bool(source) and isinstance(error, BadInput))


def _learnt(
    context: "SearchContext",
    words: list[str],
    sdks: Sequence[str],
    bad: str | None,
    given: dict[str, Any],
    folder: Path,
) -> "Cell":
    """With the failure that triage would follow."""
    from reprogrid.cli.subject import file_or_command
    from reprogrid.schedule.budget import Budget
    from reprogrid.triage.first_failure import first_failure
    from reprogrid.triage.request import TriageRequest

    model, command = file_or_command(words)
    if len(sdks) != 1 or not bad:
        raise BadInput(
            "a script or a command needs one --sdk, and --bad", "Give those, or --git for commits."
        )
    request = TriageRequest(
        model=model,
        command=command,
        sdk=sdks[0],
        release=bad,
        target=folder,
        good=given["good"],
        build=given["build"],
        packages=tuple(given["with"] or ()),
        settings={key: given[key] for key in ("python", "timeout")},
    )
    return first_failure(context, request, Budget(None), folder)[0]


def _is_a_program(word: str) -> bool:
    path = word.partition("::")[0]
    return (
        os.path.isfile(path)
        and not path.endswith((".yaml", ".yml"))
        and (path.endswith((".py", ".sh", ".ipynb")) or os.access(path, os.X_OK))
    )


COMMANDS = {"bisect": bisect}
