"""The compared parts of a command or a script, in a sign-off's terms."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from reprogrid.reports.markup import some
from reprogrid.signoff.result import Outcome
from reprogrid.support.text import one_line
from reprogrid.verdict.behaviour import PartOutcome, PartResult

_OUTCOMES: dict[PartOutcome, Outcome] = {
    "same": "passing",
    "fixed": "fixed",
    "still failing": "still-failing",
    "flaky": "flaky",
    "undecided": "not-measured",
}
FEW = 3  # of the checks that have one cause, so many are shown outside the page


def outcome_of(part: PartResult) -> Outcome | None:
    """None for a part that says nothing of the candidate. `left_out` names those."""
    if part.is_worse:
        return "regression" if part.kind in ("ending", "test", "process") else "drifted"
    return _OUTCOMES.get(part.outcome)


def left_out(parts: Sequence[PartResult]) -> Iterator[str]:
    by_reason = defaultdict(list)
    for each in parts:
        if each.outcome == "varies":
            by_reason["Varies from run to run"].append(each.part)
        elif each.outcome == "new":
            by_reason["Only the candidate has"].append(each.part)
        elif each.outcome == "not compared":
            by_reason[one_line(each.detail).rstrip(".") or "Not compared"].append(each.part)
    for reason, names in by_reason.items():
        yield f"{reason[0].upper()}{reason[1:]}: {some(names)}."
