"""A bundle's README: a bug report that is ready to paste into the vendor's tracker."""

import platform
from collections.abc import Iterator
from pathlib import Path

from reprogrid.bisect import releases as bisect
from reprogrid.bundle import packaging
from reprogrid.devices.sysfs import cpu
from reprogrid.formats.case import Case
from reprogrid.ledger.privacy import scrubber
from reprogrid.reports.markup import markdown_block, markdown_text

_SHOWN = 4000  # characters of the graph, and of the output


def compose(
    folder: Path,
    case: Case,
    releases: packaging.Releases,
    signature: str,
    output: str,
    reference: str | None,
    window: bisect.Window | None,
    original: str,
    stopped: str | None,
) -> str:
    cell, row = case.cell, case.cell.row
    bad = releases["bad"][1]
    parts = [
        f"# {markdown_text(f'{bad.label}: {row.title or signature}')}",
        "## Symptom",
        markdown_text(signature),
    ]
    parts += [
        markdown_block(scrubber(cell.folder)(output.strip())[-_SHOWN:]),
        *_notes(folder, case, reference),
    ]
    parts += [
        "## Releases",
        f"This repro fails on {markdown_text(bad.label)}"
        + (
            f" and passes on {markdown_text(releases['good'][1].label)}."
            if "good" in releases
            else ". No release is known to pass it."
        ),
    ]
    if window:
        facts = "\n".join(f"- {line}" for line in bisect.describe(window))
        parts += [f"With the model as it was reported:\n\n{facts}"]
    parts += [
        "## To reproduce",
        markdown_block(_commands(releases)),
        "Exit status 0 is a pass, 1 is this failure, 125 is anything else.",
    ]
    if graph := case.listing:
        parts += ["## Model", markdown_block(graph[:_SHOWN] + ("\n..." if len(graph) > _SHOWN else ""))]
    if original != str(case):
        parts += [markdown_text(f"Reduced from {original} to {case}.")]
    if stopped:
        parts += [f"It may not be minimal: {stopped}."]
    parts += [
        "## Environment",
        "\n".join(f"- {markdown_text(line)}" for line in _environment(case, releases)),
    ]
    return "\n\n".join(part.strip("\n") for part in parts) + "\n"


def _notes(folder: Path, case: Case, reference: str | None) -> Iterator[str]:
    row = case.cell.row
    if (folder / "expected.npz").exists():
        origin = markdown_text(reference or "the original report")
        yield f"`expected.npz` holds the outputs that are compared with, from {origin}."
    for failure in row.failures:
        if failure.frame:
            yield f"The stack goes through {markdown_text(failure.frame)}. `repro.py` checks that with gdb."
    if case.cell.compiled_with:
        yield f"It was seen with the graph compiled by {markdown_text(case.cell.compiled_with.version)}."
    if row.source:
        yield f"See also {markdown_text(row.source)}."


def _commands(releases: packaging.Releases) -> str:
    release, environment = releases["bad"]
    if release.source.index:
        return (
            f"python{packaging.python_of(environment)} -m venv env\n"
            "env/bin/pip install --no-deps -r requirements.txt\n"
            f"env/bin/python repro.py\n\n# or, for {' and '.join(releases)}:\ntox"
        )
    install = (
        "conda create -y -p env -c conda-forge --file requirements.txt\nenv/bin/"
        if release.source.conda
        else ""
    )
    return f"{install}python3 repro.py"


def _environment(case: Case, releases: packaging.Releases) -> Iterator[str]:
    cell, environment = case.cell, releases["bad"][1]
    processor = cpu(Path("/"))
    system = cell.image or platform.freedesktop_os_release().get("PRETTY_NAME", "Linux")
    numpy = environment.packages.get("numpy")
    yield f"{environment.label}, Python {environment.python_version or 'of its image'}" + (
        f", numpy {numpy}" if numpy else ""
    )
    yield f"{system} on {platform.machine()}"
    yield f"{processor.model} ({' '.join(processor.flags)})"
    yield f"device: {cell.device_model or cell.row.need.kind}; threads: {cell.row.sdk_threads}"
    for name, value in (cell.row.env | cell.row.options).items():
        yield f"{name} = {value}"
