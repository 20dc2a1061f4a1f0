"""From a failure that was seen to a signature that matches it, and no other."""

import re
from collections.abc import Collection

from reprogrid.ledger.record import AttemptRecord
from reprogrid.scenario.model import Failure

# Matches whatever a model can do wrong, except use memory, which takes a budget.
ANY_FAILURE = (
    Failure(kind="wrong-result"),
    Failure(kind="crash"),
    Failure(kind="hang"),
    Failure(kind="exception"),
)


def failure_of(
    attempt: AttemptRecord, tensor_names: Collection[str] = (), *, scripted: bool = False
) -> Failure | None:
    """None if the attempt left nothing to recognise it by."""
    if not attempt.symptoms:
        return None
    symptom = attempt.symptoms[0]
    stage = None if scripted else re.sub(r" \d+$", "", attempt.phase)
    if symptom.kind == "wrong-result" and not scripted:
        return Failure(kind="wrong-result")
    if symptom.kind == "crash":
        return Failure(kind="crash", signal=attempt.signal, phase=stage)
    if symptom.kind == "hang":
        return Failure(kind="hang", phase=stage)
    if symptom.kind == "invalid-access":
        return Failure(kind="invalid-access", log=re.escape(re.split("[ :]", symptom.signature)[-1]))
    if symptom.kind == "memory":
        # Growth has a size. Without one, the attempt reached its memory limit.
        return Failure(kind="memory", growth_mib=next((part.size / 2 for part in symptom.parts), None))
    stage = stage if attempt.exit_code else None  # an exception in a thread ends no phase
    pattern = stable_phrase(symptom.signature.partition(": ")[2], attempt.excerpt, tensor_names)
    return Failure(kind="exception", phase=stage, log=pattern) if pattern or not scripted else None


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
