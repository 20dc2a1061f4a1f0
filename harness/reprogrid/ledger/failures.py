"""Which releases of one line show the same failure. Bisect and the reports draw their windows by this."""

from collections.abc import Iterable, Sequence
from itertools import combinations

from reprogrid.ledger.record import Attempt, Record


def reproducing(record: Record) -> list[Attempt]:
    return [each for each in record.observations if each.verdict == "reproduced"]


def group_by_failure(releases: Sequence[Sequence[Attempt]]) -> list[int]:
    """For each release's reproducing attempts, a number that is equal among releases with one failure.

    What one release shows by turns is one failure, so it joins the releases that show either form.
    """
    forms: dict[object, tuple[Attempt, list[int]]] = {}
    for place, attempts in enumerate(releases):
        for attempt in attempts:
            forms.setdefault(_form(attempt), (attempt, []))[1].append(place)
    links = [places for _, places in forms.values()]
    links += [[a[1][0], b[1][0]] for a, b in combinations(forms.values(), 2) if is_one_failure(a[0], b[0])]
    groups = list(range(len(releases)))
    for places in links:
        joined = {groups[place] for place in places}
        first = min(joined)
        groups = [first if group in joined else group for group in groups]
    return groups


def is_one_failure(one: Attempt, other: Attempt) -> bool:
    """Of two attempts that both match their scenario.

    Failures of different kinds both match only where the scenario lists each as a form of its bug: a read
    out of bounds gives wrong values on one release, and a crash on the next.
    """
    return _form(one) == _form(other) or _kinds(one).isdisjoint(_kinds(other))


def names(attempts: Iterable[Attempt]) -> list[str]:
    """Each form of a failure once, for people."""
    return list(dict.fromkeys(each.signature for each in attempts if each.signature))


def _form(attempt: Attempt) -> object:
    return attempt.signature


def _kinds(attempt: Attempt) -> set[str]:
    return {"crash" if attempt.signal else "other"}
