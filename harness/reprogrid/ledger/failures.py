"""Which releases of one line show the same failure. Searches and reports draw their ranges by this."""

import re
from collections.abc import Iterable, Sequence
from itertools import combinations

from reprogrid.ledger.record import AttemptRecord, Record
from reprogrid.verdict.identity import FailureId, same_failure
from reprogrid.verdict.judge import ALSO
from reprogrid.verdict.matching import RecordedSymptom
from reprogrid.verdict.signature import normalise
from reprogrid.verdict.site import Site

Form = tuple[str, Site]

# Libraries are loaded at whole pages, so an address's last three digits are the same in every process.
_FRAME = re.compile(r"^#\d+ +0x[0-9a-f]*([0-9a-f]{3}) in (\S+) .* from (?:.*/)?([^/.\n-]+)[^/\n]*$", re.M)


def failure_id(attempt: AttemptRecord) -> FailureId:
    symptoms = attempt.symptoms or (RecordedSymptom(kind="", signature=attempt.signature or ""),)
    message = said(attempt) if symptoms[0].kind == "exception" else ""
    return FailureId(
        attempt.signature or symptoms[0].signature,
        symptoms,
        described=attempt.verdict == "reproduced",
        instruction=_instruction(attempt.native_stack, symptoms[0].site.library),
        raised=normalise(message.partition(": ")[0]) if message else "",
        message=message,
    )


def _instruction(stack: str, library: str) -> str:
    """Of the library's innermost frame, if that has no name. A report asks this of every attempt."""
    frames = _FRAME.finditer(stack) if library and " in ?? " in stack else ()
    first = next((each for each in frames if each[3] == library), None)
    return first[1] if first and first[2] == "??" else ""


def said(attempt: AttemptRecord) -> str:
    """The words of its deciding symptom, figures and all."""
    return attempt.summary.partition(ALSO)[0].partition(": ")[2]


def reproducing(record: Record) -> list[FailureId]:
    return [failure_id(each) for each in record.observations if each.verdict == "reproduced"]


def group_by_failure(releases: Sequence[Sequence[FailureId]]) -> list[int]:
    """For each release's failures, a number that is equal among releases with one failure.

    A release that fails in one way or another by chance has one failure, which joins those that show either.
    """
    examples: dict[Form, FailureId] = {}
    places: dict[Form, list[int]] = {}
    for place, failures in enumerate(releases):
        for form, failure in _best_located(failures).items():
            examples.setdefault(form, failure)
            places.setdefault(form, []).append(place)
    groups = list(range(len(releases)))

    def join(members: Iterable[int]) -> None:
        joined = {groups[place] for place in members}
        first = min(joined)
        groups[:] = [first if group in joined else group for group in groups]

    for members in places.values():
        join(members)
    vague = []
    for one, other in combinations(sorted(examples, key=_precision), 2):
        if same_failure(examples[one], examples[other], "builds"):
            if one[0] != other[0] or _precision(one) == _precision(other):
                join([places[one][0], places[other][0]])
            else:
                vague += [(abs(a - b), a, b) for a in places[one] for b in places[other]]
    # A crash without a stack is like any other. It joins the nearest alone, or it would make one of two.
    settled: set[int] = set()
    for _, place, located in sorted(vague):
        if place not in settled:
            settled |= {each for each, group in enumerate(groups) if group == groups[place]}
            join([place, located])
    return groups


def names(failures: Iterable[FailureId], ambiguous: Iterable[str] = ()) -> list[str]:
    """Each form of a failure once, for people. The `ambiguous` signatures are told with their sites."""
    return list(
        dict.fromkeys(
            f"{each.signature} at {each.site}"
            if each.signature in ambiguous and str(each.site)
            else each.signature
            for each in _best_located(failures).values()
            if each.signature
        )
    )


def _best_located(failures: Iterable[FailureId]) -> dict[Form, FailureId]:
    """An attempt without a stack adds nothing to one of the same signature that has it."""
    forms = {(each.symptoms[0].signature, each.site): each for each in failures}
    if len(forms) < 2:
        return forms
    best = {form[0]: _precision(form) for form in sorted(forms, key=_precision)}
    return {form: failure for form, failure in forms.items() if _precision(form) == best[form[0]]}


def _precision(form: Form) -> int:
    site = form[1]
    return 3 if site.functions else 2 if site.library else 1 if site.python or site.script_line else 0
