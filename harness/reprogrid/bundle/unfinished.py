"""A bug report on a case as it was given, which stands until a bundle replaces it."""

import shlex
from pathlib import Path

from reprogrid.bisect.releases import RegressionRange, describe
from reprogrid.bundle import layout, system
from reprogrid.bundle.privacy import Masker
from reprogrid.ledger.privacy import scrubber
from reprogrid.ledger.record import Installed, Record
from reprogrid.reports.markup import markdown_block, markdown_text
from reprogrid.scenario.cell import Cell
from reprogrid.support.cache import write_atomically
from reprogrid.support.remedies import release_option
from reprogrid.support.text import one_line
from reprogrid.workloads.registry import kind_of

UNVERIFIED = "unverified"  # the folder of the smallest case that a search found


def command_in(target: Path, command: str, cell: Cell) -> str:
    """For the report's scenario, when run in the report's folder."""
    release = cell.release
    copy = Path(release.wheel).name if release.wheel else "requirements.txt" if release.pins else None
    build = f"./{copy}" if copy and (target / copy).exists() else release.version
    return f"reprogrid {command} {shlex.quote(f'./scenarios/{cell.scenario}')} {release_option(build)}"


def write_readme(
    target: Path, cell: Cell, record: Record, bad_range: RegressionRange | None, why: str
) -> None:
    attempt, mask, installed = (
        record.observations[-1],
        Masker.of([cell]).text,
        record.environment or Installed(),
    )
    subject = kind_of(cell.row).noun
    symptom = [f"There is no minimal repro: {scrubber(cell.folder)(why)}", record.summary]
    if record.reference and not record.uncompared:
        symptom.append(f"The outputs were compared with {record.reference}.")
    steps = [
        f"The scenario holds the whole {subject}, its inputs and the settings under which it fails.",
        markdown_block(command_in(target, "run", cell)),
    ]
    if (target / UNVERIFIED).exists():
        steps.append(f"`{UNVERIFIED}/` holds the smallest {subject} that the search found.")
    where = system.describe(cell, installed.python, installed.packages, record.hardware, cell.row.sdk_threads)
    parts: layout.Parts = {
        "symptom": [markdown_text(mask(each)) for each in symptom],
        "log": [
            markdown_block(mask(each)) for each in (attempt.excerpt, attempt.native_stack) if each.strip()
        ],
        "window": [layout.bullets(list(map(mask, describe(bad_range))))] if bad_range else [],
        "steps": steps,
        "environment": [layout.bullets(list(where))],
    }
    title = f"{system.name_of(cell)}: {one_line(mask(str(record.signature)), 160)}"
    write_atomically(target / layout.README, layout.render(cell.sdk.bug_form, title, parts).encode())
