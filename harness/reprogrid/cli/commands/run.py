"""reprogrid run"""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reprogrid.cli import options, output
from reprogrid.cli.searching import describe_reduction, searching
from reprogrid.support.remedies import typed

if TYPE_CHECKING:
    from reprogrid.ledger.record import Record
    from reprogrid.schedule.matrix import Run


def run(
    scenarios: options.Scenarios = None,
    release: Annotated[
        list[str] | None,
        typer.Option(
            metavar="R", help="Run this release instead: a version, a specifier, a wheel or a Python."
        ),
    ] = None,
    sdk: options.Sdks = None,
    row: options.Rows = None,
    device: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help="Only rows for this kind of device.")
    ] = None,
    runner: options.Runner = "local",
    repeat: options.Repeat = None,
    jobs: options.Jobs = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 3 if any cell is blocked.")] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Run only cells that have no current record.")
    ] = False,
    sanitize: Annotated[
        bool, typer.Option("--sanitize", help="Also check each GPU cell under compute-sanitizer.")
    ] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start a new interpreter for every attempt, as a sign-off needs.")
    ] = False,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Run one of N parts, split by environment.")
    ] = None,
    cluster: options.Cluster = None,
    tls: options.Tls = None,
    reduce: Annotated[
        bool, typer.Option("--reduce", help="Bisect and reduce each unexpected failure.")
    ] = False,
    results: options.Results = None,
    as_json: options.Json = False,
    outcome_file: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run the matrix and record its verdicts.

    Exits with 0 if each measured cell is as expected, 1 on an unexpected result, 2 on a bad file or
    argument, and 3 on an error or if nothing could be measured.
    """
    from reprogrid import api
    from reprogrid.cli.progress import progress

    with progress(as_json, resumable=True) as observer:
        done = api.run(
            *scenarios or (),
            releases=release or (),
            sdks=sdk or (),
            rows=row or (),
            devices=device or (),
            runner=runner,
            repeat=repeat,
            jobs=jobs,
            strict=strict,
            resume=resume,
            sanitize=sanitize,
            fresh=fresh,
            shard=shard,
            cluster=cluster,
            tls=tls,
            results=results,
            observer=observer,
        )
    if not as_json and (done.records or not done.problems):
        kept = ["--fresh"] * fresh + (["--cluster", cluster] if cluster else [])
        kept += ["--tls", str(tls)] if tls else []
        _summarise(done, scenarios or [], release or [], sanitize, kept)
    if reduce and any(record.surprise for record in done.records):
        from reprogrid.schedule.plan import Selection
        from reprogrid.triage.unexpected import reduce_unexpected

        chosen = Selection(
            scenarios=scenarios or (),
            releases=release or (),
            sdks=sdk or (),
            rows=row or (),
            devices=device or (),
            sanitize=sanitize,
        )
        with searching(runner, jobs, results, as_json=False) as context:
            for reduction in reduce_unexpected(context, done, chosen):
                (output.note if as_json else output.say)(describe_reduction(reduction))
    if outcome_file:
        _tell_nox(done, outcome_file)
    raise typer.Exit(done.exit_status)


def _summarise(
    done: "Run", scenarios: list[str], releases: list[str], sanitize: bool, kept: list[str]
) -> None:
    """`kept` are the options that a command to run a cell again repeats."""
    from reprogrid.environments.catalogue import is_path
    from reprogrid.reports.grid import rerun_command
    from reprogrid.reports.terminal import summary

    folders = {(path.parent if path.is_file() else path).name: str(path) for path in map(Path, scenarios)}

    def rerun(record: "Record") -> str:
        wheel = record.environment.wheel if record.environment else None
        is_unnamed = "+local" in record.release or "+freeze" in record.release
        paths = [
            each
            for each in releases
            if is_path(each) and (each.endswith(wheel) if wheel else is_unnamed and not each.endswith(".whl"))
        ]
        command = rerun_command(record, folders.get(record.scenario), paths[0] if paths else None)
        # A record does not tell which of several paths it came from.
        more = [word for each in paths[1:] for word in ("--release", each)]
        more += ["--sanitize"] * (sanitize and record.device == "cuda") + kept
        return f"{command} {shlex.join(more)}".rstrip()

    output.write("\n" + summary(done.records, output.width(), output.wants_colour(), rerun), sys.stdout)
    if done.folder:
        output.say(f"Recorded in {typed(done.folder)}")


def _tell_nox(done: "Run", file: Path) -> None:
    """Write what keeps the reporter's own set-up from being measured, if that is all that is amiss."""
    reports = [record for record in done.records if record.role == "report"]
    only_blocked = done.exit_status == 0 or all(record.verdict == "blocked" for record in done.records)
    if only_blocked and not (done.strict or done.problems) and not any(record.measured for record in reports):
        reasons = [reason for record in reports for reason in record.summary.splitlines()]
        file.write_text(
            "; ".join(dict.fromkeys(reason.partition(". ")[0] for reason in reasons)), encoding="utf-8"
        )


COMMANDS = {"run": run}
