"""reprogrid bisect, reduce and triage"""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from reprogrid.cli import options, output
from reprogrid.support.errors import BadInput, ReprogridError

if TYPE_CHECKING:
    from reprogrid.reduce.pipeline import Reduction
    from reprogrid.scenario.cell import Cell
    from reprogrid.schedule.search import SearchContext
    from reprogrid.triage.pipeline import Triage

Scenario = Annotated[str, typer.Argument(metavar="SCENARIO", help="A name or a folder.", show_default=False)]
Release = Annotated[str, typer.Option(metavar="R", help="The release that fails.", show_default=False)]
Target = Annotated[
    Path,
    typer.Option("--output", "-o", metavar="DIR", help="A new folder for the bundle.", show_default=False),
]
TimeBudget = Annotated[
    float | None,
    typer.Option(
        min=0,
        metavar="SECONDS",
        help="For the whole command, which then writes what it has. Default: 600, for the reduction alone.",
    ),
]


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
        lines = _with_failures(lines, scenario, ["--release", bad or "BAD", "--good", "GOOD", "-o", "report"])
        window = search.bisect(context, lines, bad_is_given=bad is not None, scan=scan)
    if as_json:
        output.write_json(window)
    else:
        output.say(
            "\n  ".join([f"{window.scenario}, row {window.row}, on {window.sdk}", *search.describe(window)])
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
    from reprogrid.reduce import pipeline as search
    from reprogrid.reduce.good_release import known_good, named_good
    from reprogrid.reduce.unverified import reduce_or_keep
    from reprogrid.schedule.budget import Budget
    from reprogrid.schedule.search import NotShown, lines_of

    budget = Budget(time_budget)
    with searching(runner, jobs, results, as_json=False) as context:
        with budget.limit("listing the releases"):
            lines = lines_of(context, scenario, sdk or (), row or (), release)
        asked = ["--release", release, *(["--good", good] if good else []), "-o", str(target)]
        lines = _with_failures(lines, scenario, asked)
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


def triage(
    model: Annotated[
        Path,
        typer.Argument(metavar="MODEL", help="A model, a script or a scenario's folder.", show_default=False),
    ],
    sdk: Annotated[
        str, typer.Option("--sdk", metavar="SDK", help="The SDK on which it fails.", show_default=False)
    ],
    release: Release,
    target: Target,
    good: Annotated[
        str | None,
        typer.Option(metavar="R", help="Also find other answers, more time or more memory than here."),
    ] = None,
    outcome: Annotated[
        Literal["drifted", "slower", "more-memory"] | None,
        typer.Option(help="With --good, look for just this change."),
    ] = None,
    max_slowdown: Annotated[float, typer.Option(metavar="X", help="With --good, as for a sign-off.")] = 1.5,
    max_memory_growth: Annotated[float, typer.Option(metavar="X", help="Likewise.")] = 1.5,
    row: options.Rows = None,
    inputs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An .npz file. Default: found beside it, or made up.")
    ] = None,
    expected: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An .npz file. Default: computed.")
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For a format that keeps them apart.")
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="For the scenario.")] = None,
    device: Annotated[str, typer.Option(metavar="KIND", help="The kind of device.")] = "cpu",
    env: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A variable for the SDK.")
    ] = None,
    accept: Annotated[str | None, typer.Option(metavar="REGEX", help="An error that is right.")] = None,
    tolerance: Annotated[
        float | None, typer.Option(min=0, metavar="X", help="Relative and absolute.")
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(
            min=0.01, metavar="SECONDS", help="Longer than this is a hang. Default: 60, or 300 with --good."
        ),
    ] = None,
    time_budget: TimeBudget = None,
    runner: options.Runner = "local",
    jobs: options.Jobs = None,
    results: options.Results = None,
    as_json: options.Json = False,
) -> None:
    """Learn how a model fails, bisect it, reduce it, and write a bug report and a scenario.

    Exits with 0 when done, 1 if nothing fails, 2 on bad input, 3 if it could not run.
    """
    from reprogrid.scenario.load import check_pattern
    from reprogrid.triage import pipeline as search
    from reprogrid.triage.request import Request

    for option, ratio in (("--max-slowdown", max_slowdown), ("--max-memory-growth", max_memory_growth)):
        if not 1 < ratio <= 1e9:
            raise BadInput(f"{option} must be a ratio above 1", "For 20% more, give 1.2.")
    if wrong := [each for each in env or () if "=" not in each[1:]]:
        raise BadInput(f"--env {wrong[0]} has no value", "Write NAME=VALUE.")
    try:
        check_pattern(accept or "none")
    except ValueError as error:
        raise BadInput(f"--accept: {error}") from None
    settings = {
        "env": dict(each.split("=", 1) for each in env or ()),
        "accept": accept,
        "tolerance": tolerance,
        "timeout": timeout,
    }
    request = Request(
        model=model,
        sdk=sdk,
        release=release,
        target=target,
        good=good,
        outcome=outcome,
        max_slowdown=max_slowdown,
        max_memory_growth=max_memory_growth,
        rows=tuple(row or ()),
        name=name,
        inputs=inputs,
        expected=expected,
        weights=weights,
        device=device,
        settings=settings,
        time_budget=time_budget,
    )
    with searching(runner, jobs, results, as_json=False) as context:
        found = search.triage(context, request)
    if as_json:
        output.write_json(_triage_json(found))
    else:
        output.say(_describe_triage(found, target))
    if isinstance(found.result, ReprogridError):
        raise found.result


def _with_failures(lines: list["Cell"], scenario: str, asked: list[str]) -> list["Cell"]:
    if described := [cell for cell in lines if not cell.row.is_guard]:
        return described
    row = ["--row", str(lines[0].number)] if lines[0].number > 1 else []
    command = shlex.join(["reprogrid", "triage", scenario, "--sdk", lines[0].sdk.name, *row, *asked])
    raise BadInput(
        f"{scenario} is a guard, so it describes no failure to search for",
        f"This learns one, and then bisects and reduces it: {command}",
    )


def _triage_json(found: "Triage") -> dict[str, object]:
    from msgspec.structs import asdict

    keys = asdict(found.window) if found.window else {}
    if isinstance(found.result, ReprogridError):
        keys |= {
            key: getattr(found.record, key) for key in ("format", "scenario", "sdk", "release", "signature")
        }
        keys |= {"bundle": None, "stopped": found.result.cause}
    else:
        keys |= asdict(found.result)
    return keys | {"scenario_folder": found.scenario}


def _describe_triage(found: "Triage", target: Path) -> str:
    from reprogrid.bisect.releases import describe

    window, record = list(describe(found.window)) if found.window else [], found.record
    if isinstance(found.result, ReprogridError):
        lines = [
            f"{record.scenario} on {record.sdk} {record.release}: {record.signature}",
            *window,
            f"Bug report, without a minimal repro: {target / 'README.md'}",
            f"Scenario, with the whole model: {found.scenario}",
        ]
    else:
        lines = [describe_reduction(found.result), *window, f"Scenario, ready to commit: {found.scenario}"]
    return "\n  ".join(lines)


@contextmanager
def searching(
    runner: Literal["local", "docker"], jobs: int | None, results: Path | None, as_json: bool
) -> Iterator["SearchContext"]:
    from reprogrid.cli.progress import progress
    from reprogrid.execution.host import Host
    from reprogrid.ledger.write import RunWriter
    from reprogrid.scenario.project import Project
    from reprogrid.schedule.search import SearchContext
    from reprogrid.support import cache

    project = Project()
    with progress(as_json, resumable=False) as observer, cache.locked("in-use", shared=True):
        yield SearchContext(
            project, Host(project.root, runner, jobs, observer), RunWriter(results or project.results)
        )


def describe_reduction(done: "Reduction") -> str:
    passes = f" and passes on {done.good}" if done.good else "; no good release is known"
    lines = [
        f"{done.scenario} on {done.sdk} {done.release}: {done.signature}",
        f"From {done.before} to {done.after}, in {done.candidates} tries."
        if done.before != done.after
        else f"Nothing was shrunk: the bundle holds {done.after}.",
        *([f"It may not be minimal: {done.stopped}."] if done.stopped else []),
        f"Verified: {Path(done.bundle, 'repro.py')} fails on {done.release}{passes}.",
        f"Bug report: {Path(done.bundle, 'README.md')}",
    ]
    return "\n  ".join(lines)


COMMANDS = {"bisect": bisect, "reduce": reduce, "triage": triage}
