"""reprogrid new"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reprogrid.cli import output
from reprogrid.reports.markup import text_table
from reprogrid.support.text import count, one_line

if TYPE_CHECKING:
    from reprogrid.drafting.create import Created


def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Its folder under scenarios/.")],
    log: Annotated[
        str | None, typer.Option(metavar="FILE", help="The pasted report or log; - for standard input.")
    ] = None,
    sdk: Annotated[str | None, typer.Option("--sdk", metavar="SDK", help="The SDK that failed.")] = None,
    release: Annotated[str | None, typer.Option(metavar="R", help="The version that failed.")] = None,
    device: Annotated[str | None, typer.Option(metavar="KIND", help="Such as cpu or cuda.")] = None,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="The reporter's model, to copy.")] = None,
    inputs: Annotated[Path | None, typer.Option(metavar="FILE", help="Its inputs, as an .npz file.")] = None,
) -> None:
    """Draft a scenario from a pasted report.

    What neither the report nor an option tells is marked TODO, and keeps the scenario blocked.
    """
    from reprogrid.drafting.create import create
    from reprogrid.scenario.project import Project

    _show(
        create(Project(), name, log=log, sdk=sdk, release=release, device=device, model=model, inputs=inputs)
    )


def _show(created: "Created") -> None:
    draft, finding = created.draft, created.draft.finding
    kind = " ".join(filter(None, [finding.kind, finding.signal, finding.frame])) if finding else None
    line = one_line(draft.line, 10_000)
    facts = {
        "failing line": line if len(line) <= 300 else f"{line[:100]} ... {line[-200:]}",
        "failure": kind,
        "SDK": draft.sdk,
        "release": draft.release,
        "device": draft.device,
    }
    facts |= {"works on": draft.than} if draft.than else {}
    if draft.code:
        length = len((created.folder / draft.code).read_text(encoding="utf-8").splitlines())
        facts["script"] = f"{draft.code}, {count(length, 'line')} from the report"
        facts |= {"requires": ", ".join(draft.requires)} if draft.requires else {}
    output.say(f"Wrote {os.path.relpath(created.folder / 'scenario.yaml')}")
    if created.recipe:
        output.say(f"Wrote {os.path.relpath(created.recipe)}, as the project had no such SDK")
    output.say("\n" + text_table([("", key, value or "not known") for key, value in facts.items()]))
    steps = [f"{key}: {step}" for key, step in draft.gaps.items()]
    if not (draft.probed or draft.code):
        steps.append("run.py: Put the reporter's steps in it.")
    lists = {"Note:": draft.notes, "Blocked until this is done:": steps, "Ask the reporter:": draft.questions}
    for heading, items in lists.items():
        if items:
            output.say("\n".join(["", heading, *(f"  - {item}" for item in items)]))
    if not steps:
        code = (
            ", ".join([*draft.program.files, *(["'compile'"] * bool(draft.program.source))])
            if draft.program
            else draft.code
        )
        first = f"read {code}, which will run with your permissions; then " if draft.code else ""
        output.say(f"\nNext: {first}reprogrid run {draft.name}")


COMMANDS = {"new": new}
