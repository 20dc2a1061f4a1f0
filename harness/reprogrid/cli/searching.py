"""What the commands that search have in common."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from reprogrid.support.errors import BadInput
from reprogrid.support.remedies import unused

if TYPE_CHECKING:
    from reprogrid.reduce.pipeline import Reduction
    from reprogrid.scenario.cell import Cell
    from reprogrid.schedule.search import SearchContext

_DEFAULT_RUNNER = ("--runner", "local")

Scenario = Annotated[str, typer.Argument(metavar="SCENARIO", help="A name or a folder.")]
Release = Annotated[str, typer.Option(metavar="R", help="The release that fails.")]
Target = Annotated[
    Path,
    typer.Option("--output", "-o", metavar="DIR", help="A new folder for the bundle."),
]
TimeBudget = Annotated[
    float | None,
    typer.Option(
        min=0,
        metavar="SECONDS",
        help="For the whole command, which then writes what it has. Default: 600, for the reduction alone.",
    ),
]


@contextmanager
def searching(
    runner: Literal["local", "docker"], jobs: int | None, results: Path | None, as_json: bool
) -> Iterator["SearchContext"]:
    from reprogrid.cli.progress import progress
    from reprogrid.execution.host import Host
    from reprogrid.ledger.write import RunWriter
    from reprogrid.scenario.project import Project
    from reprogrid.schedule.search import SearchContext

    project = Project()
    with progress(as_json) as observer:
        yield SearchContext(
            project, Host(project.root, runner, jobs, observer), RunWriter(results or project.results)
        )


def describe_reduction(done: "Reduction") -> str:
    passes = f" and passes on {done.good}" if done.good else "; no good release is known"
    shell = Path(done.bundle, "minimal.sh")
    minimal = shell if shell.exists() else shell.with_suffix(".py")
    lines = [
        f"{done.scenario} on {done.sdk} {done.release}: {done.signature}",
        f"From {done.before} to {done.after}, in {done.candidates} tries."
        if done.before != done.after
        else f"Nothing was shrunk: the bundle holds {done.after}.",
        *([f"It may not be minimal: {done.stopped}."] if done.stopped else []),
        f"Verified: {Path(done.bundle, 'repro.py')} fails on {done.release}{passes}.",
        f"Bug report: {Path(done.bundle, 'README.md')}, with {minimal}",
    ]
    return "\n  ".join(lines)


def triage_command(subject: str, sdk: str, options: Mapping[str, object]) -> str:
    """`options` are the user's own. Those that are None or the default are left out."""
    given = {**options, "-o": options.get("-o") or unused("report")}
    kept = [(name, str(value)) for name, value in given.items() if value and (name, value) != _DEFAULT_RUNNER]
    return shlex.join(["reprogrid", "triage", subject, "--sdk", sdk, *chain.from_iterable(kept)])


def with_failures(lines: list["Cell"], scenario: str, options: Mapping[str, object]) -> list["Cell"]:
    if described := [cell for cell in lines if not cell.row.is_regression_test]:
        return described
    cell = lines[0]
    own = {
        "--release": options["--release"] or cell.release.version,
        "--row": cell.number > 1 and cell.number,
    }
    command = triage_command(scenario, cell.sdk.name, {**options, **own})
    raise BadInput(
        f"{scenario} is a regression test, so it describes no failure to search for",
        f"This learns one, and then bisects and reduces it: {command}",
    )
