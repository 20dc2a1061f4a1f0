"""reprogrid explain"""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reprogrid.cli import options, output
from reprogrid.cli.searching import Release, Scenario, searching, triage_command, with_failures
from reprogrid.reports.markup import wrapped
from reprogrid.support.errors import BadInput

if TYPE_CHECKING:
    from reprogrid.ledger.causes import Explanation


def explain(
    scenario: Scenario,
    release: Release,
    good: Annotated[
        str | None,
        typer.Option(
            metavar="R",
            help="A release that passes, to compare or time with if need be. Default: the nearest.",
        ),
    ] = None,
    time_budget: Annotated[
        float | None,
        typer.Option(
            min=0, metavar="SECONDS", help="Stop after this long, and say what is known. Default: none."
        ),
    ] = None,
    sdk: options.Sdks = None,
    row: options.Rows = None,
    runner: options.Runner = "local",
    jobs: options.Jobs = None,
    results: options.Results = None,
    as_json: options.Json = False,
) -> None:
    """Find a setting that works around the failure, what it costs, and the lines to paste.

    Exits with 0 when done, even with no workaround; 1 if the failure does not show, 2 on bad input,
    3 if it could not run.
    """
    from reprogrid.explain.settings.workaround_search import WorkaroundSearch, show
    from reprogrid.reduce.good_release import known_good, named_good
    from reprogrid.schedule.budget import Budget, OutOfBudget
    from reprogrid.schedule.search import lines_of

    asked = {"--release": release, "--good": good, "--runner": runner, "--results": results}
    if Path(scenario).is_file() and Path(scenario).suffix not in (".yaml", ".yml"):
        does = "learns how it fails, writes its scenario and looks for a workaround"
        raise BadInput(
            f"{scenario} is not a scenario",
            f"This {does}: {triage_command(scenario, sdk[0], asked)}"
            if sdk
            else f"Give it to triage, with --sdk and -o, which {does}.",
        )
    budget, stopped = Budget(time_budget), None
    with searching(runner, jobs, results, as_json) as context:
        host = context.host
        lines = lines_of(context, scenario, sdk or (), row or (), release)
        lines = with_failures(lines, scenario, asked)
        with budget.limit("running the scenario"):
            cell, record = show(context, lines)
            passing = (
                named_good(cell, good, host) if good else known_good(cell, host, context.writer.folder.parent)
            )
            workaround_search = WorkaroundSearch(cell, host, [record], passing)
        try:
            with budget.limit("trying settings", share=1), host.observer.doing("trying settings"):
                workaround_search.search()
            with budget.limit("timing the workarounds", share=1):
                workaround_search.measure_costs()
        except OutOfBudget as spent:
            stopped = spent.cause
        found = workaround_search.explanation(stopped)
        context.writer.append_explanation(found)
    if as_json:
        output.write_json(found)
    else:
        output.say("\n".join(_describe(found, output.width())))


def _describe(found: "Explanation", width: int) -> Iterator[str]:
    from reprogrid.reports import workarounds

    def indented(text: str) -> str:
        return wrapped(text, width, "  ", 2)

    yield f"{found.scenario} on {found.sdk} {found.release}: {found.signature}"
    yield indented(
        f"{workarounds.cause(found)} "
        f"With no setting changed, it failed {found.failed} of {found.failed + found.passed} runs."
    )
    if found.workarounds and found.stopped:
        yield indented(f"There may be more: {found.stopped}.")
    for number, workaround in enumerate((*found.workarounds, *found.unconfirmed)):
        heading = "Not confirmed" if workaround.doubt else "Or" if number else "Workaround"
        yield from ("", f"{heading}: {workarounds.name(workaround)}", textwrap.indent(workaround.how, "    "))
        yield indented(workarounds.remarks(workaround))
    if others := list(workarounds.tried(found)):
        yield from ("", "These settings did not help:", *map(indented, others))


COMMANDS = {"explain": explain}
