"""reprogrid triage"""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from reprogrid.cli import options, output
from reprogrid.cli.searching import (
    Release,
    Target,
    TimeBudget,
    describe_reduction,
    searching,
)
from reprogrid.support.errors import BadInput, ReprogridError

if TYPE_CHECKING:
    from reprogrid.triage.pipeline import Triage


def triage(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE | -- COMMAND...",
            help="A model, a Python or shell script, a notebook, a test file, a scenario or a command.",
        ),
    ],
    sdk: Annotated[str, typer.Option("--sdk", metavar="SDK", help="The SDK on which it fails.")],
    release: Release,
    target: Target,
    good: Annotated[
        str | None,
        typer.Option(
            metavar="R", help="A release that works. Changed outputs, time or memory then count too."
        ),
    ] = None,
    build: Annotated[
        str | None,
        typer.Option(metavar="CMD", help="Compile with this for each release, with $PREFIX as its root."),
    ] = None,
    outcome: Annotated[
        Literal["drifted", "slower", "more-memory"] | None,
        typer.Option(help="With --good, look for just this change."),
    ] = None,
    max_slowdown: Annotated[
        float | None, typer.Option(metavar="X", help="With --good, as for a sign-off.")
    ] = None,
    max_memory_growth: Annotated[float, typer.Option(metavar="X", help="Likewise.")] = 1.5,
    part: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The changed answer or the failing test to follow, if there are several."
        ),
    ] = None,
    row: options.Rows = None,
    inputs: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An .npz file. Default: found beside it, or synthetic."),
    ] = None,
    expected: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An .npz file. Default: computed.")
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For a format that keeps them apart.")
    ] = None,
    requirements: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A script's requirements.txt or pip freeze. Default: its imports."),
    ] = None,
    packages: Annotated[
        list[str] | None, typer.Option("--with", metavar="PACKAGE", help="One more package for a script.")
    ] = None,
    python: Annotated[
        str | None, typer.Option(metavar="3.N", help="Default: one that each release supports.")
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
            min=0.01,
            metavar="SECONDS",
            help="Longer than this is a hang. Default: 60, or 300 with --good; for a script, found by trial.",
        ),
    ] = None,
    time_budget: TimeBudget = None,
    runner: options.Runner = "local",
    jobs: options.Jobs = None,
    results: options.Results = None,
    as_json: options.Json = False,
) -> None:
    """Learn how a model or a script fails, bisect it, reduce it, and write a bug report and a scenario.

    Exits with 0 when done, 1 if nothing fails, 2 on bad input, 3 if it could not run.
    """
    from reprogrid.cli.subject import file_or_command
    from reprogrid.scenario.load import check_pattern
    from reprogrid.triage import pipeline as search
    from reprogrid.triage.request import TriageRequest

    for option, ratio in (("--max-slowdown", max_slowdown), ("--max-memory-growth", max_memory_growth)):
        if ratio is not None and not 1 < ratio <= 1e9:
            raise BadInput(f"{option} must be a ratio above 1", "For 20% more, give 1.2.")
    if wrong := [each for each in env or () if "=" not in each[1:]]:
        raise BadInput(f"--env {wrong[0]} has no value", "Write NAME=VALUE.")
    try:
        check_pattern(accept or "none")
    except ValueError as error:
        raise BadInput(f"--accept: {error}") from None
    if python and not re.fullmatch(r"3\.\d{1,2}", python):
        raise BadInput(f"--python {python} is not a version such as 3.12", "Give its first two numbers.")
    settings = {
        "python": python,
        "env": dict(each.split("=", 1) for each in env or ()),
        "accept": accept,
        "tolerance": tolerance,
        "timeout": timeout,
    }
    model, command = file_or_command(words)
    request = TriageRequest(
        model=model,
        command=command,
        build=build,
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
        requirements=requirements,
        packages=tuple(packages or ()),
        settings=settings,
        time_budget=time_budget,
        part=part,
        typed=tuple(sys.argv[sys.argv.index("triage") + 1 :] if "triage" in sys.argv else ()),
    )
    with searching(runner, jobs, results, as_json=False) as context:
        found = search.triage(context, request)
    if as_json:
        output.write_json(_triage_json(found))
    else:
        output.say(_describe_triage(found, target))
    if isinstance(found.result, ReprogridError):
        raise found.result


def _triage_json(found: "Triage") -> dict[str, object]:
    from msgspec.structs import asdict

    from reprogrid.triage import cause

    keys = asdict(found.bad_range) if found.bad_range else {}
    if isinstance(found.result, ReprogridError):
        keys |= {
            key: getattr(found.record, key) for key in ("format", "scenario", "sdk", "release", "signature")
        }
        keys |= {"bundle": None, "stopped": found.result.cause}
    else:
        keys |= asdict(found.result)
    return keys | {"scenario_folder": found.scenario} | cause.as_json(found.cause)


def _describe_triage(found: "Triage", target: Path) -> str:
    from reprogrid.bisect.releases import describe
    from reprogrid.triage import cause

    bad_range, record = list(describe(found.bad_range)) if found.bad_range else [], found.record
    if isinstance(found.result, ReprogridError):
        lines = [
            f"{record.scenario} on {record.sdk} {record.release}: {record.signature}",
            *bad_range,
            f"Bug report, without a minimal repro: {target / 'README.md'}",
            f"Scenario, with the whole model: {found.scenario}",
        ]
    else:
        lines = [describe_reduction(found.result), *bad_range, f"Scenario, ready to commit: {found.scenario}"]
    return "\n  ".join([*lines, *cause.describe(found.cause)])


COMMANDS = {"triage": triage}
