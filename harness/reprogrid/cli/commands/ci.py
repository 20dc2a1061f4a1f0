"""reprogrid ci-labels, ci-plan and ci-check"""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from reprogrid.cli import options, output
from reprogrid.support.errors import BadInput
from reprogrid.support.text import count

if TYPE_CHECKING:
    from reprogrid.execution.host import Host
    from reprogrid.scenario.cell import Cell
    from reprogrid.scenario.project import Project

Labels = Annotated[
    str,
    typer.Option(metavar="A,B", help="The labels that runners have. Rows that need another are left out."),
]


def ci_labels() -> None:
    """Print the runner labels that this machine's devices earn."""
    from reprogrid.schedule.ci import earned_labels

    project, host = _open()
    scenarios, problems = project.scenarios()
    output.refuse(problems)
    output.say(",".join(earned_labels(scenarios, host)))


def ci_plan(
    sdk: options.Sdks = None,
    labels: Labels = "",
    shards: Annotated[
        int, typer.Option(min=1, max=256, metavar="N", help="At most so many jobs per label.")
    ] = 1,
) -> None:
    """Print a GitHub Actions matrix: the jobs, with their runner labels, that run the scenarios."""
    from reprogrid.schedule.ci import jobs

    project, host = _open()
    cells = _cells(project, host, sdk or [], labels)
    planned = jobs(cells, project.scenarios()[0], sdk or [], shards)
    for job in planned:
        output.note(f"{job.name}: {count(job.cells, 'cell')} on {job.labels[-1]}")
    output.write_json({"include": planned})


def ci_check(sdk: options.Sdks = None, labels: Labels = "", results: options.Results = None) -> None:
    """Check that the jobs of ci-plan, their ledgers joined, measured every cell.

    Exits as one `run --strict` over them all would, and with 3 if a cell has no record.
    """
    from reprogrid.ledger.read import read_ledger
    from reprogrid.reports.terminal import progress_line, totals
    from reprogrid.schedule.ci import outcomes
    from reprogrid.schedule.matrix import Run

    project, host = _open()
    cells = _cells(project, host, sdk or [], labels)
    ledger = read_ledger(results or project.results)
    records = tuple(outcomes(cells, ledger.records, host))
    for record in records:
        if record.surprise or not record.measured:
            output.say(progress_line(record))
    for place in ledger.damaged:
        output.say(f"{place} is damaged.")
    output.say(totals(records))
    raise typer.Exit(Run(records, strict=True).exit_status or (3 if ledger.damaged else 0))


def _open() -> tuple["Project", "Host"]:
    from reprogrid.cli.progress import LineProgress
    from reprogrid.execution.host import Host
    from reprogrid.scenario.project import Project

    project = Project()
    return project, Host(project.root, observer=LineProgress(as_json=False))


def _cells(project: "Project", host: "Host", sdks: list[str], labels: str) -> list["Cell"]:
    from reprogrid.schedule.ci import runner_label
    from reprogrid.schedule.plan import Selection, plan

    # No devices: the machine that plans is not the one that runs.
    planned = plan(project, Selection(sdks=sdks), host.catalogue, lambda _: [])
    output.refuse(planned.problems)  # a plan without a bad file's cells would look whole
    needed = Counter(runner_label(cell.row.need) for cell in planned.cells)
    offered = set(labels.lower().replace(",", " ").split()) or set(needed)
    for label in sorted(set(needed) - offered):
        output.note(f"warning: leaving out {count(needed[label], 'cell')}, as no runner has {label}")
    if not (cells := [cell for cell in planned.cells if runner_label(cell.row.need) in offered]):
        raise BadInput(
            "no cell can run on these runners", f"The scenarios need: {', '.join(sorted(needed))}."
        )
    return cells


COMMANDS = {"ci-labels": ci_labels, "ci-plan": ci_plan, "ci-check": ci_check}
