"""A bundle's README: a bug report that is ready to paste into the vendor's tracker."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from reprogrid.bisect import releases as bisect
from reprogrid.bundle import layout, packaging, system, timed
from reprogrid.bundle.forms import form_of
from reprogrid.bundle.privacy import Masker
from reprogrid.formats.case import Case
from reprogrid.ledger.privacy import scrubber
from reprogrid.reports.markup import markdown_block, markdown_text

_SHOWN = 4000  # characters of the graph, and of the output


def compose(
    folder: Path,
    case: Case,
    releases: packaging.Releases,
    masker: Masker,
    signature: str,
    output: str,
    reference: str | None,
    notes: Sequence[str],
    window: bisect.Window | None,
    original: str,
    stopped: str | None,
    figures: timed.Timed | None = None,
) -> str:
    cell, row = case.cell, case.cell.row
    bad, threads = releases["bad"][1], figures.measure.threads if figures else row.sdk_threads
    # Secrets go first: they could not be found in a text that is escaped or cut short.
    signature, output, original, reduced = map(masker.text, (signature, output, original, str(case)))
    known = (
        f" and passes on {markdown_text(releases['good'][1].label)}."
        if "good" in releases
        else ". No release is known to pass it."
    )
    graph = masker.text(case.listing)
    parts: layout.Parts = {
        "symptom": [
            markdown_text(signature),
            *_notes(folder, case, reference, masker),
            *map(markdown_text, notes),
        ],
        "values": [timed.table(figures, releases)] if figures else [],
        "log": [markdown_block(scrubber(cell.folder)(output.strip())[-_SHOWN:])],
        "window": [
            f"This repro fails on {markdown_text(bad.label)}{known}",
            *(["As it was reported:", layout.bullets(list(bisect.describe(window)))] if window else []),
        ],
        "steps": [
            *([markdown_block(timed.commands(releases)), timed.ALONE] if figures else []),
            markdown_block(_commands(releases)),
            "Exit status 0 is a pass, 1 is this failure, 125 is anything else.",
        ],
        "model": [
            graph and markdown_block(graph[:_SHOWN] + ("\n..." if len(graph) > _SHOWN else "")),
            markdown_text(f"Reduced from {original} to {reduced}.")
            if original != reduced
            else "Nothing was shrunk.",
            f"It may not be minimal: {stopped}." if stopped else "",
        ],
        "environment": [
            layout.bullets(list(system.describe(cell, bad.python_version, bad.packages, None, threads)))
        ],
    }
    return layout.render(form_of(cell.sdk), f"{bad.label}: {masker.text(row.title) or signature}", parts)


def _notes(folder: Path, case: Case, reference: str | None, masker: Masker) -> Iterator[str]:
    row = case.cell.row
    if (folder / "expected.npz").exists():
        origin = markdown_text(reference or "the original report")
        yield f"`expected.npz` holds the outputs that are compared with, from {origin}."
    for failure in row.failures:
        if failure.frame:
            yield (
                f"The stack goes through {markdown_text(failure.frame)}. "
                "`repro.py` checks that with gdb, unless it is given `--no-frame`."
            )
    if case.cell.compiled_with:
        yield f"It was seen with the graph compiled by {markdown_text(case.cell.compiled_with.version)}."
    if row.source:
        yield f"See also {markdown_text(masker.text(row.source))}."


def _commands(releases: packaging.Releases) -> str:
    release, environment = releases["bad"]
    lines, python = [], "env/bin/python"
    if release.source.index:
        lines += [f"python{packaging.python_of(environment)} -m venv env"]
        lines += ["env/bin/pip install --no-deps -r requirements.txt"]
    elif release.source.conda:
        lines += ["conda create -y -p ./env -c conda-forge --file requirements.txt"]
    else:
        lines, python = [f"# With a Python that has {environment.label}:"], "python3"
    if release.source.libpython:
        lines += ["# The SDK links libpython, which must be on the library path."]
    if packaging.has_libraries(environment):
        lines += ["conda create -y -p ./libraries -c conda-forge --no-deps --file libraries.txt"]
        lines += ['export LD_LIBRARY_PATH="$PWD/libraries/lib:$LD_LIBRARY_PATH"']
    lines += [f"{python} repro.py"]
    if release.source.index:
        lines += ["", f"# or, for {' and '.join(releases)}:", "tox"]
    elif "good" in releases:
        good, other = releases["good"]
        lines += [
            "",
            f"# With one that has {other.label}:",
            f"REPROGRID_RELEASE={good.version} python3 repro.py",
        ]
    return "\n".join(lines)
