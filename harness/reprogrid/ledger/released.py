"""The fields that records of the first release lack, read off the sentences that it wrote.

This is the only code that reads a summary, and those sentences can no longer change.
"""

import re

from msgspec.structs import replace

from reprogrid.ledger.record import AttemptRecord, Record
from reprogrid.verdict.matching import Part, RecordedSymptom
from reprogrid.verdict.verdicts import FAILED, Cause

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
# By how a signature starts. Any other is an exception's.
_KINDS = {"SIG": "crash", "signal": "crash", "hang": "hang", "memory": "memory", "wrong": "wrong-result"}
_FURTHER = re.compile(r"; also (?=(?:SIG|signal|hang|memory|wrong|exception|exit status)[\w -]* in )")


def completed(record: Record) -> Record:
    if record.judge:
        return record
    reference = record.reference or ""
    return replace(
        record,
        error_cause=_cause(record) if record.verdict == "error" else None,
        uncompared=reference.removeprefix("none: ") if reference.startswith("none: ") else None,
        observations=tuple(map(_completed_attempt, record.observations)),
    )


def _completed_attempt(attempt: AttemptRecord) -> AttemptRecord:
    notes = tuple(note for note in attempt.notes if not note.startswith(_KEPT_STACK))
    signatures = _FURTHER.split(attempt.signature) if attempt.signature and attempt.verdict in FAILED else ()
    return replace(
        attempt,
        notes=notes,
        stack_skipped=attempt.stack_skipped or notes != attempt.notes,
        symptoms=attempt.symptoms or tuple(_symptom(each, attempt) for each in signatures),
    )


def _symptom(signature: str, attempt: AttemptRecord) -> RecordedSymptom:
    """It has no site, since those records do not say which frames are the script's. That fits any site."""
    kind = next((kind for start, kind in _KINDS.items() if signature.startswith(start)), "exception")
    if kind in ("crash", "hang"):
        signature = signature.partition(", at ")[0]  # the scenario's `frame`
    parts = (Part(kind="growth", size=attempt.growth_mib),) if signature.startswith("memory growth") else ()
    return RecordedSymptom(kind=kind, signature=signature, parts=parts)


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
