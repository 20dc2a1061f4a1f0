"""reprogrid waive"""

from typing import Annotated

import typer

from reprogrid.cli import options, output
from reprogrid.support.errors import BadInput


def waive(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A scenario, a model, a test or an output that got worse.")
    ],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why it may ship.")],
    until: Annotated[str, typer.Option(metavar="DATE", help="Its last day, such as 2031-03-31.")],
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who answers for it. Default: you.")] = None,
    results: options.Results = None,
) -> None:
    """Accept a failure or a change that the latest sign-off found, until a date.

    Adds it to waivers.yaml, for you to commit. A waiver covers only that failure.
    """
    from reprogrid.cli.settings import ledgers
    from reprogrid.ledger.read import read_decisions
    from reprogrid.ledger.waivers import DATE_REMEDY, day, today, waiver_file
    from reprogrid.scenario.project import Project
    from reprogrid.signoff.signer import who
    from reprogrid.signoff.waive import save, waivers_for
    from reprogrid.support.text import plain

    if not (last_day := day(until)):
        raise BadInput(f"--until '{until}' is no date", DATE_REMEDY)
    if last_day < today():
        raise BadInput(f"--until {last_day} has passed", f"Give {today()} or a later day.")
    if not reason.strip() or not name.strip():
        raise BadInput("a waiver needs a name and a reason", "Say with --reason why it may ship.")
    project = Project()
    decisions, damaged = read_decisions(*ledgers(project, results))
    if damaged:
        output.note(f"warning: {damaged[0]} is damaged, and may have been the latest sign-off.")
    if not decisions:
        raise BadInput(
            "there is no sign-off to take the failure from",
            "Run `reprogrid signoff` first. If you gave it --results, give the same here.",
        )
    terms = {"reason": reason, "until": last_day.isoformat(), "by": by or who(project.root)}
    new = waivers_for(name, decisions, {key: plain(text).strip() for key, text in terms.items()})
    for waiver in save(project.root, new):
        broke = f", which broke in {waiver.broke_in}" if waiver.broke_in else ""
        output.say(f"Waived until {waiver.until}: {waiver.name}{broke}")
        output.say("\n".join(f"  {each.seen}" for each in waiver.covers))
    output.say(f"Commit {waiver_file(project.root)}, and sign off again.")


COMMANDS = {"waive": waive}
