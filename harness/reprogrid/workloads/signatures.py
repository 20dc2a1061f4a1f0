"""From a failure that was seen to a signature that matches it, and no other."""

import re
from collections.abc import Collection

from reprogrid.ledger.record import AttemptRecord
from reprogrid.scenario.model import Failure


def failure_of(attempt: AttemptRecord, tensor_names: Collection[str] = ()) -> Failure | None:
    """None if the attempt left nothing to recognise it by."""
    if not attempt.symptoms:
        return None
    symptom = attempt.symptoms[0]
    if symptom.kind == "crash":
        return Failure(kind="crash", signal=attempt.signal)
    if symptom.kind == "hang":
        return Failure(kind="hang")
    if symptom.kind == "invalid-access":
        return Failure(kind="invalid-access", log=re.escape(re.split("[ :]", symptom.signature)[-1]))
    if symptom.kind == "memory":
        # Growth has a size. Without one, the attempt reached its memory limit.
        return Failure(kind="memory", growth_mib=next((part.size / 2 for part in symptom.parts), None))
    pattern = stable_phrase(symptom.signature.partition(": ")[2], attempt.excerpt, tensor_names)
    return Failure(kind="exception", log=pattern) if pattern else None


def stable_phrase(identity: str, log: str, tensor_names: Collection[str] = ()) -> str | None:
    """A pattern for the longest run of plain words that an error's identity shares with its log.

    Numbers, paths and the names of tensors end a run: they change with the release, or as the model shrinks.
    """
    runs: list[list[str]] = [[]]
    for word in re.split(r"([^A-Za-z_\d' -]+| )", identity):
        if re.fullmatch(r"[A-Za-z][A-Za-z'-]*", word) and word not in (*tensor_names, "N", "PATH", "ADDRESS"):
            runs[-1].append(word)
        elif word.strip():
            runs.append([])
    for run in sorted(runs, key=lambda run: len(" ".join(run)), reverse=True):
        if run and " ".join(run) in log:
            return " ".join(run)
    return None
