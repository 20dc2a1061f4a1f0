"""The fields that records of the first release lack, read off the sentences that it wrote.

This is the only code that reads a summary, and those sentences can no longer change.
"""

import re

from msgspec.structs import replace

from reprogrid.ledger.record import Record
from reprogrid.verdict.verdicts import Cause

_MACHINE = re.compile(
    r"no space left|disk quota|TMPDIR is full|permission denied|read-only file|ended from outside"
    r"|died without a result|no result after",
    re.IGNORECASE,
)
_NETWORK = re.compile(
    r"failed to (?:fetch|download)|request failed|error sending request|timed out|network was disabled"
    r"|could not be queried|HTTP status|tcp connect|dns error",
    re.IGNORECASE,
)
_KEPT_STACK = "the native stack is from an earlier attempt"


def completed(record: Record) -> Record:
    if record.judge:
        return record
    reference = record.reference or ""
    attempts = [
        replace(
            each,
            stack_skipped=True,
            notes=tuple(note for note in each.notes if not note.startswith(_KEPT_STACK)),
        )
        if any(note.startswith(_KEPT_STACK) for note in each.notes)
        else each
        for each in record.observations
    ]
    return replace(
        record,
        error_cause=_cause(record) if record.verdict == "error" else None,
        uncompared=reference.removeprefix("none: ") if reference.startswith("none: ") else None,
        observations=tuple(attempts),
    )


def _cause(record: Record) -> Cause:
    name, summary = f"{record.sdk} {record.release}", record.summary
    if _MACHINE.search(summary):
        return "machine"
    if summary.startswith(f"{name} failed its smoke test") or any(
        each.verdict == "error" and each.phase == "import" for each in record.observations
    ):
        return "start"
    if re.match(r"\S.*? cannot import [\w.]+: ", summary):
        return "install"
    starts = (f"cannot install {name}:", f"cannot resolve {name}:", f"the dependencies of {name} cannot")
    return "install" if summary.startswith(starts) and not _NETWORK.search(summary) else "other"
