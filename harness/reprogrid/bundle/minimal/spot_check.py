"""A wrong result that takes large arrays, in one short file: seeded random arrays, and a few values."""

from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from reprogrid.bundle import values
from reprogrid.bundle.evidence import gather
from reprogrid.bundle.minimal.source import MOST_LINES, MinimalScript, Writer
from reprogrid.execution.host import Host
from reprogrid.execution.reference import reference_for
from reprogrid.formats.editor import candidate
from reprogrid.formats.literals import GENERATOR
from reprogrid.runners.arrays import load_step, save_steps
from reprogrid.runners.scratch import scratch
from reprogrid.support import cache

_SPOTS = 4
_OF_VALUES = {"values", "NaN"}


def spot_check(writer: Writer, host: Host) -> MinimalScript | None:
    """None unless the code fits, references agree on those arrays' outputs, and the SDK gets them wrong."""
    subject, row = writer.subject, writer.subject.cell.row
    # The wrong values of a race move, and a rule for whole rows cannot be held to single values.
    if (row.iterations or 0) > len(subject.inputs) or row.outputs or not _is_about_values(writer):
        return None
    # Of a sequence, the first wrong inference may well be wrong by itself.
    assert writer.evidence
    step = writer.evidence.differences[0].inference - 1
    cell = structs.replace(subject.cell, row=structs.replace(row, iterations=None))
    subject = replace(subject, cell=cell, inputs=[subject.inputs[step]], inline=True)
    drawn = replace(writer, subject=subject, expected=[writer.expected[step]], literal=True, stand_in=True)
    if not _fits(_spotted(drawn).plain()):
        return None
    # This is our own code, in which any text of the user's is a literal.
    source = "\n".join([GENERATOR, *drawn.model_and_inputs()])
    scope: dict[str, Any] = {"np": np}
    exec(source, scope)
    with scratch() as folder:
        (path := folder / subject.files["model"]).write_bytes(scope["model"])
        inputs = save_steps([scope["inputs"]], folder, "input")
        workload = structs.replace(candidate(subject.workload, path), key=cache.digest(source), inputs=inputs)
        reference = reference_for(subject.cell, workload, host)
        expected = list(map(load_step, reference.expected or ()))
        evidence = gather(subject.cell, workload, expected, 1, host) if expected else None
    drawn = replace(drawn, expected=expected, evidence=evidence)
    if not (evidence and _is_about_values(drawn)):
        return None
    code = _spotted(drawn).plain()
    return MinimalScript(code, True, replace(evidence, reference=reference.name)) if _fits(code) else None


def _is_about_values(writer: Writer) -> bool:
    kinds = {each.kind for each in writer.evidence.differences} if writer.evidence else set()
    return bool(kinds) and kinds <= _OF_VALUES


def _spotted(writer: Writer) -> Writer:
    evidence = writer.evidence
    assert evidence
    names = {each.output for each in evidence.differences}
    spots = {name: values.worst(evidence.actual[name], evidence.expected[name], _SPOTS) for name in names}
    return replace(writer, spots=spots)


def _fits(code: str) -> bool:
    return 0 < code.count("\n") <= MOST_LINES
