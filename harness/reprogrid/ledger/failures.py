"""Which releases of one line show the same failure. Bisect and the reports draw their windows by this."""

from collections.abc import Iterable, Sequence
from itertools import combinations

from reprogrid.ledger.record import Attempt, Record
from reprogrid.verdict.likeness import same_failure
from reprogrid.verdict.site import Site

Form = tuple[str | None, Site | None]  # records of the first release have no site


def reproducing(record: Record) -> list[Attempt]:
    return [each for each in record.observations if each.verdict == "reproduced"]


def group_by_failure(releases: Sequence[Sequence[Attempt]]) -> list[int]:
    """For each release's failed attempts, a number that is equal among releases with one failure.

    What one release shows by turns is one failure, so it joins the releases that show either form.
    """
    examples: dict[Form, Attempt] = {}
    places: dict[Form, list[int]] = {}
    for place, attempts in enumerate(releases):
        for form, attempt in _best_located(attempts).items():
            examples.setdefault(form, attempt)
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
        if is_one_failure(examples[one], examples[other]):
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


def is_one_failure(one: Attempt, other: Attempt) -> bool:
    """Of two attempts that both match their scenario.

    Failures of different kinds both match only where the scenario lists each as a form of its bug: a read
    out of bounds gives wrong values on one release, and a crash on the next.
    """
    if one.signature == other.signature:
        return same_failure(one.symptoms, other.symptoms)
    if one.symptoms and other.symptoms:
        return one.symptoms[0].kind != other.symptoms[0].kind
    return bool(one.signal) != bool(other.signal)


def names(attempts: Iterable[Attempt], ambiguous: Iterable[str | None] = ()) -> list[str]:
    """Each form of a failure once, for people. The `ambiguous` signatures are told with their sites."""
    return list(
        dict.fromkeys(
            f"{signature} at {site}" if signature in ambiguous and site and str(site) else signature
            for signature, site in _best_located(attempts)
            if signature
        )
    )


def _best_located(attempts: Iterable[Attempt]) -> dict[Form, Attempt]:
    """An attempt without a stack adds nothing to one of the same signature that has it."""
    forms = {(each.signature, each.symptoms[0].site if each.symptoms else None): each for each in attempts}
    if len(forms) < 2:
        return forms
    best = {form[0]: _precision(form) for form in sorted(forms, key=_precision)}
    return {form: attempt for form, attempt in forms.items() if _precision(form) == best[form[0]]}


def _precision(form: Form) -> int:
    site = form[1] or Site()
    return 3 if site.functions else 2 if site.library else 1 if site.python or site.script_line else 0
