"""reprogrid signoff"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from reprogrid.cli import options, output
from reprogrid.cli.report_files import require_replaceable, write_report
from reprogrid.support.errors import BadInput

if TYPE_CHECKING:
    from reprogrid.cli.settings import SignoffSettings

_BUILD = "a lock or freeze file, or git's REV:PATH. With an SDK: a version, a wheel or a Python"
_ONLY_FOR_COMMANDS = ("build", "python", "timeout", "tolerance")


def signoff(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SDK] [PATH]... [-- COMMAND...]",
            help="The project's command. Or an SDK and its models, scripts or scenarios (default: all).",
        ),
    ] = None,
    candidate: Annotated[str | None, typer.Option(metavar="B", help=f"The build to ship: {_BUILD}.")] = None,
    baseline: Annotated[str | None, typer.Option(metavar="A", help="The build to compare it with.")] = None,
    git: Annotated[
        str | None, typer.Option(metavar="REPO", help="A and B are commits of this folder or address.")
    ] = None,
    build: Annotated[
        str | None,
        typer.Option(metavar="CMD", help="Run this once for each build, with $PREFIX as its root."),
    ] = None,
    python: Annotated[
        str | None, typer.Option(metavar="3.N", help="For a command. Default: what the project's files tell.")
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(min=0.1, max=1e9, metavar="SECONDS", help="For one run of a command.")
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(min=0, max=1e9, metavar="T", help="How far a command's numbers may differ."),
    ] = None,
    max_slowdown: Annotated[
        float | None,
        typer.Option(
            metavar="X",
            help="The most time allowed, as a multiple of the baseline's. "
            "Default: 1.1 for an inference, else 1.5.",
        ),
    ] = None,
    max_memory_growth: Annotated[
        float | None, typer.Option(metavar="X", help="The same for memory. Default: 1.5.")
    ] = None,
    waive: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Let this scenario, or this part of a command, not hold it up."),
    ] = None,
    files: Annotated[
        list[str] | None,
        typer.Option(
            "--output", "-o", metavar="PATH", help="Also write it as .md, .html, .json, .txt or JUnit's .xml."
        ),
    ] = None,
    device: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND", help="Run on it. Of a project's scenarios, run only this kind's cells."),
    ] = None,
    runner: Annotated[
        Literal["local", "docker"] | None, typer.Option(help="Where attempts run. Default: local.")
    ] = None,
    repeat: Annotated[
        int | None, typer.Option(min=1, max=10_000, metavar="N", help="At least so many attempts of each.")
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Sign off one of N parts of the models or scenarios.")
    ] = None,
    cluster: options.Cluster = None,
    tls: options.Tls = None,
    jobs: options.Jobs = None,
    results: options.Results = None,
    as_json: options.Json = False,
) -> None:
    """Decide whether a candidate may ship: no new failure, the same outputs, no slower, no more memory.

    \b
    reprogrid signoff --baseline origin/main:uv.lock --candidate uv.lock -- python -m pytest
    reprogrid signoff onnxruntime models/ --baseline 1.28.0 --candidate 1.29.0

    [tool.reprogrid] in pyproject.toml can hold the command and the options.
    Exits with 0 for go, 1 for no-go, 2 on a bad file or argument, and 3 if it is incomplete.
    """
    from msgspec.structs import replace

    from reprogrid.api import cluster_at
    from reprogrid.cli.progress import progress
    from reprogrid.cli.settings import listed, read_settings
    from reprogrid.cli.subject import subject_of
    from reprogrid.execution.host import Host
    from reprogrid.scenario.project import Project
    from reprogrid.schedule.shards import parse_shard
    from reprogrid.signoff.formats import as_text, format_for
    from reprogrid.signoff.request import SignoffRequest
    from reprogrid.signoff.result import Thresholds

    given: dict[str, Any] = {
        "baseline": baseline,
        "candidate": candidate,
        "build": build,
        "python": python,
        "timeout": timeout,
        "tolerance": tolerance,
        "max_slowdown": max_slowdown,
        "max_memory_growth": max_memory_growth,
        "output": tuple(files) if files else None,
        "runner": runner,
        "repeat": repeat,
        "jobs": jobs,
        "results": results and str(results),
    }
    given = {name: value for name, value in given.items() if value is not None}
    settings, project = replace(read_settings(), **given), Project()
    sdk, paths, command = subject_of(words or [], settings, project)
    baseline, candidate = _builds(settings)
    formats = {path: format_for(path) for path in map(Path, listed(settings.output))}
    for path in formats:
        require_replaceable(path, [candidate, baseline, *paths, *command])
    for path in formats:
        write_report(path, [])  # a path that cannot be written is refused before anything runs
    for name in _ONLY_FOR_COMMANDS:
        if name in given and not (command or (git and name in ("build", "python"))):
            raise BadInput(f"--{name} is for a command", "Give one after --, or leave the option out.")
    if command and (shard or cluster):
        raise BadInput(f"--{'shard' if shard else 'cluster'} is not for a command", "Leave the option out.")
    if git and cluster:
        raise BadInput("commits are built on this machine, so --git takes no --cluster", "Use --shard.")
    lab = cluster_at(cluster, tls, settings.jobs)
    limits = {"slowdown": settings.max_slowdown, "memory_growth": settings.max_memory_growth}
    for name, ratio in limits.items():
        if ratio is not None and not 1 < ratio <= 1e9:
            option = f"--max-{name.replace('_', '-')}"
            raise BadInput(f"{option} must be a ratio above 1", "For 20% more, give 1.2.")
    request = SignoffRequest(
        sdk=sdk,
        candidate=candidate,
        baseline=baseline,
        paths=paths,
        command=command,
        build=settings.build,
        python=settings.python,
        timeout=settings.timeout,
        tolerance=settings.tolerance,
        thresholds=Thresholds.given(settings.max_slowdown, settings.max_memory_growth),
        waivers=[*(listed(settings.waive) if command else ()), *(waive or ())],
        repeat=settings.repeat,
        devices=device or (),
        typed=sys.argv[1:],
        shard=parse_shard(shard) if shard else None,
    )
    kept = Path(settings.results) if settings.results else None
    with progress() as observer:
        host = Host(project.root, settings.runner, settings.jobs, observer, fresh=True)
        if git:
            from reprogrid.signoff.commits import sign_off_commits

            decided = sign_off_commits(git, request, project, host, kept)
        elif command:
            from reprogrid.signoff.project import sign_off_command

            decided = sign_off_command(request, project, host, kept)
        else:
            from reprogrid.signoff.sign import sign_off

            decided = sign_off(request, project, host, kept or project.results, lab)
    for path, render in formats.items():
        write_report(path, [render(decided).encode(), b"\n"])
    if as_json:
        output.write_json(decided)
    else:
        output.say(as_text(decided, output.width()))
    raise typer.Exit(decided.exit_status)


def _builds(settings: "SignoffSettings") -> tuple[str, str]:
    if not (settings.baseline and settings.candidate):
        lacking = " and ".join(
            f"--{name}" for name in ("baseline", "candidate") if not getattr(settings, name)
        )
        raise BadInput(
            f"a sign-off needs {lacking}", "For example: --baseline origin/main:uv.lock --candidate uv.lock"
        )
    return settings.baseline, settings.candidate


COMMANDS = {"signoff": signoff}
