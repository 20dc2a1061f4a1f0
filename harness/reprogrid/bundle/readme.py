"""A bundle's README: a bug report that is ready to paste into the vendor's tracker."""

import platform
from collections.abc import Iterator, Sequence
from pathlib import Path

from reprogrid.bisect import releases as bisect
from reprogrid.bundle import packaging, timed, variables
from reprogrid.bundle.privacy import Masker
from reprogrid.devices.sysfs import cpu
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
    parts = [
        f"# {markdown_text(f'{bad.label}: {masker.text(row.title) or signature}')}",
        "## Symptom",
        markdown_text(signature),
    ]
    parts += [timed.table(figures, releases)] if figures else []
    parts += [
        markdown_block(scrubber(cell.folder)(output.strip())[-_SHOWN:]),
        *_notes(folder, case, reference, masker),
        *map(markdown_text, notes),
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
        *([markdown_block(timed.commands(releases)), timed.ALONE] if figures else []),
        markdown_block(_commands(releases)),
        "Exit status 0 is a pass, 1 is this failure, 125 is anything else.",
    ]
    if graph := masker.text(case.listing):
        parts += ["## Model", markdown_block(graph[:_SHOWN] + ("\n..." if len(graph) > _SHOWN else ""))]
    if original != reduced:
        parts += [markdown_text(f"Reduced from {original} to {reduced}.")]
    else:
        parts += ["Nothing was shrunk."]
    if stopped:
        parts += [f"It may not be minimal: {stopped}."]
    parts += [
        "## Environment",
        "\n".join(f"- {markdown_text(line)}" for line in _environment(case, releases, masker, threads)),
    ]
    return "\n\n".join(part.strip("\n") for part in parts) + "\n"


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


def _environment(case: Case, releases: packaging.Releases, masker: Masker, threads: int) -> Iterator[str]:
    cell, environment = case.cell, releases["bad"][1]
    processor = cpu(Path("/"))
    system = cell.image or platform.freedesktop_os_release().get("PRETTY_NAME", "Linux")
    numpy = environment.packages.get("numpy")
    yield f"{environment.label}, Python {environment.python_version or 'of its image'}" + (
        f", numpy {numpy}" if numpy else ""
    )
    yield f"{system} on {platform.machine()}"
    yield f"{processor.model} ({' '.join(processor.flags)})"
    yield f"device: {cell.device_model or cell.row.need.kind}; threads: {threads}"
    scrub, left_out = scrubber(cell.folder), variables.left_out(cell)
    for name, value in masker.data(cell.sdk.recipe.env | cell.release.source.env).items():
        own = " (a place on the reporter's machine: set your own)" if variables.own_paths(value) else ""
        yield f"{name} = {scrub(value)}{own}"
    for name, value in masker.data(cell.row.env | cell.row.options).items():
        if name not in left_out:
            yield f"{name} = {scrub(str(value))}"
    if cell.row.need.kind != "cpu":
        yield "If the repro has to be told which device to use, set REPROGRID_DEVICE_ID and …_ADDRESS."
