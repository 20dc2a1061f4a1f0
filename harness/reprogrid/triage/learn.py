"""From a failure that was seen to a signature that matches it, and no other."""

import re
from collections.abc import Collection

from reprogrid.ledger.record import Attempt
from reprogrid.scenario.model import Failure
from reprogrid.verdict.judge import ALSO

# Matches whatever a model can do wrong, except use memory, which takes a budget.
ANY_FAILURE = (
    Failure(kind="wrong-result"),
    Failure(kind="crash"),
    Failure(kind="hang"),
    Failure(kind="exception"),
)


def failure_of(
    attempt: Attempt, tensor_names: Collection[str] = (), *, scripted: bool = False
) -> Failure | None:
    """None if the attempt left nothing to recognise it by."""
    name = (attempt.signature or "").partition(ALSO)[0]
    stage = None if scripted else re.sub(r" \d+$", "", attempt.phase)
    if name.startswith("wrong") and not scripted:
        return Failure(kind="wrong-result")
    if attempt.signal:
        return Failure(kind="crash", signal=attempt.signal, phase=stage)
    if name.startswith("hang"):
        return Failure(kind="hang", phase=stage)
    if name.startswith("memory limit"):
        return Failure(kind="memory")
    lines = attempt.excerpt if name.startswith("exception") else attempt.excerpt.rstrip().rpartition("\n")[2]
    pattern = stable_phrase(name.partition(": ")[2], lines, tensor_names)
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
