"""What a scenario expects of a release. That is never evidence; it only says what is unexpected."""

from typing import Literal

from reprogrid.scenario.model import Row, many
from reprogrid.support import versions

Expectation = Literal["fails", "passes"]

_VERBS = {
    "crash": "crashes",
    "hang": "hangs",
    "exception": "raises an error",
    "wrong-result": "gives a wrong result",
    "memory": "uses too much memory",
    "invalid-access": "makes an invalid access",
    "slow": "is slow",
}


def expectation(row: Row, version: str) -> Expectation | None:
    if row.fails and versions.matches(row.fails, version):
        return "fails"
    if (
        versions.matches(row.passes, version)
        if row.passes
        else row.role == "control" or row.is_regression_test
    ):
        return "passes"
    return None


def reported(row: Row) -> str:
    """A row's expectations in words, such as "hangs on 2.05, fixed in 2.08"."""
    kinds = {failure.kind for failure in row.failures}
    verb = _VERBS[kinds.pop()] if len(kinds) == 1 else "fails"
    parts = [f"{verb} on {' and '.join(many(row.fails))}"] if row.fails else []
    for passing in many(row.passes):
        start = [version for sign, version in versions.clauses(passing) if sign in (">=", "==")]
        is_fix = row.fails and start and not versions.overlap(row.fails, f">={start[0]}")
        if is_fix and not any(part.startswith("fixed") for part in parts):
            parts.append(f"fixed in {start[0]}")
        else:
            parts.append(f"passes on {passing}")
    return ", ".join(parts)
