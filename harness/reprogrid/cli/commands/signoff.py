"""reprogrid signoff"""

from pathlib import Path
from typing import Annotated

import typer

from reprogrid.cli import options, output
from reprogrid.cli.report_files import require_replaceable
from reprogrid.support.errors import BadInput


def signoff(
    sdk: Annotated[str, typer.Argument(metavar="SDK", help="Such as onnxruntime.")],
    candidate: Annotated[
        str, typer.Option(metavar="R", help="The build to ship: a version, a wheel or a Python.")
    ],
    baseline: Annotated[str, typer.Option(metavar="R", help="The build to compare it with.")],
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...",
            help="Models, folders of models, or scripts. Default: the project's scenarios.",
        ),
    ] = None,
    max_slowdown: Annotated[
        float, typer.Option(metavar="X", help="The most time allowed, as a multiple of the baseline's.")
    ] = 1.5,
    max_memory_growth: Annotated[float, typer.Option(metavar="X", help="The same for peak memory.")] = 1.5,
    waive: Annotated[
        list[str] | None, typer.Option(metavar="SCENARIO", help="Let this scenario not hold up the release.")
    ] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option("--output", "-o", metavar="PATH", help="Also write it as .md, .html, .json or .txt."),
    ] = None,
    device: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND", help="Run each PATH on it. Of a project, run only this kind's cells."),
    ] = None,
    runner: options.Runner = "local",
    repeat: Annotated[
        int, typer.Option(min=1, max=10_000, metavar="N", help="At least so many attempts per cell.")
    ] = 1,
    jobs: options.Jobs = None,
    results: options.Results = None,
    as_json: options.Json = False,
) -> None:
    """Decide whether a candidate may ship: no new failure, the same outputs, no slower, no more memory.

    Exits with 0 for go, 1 for no-go, 2 on a bad file or argument, and 3 if it is incomplete.
    """
    from reprogrid.cli.progress import progress
    from reprogrid.execution.host import Host
    from reprogrid.scenario.project import Project
    from reprogrid.signoff.formats import as_text, format_for
    from reprogrid.signoff.result import Thresholds
    from reprogrid.signoff.sign import SignoffRequest, sign_off

    formats = {path: format_for(path) for path in files or ()}
    for path in formats:
        require_replaceable(path, [candidate, baseline, *(paths or ())])
    for path in formats:
        _write(path, "")  # a path that cannot be written is refused before anything runs
    for option, ratio in (("--max-slowdown", max_slowdown), ("--max-memory-growth", max_memory_growth)):
        if not 1 < ratio <= 1e9:
            raise BadInput(f"{option} must be a ratio above 1", "For 20% more, give 1.2.")
    request = SignoffRequest(
        paths=paths or (),
        thresholds=Thresholds(slowdown=max_slowdown, memory_growth=max_memory_growth),
        sdk=sdk,
        candidate=candidate,
        baseline=baseline,
        waivers=waive or (),
        repeat=repeat,
        devices=device or (),
    )
    project = Project()
    with progress() as observer:
        host = Host(project.root, runner, jobs, observer, fresh=True)
        decided = sign_off(request, project, host, results or project.results)
    for path, render in formats.items():
        _write(path, render(decided) + "\n")
    if as_json:
        output.write_json(decided)
    else:
        output.say(as_text(decided, output.width()))
    raise typer.Exit(decided.exit_status)


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}", "Choose another path for -o.") from None


COMMANDS = {"signoff": signoff}
