"""reprogrid report"""

import gc
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from reprogrid.cli import options, output
from reprogrid.cli.report_files import require_replaceable, write_report
from reprogrid.support.errors import BadInput

if TYPE_CHECKING:
    from reprogrid.reports.report import LedgerReport

_ENDINGS = {
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".markdown": "markdown",
    ".xml": "junit",
    ".json": "json",
    ".txt": "text",
}


def report(
    chosen: Annotated[
        Literal["html", "markdown", "junit", "json"] | None,
        typer.Option("--format", help="Default: by the ending of -o, or else a grid for the terminal."),
    ] = None,
    path: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="PATH", help="Default: standard output.")
    ] = None,
    results: options.Results = None,
) -> None:
    """Show the ledger: its results, its sign-offs and the open waivers.

    Exits with 0 once the report is written, whatever it says: `run` and `signoff` are the gates.
    """
    from reprogrid.cli.settings import ledgers
    from reprogrid.reports.report import load_report, warnings
    from reprogrid.scenario.project import Project

    path = None if path == Path("-") else path
    form = _format(chosen, path)
    if path:
        require_replaceable(path)
    project = Project()
    # Records hold no cycles, so the collector would walk a large ledger again and again for nothing.
    gc.disable()
    found = load_report(project, *ledgers(project, results))
    parts = _render(found, form, path)
    if path:
        write_report(path, parts)
        output.note(f"Wrote the report to {path}")
    elif form == "text":
        output.write(b"".join(parts).decode().rstrip("\n"), sys.stdout)
        return
    else:
        sys.stdout.buffer.writelines(parts)
        sys.stdout.buffer.flush()
    for warning in warnings(found):
        output.note(f"warning: {warning}")


def _format(chosen: str | None, path: Path | None) -> str:
    from reprogrid.ledger.write import CELLS

    if path is None:
        return chosen or "text"
    if path.is_dir():
        raise BadInput(f"{path} is a folder", f"Give -o a file, such as {path / 'report.html'}.")
    if path.name == CELLS:
        raise BadInput(f"{CELLS} is the name of the ledger's own files", "Give -o another name.")
    if form := chosen or _ENDINGS.get(path.suffix.lower()):
        return form
    raise BadInput(
        f"cannot tell the format from the name {path}",
        "Give --format, or end it in .html, .md, .xml, .json or .txt.",
    )


def _render(found: "LedgerReport", form: str, path: Path | None) -> Iterable[bytes]:
    from reprogrid.reports import as_html, as_json, as_junit, as_markdown, as_text

    if form == "html":
        return as_html.render(found, path.parent if path else Path())
    if form == "text":
        return as_text.render(found) if path else as_text.render(found, output.width(), output.wants_colour())
    return {"markdown": as_markdown.render, "junit": as_junit.render, "json": as_json.render}[form](found)


COMMANDS = {"report": report}
