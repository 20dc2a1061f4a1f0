"""From a change that shows a failure to the package and the version to blame. Nothing is run here."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from reprogrid.bisect import edges
from reprogrid.environments.pins import PYTHON, Pin, Pins
from reprogrid.explain.mixes import differing, swapped
from reprogrid.explain.package_versions import PackageVersions
from reprogrid.search.attempts import Tally
from reprogrid.search.build_tests import BuildTests, at_least_once
from reprogrid.search.parts import OnePart
from reprogrid.support import versions
from reprogrid.support.errors import Uninstallable
from reprogrid.verdict.parts import State

# How much likelier than a patch a major release, and a minor one, is to change behaviour.
_ODDS = (40, 8)


@dataclass(frozen=True)
class VersionEdge:
    """Two environments, of which only the second shows the failure."""

    package: str
    before: Pins
    after: Pins
    exact: bool  # no version lies between the two
    skipped: dict[str, str]  # versions that could not be judged, and why
    tied: tuple[str, ...]  # packages that changed too, and were not seen to be innocent
    confidence: float

    @property
    def last_good(self) -> str | None:
        return self.before[self.package].version if self.package in self.before else None

    @property
    def first_bad(self) -> str | None:
        return self.after[self.package].version if self.package in self.after else None


def version_edge(
    name: str, good: Pins, bad: Pins, held: Collection[str], tests: BuildTests[Pins], index: PackageVersions
) -> VersionEdge | None:
    """Among the package's versions between two mixes that have run. None if `good` is not good after all."""
    inside = index.between(good[name], bad[name]) if name in good and name in bad else []
    last = len(inside) + 1
    built: dict[int, Pins | str] = {0: good, last: bad}  # a mix, or why there is none

    def mix_at(place: int) -> Pins | None:
        if place not in built:
            try:
                built[place] = index.with_version(bad, inside[place - 1], held)
            except Uninstallable as error:
                built[place] = error.cause
        return None if isinstance(found := built[place], str) else found

    def tally(place: int) -> Tally:
        if place not in built:
            return Tally()
        return tests.tally(mix) if (mix := mix_at(place)) else Tally(other=1)

    def measure(steps: Sequence[edges.Step]) -> None:
        tests.measure([(mix, attempts) for place, attempts in steps if (mix := mix_at(place))])

    if inside and not tests.is_flaky:
        _likeliest_first([good[name], *inside, bad[name]], mix_at, tests)
    found = edges.search(last, *edges.along(range(last + 1), tally, measure))
    if found.last_good is None:
        return None
    before, after = mix_at(found.last_good), mix_at(found.first_bad)
    assert before and after
    skipped = {pin.version: built[place] for place, pin in enumerate(inside, 1) if tally(place).skipped}
    return VersionEdge(
        name,
        before,
        after,
        exact=found.first_bad == found.last_good + 1,
        skipped={it: why if isinstance(why, str) else tests.why_skipped(why) for it, why in skipped.items()},
        tied=tuple(each for each in differing(before, after) if each != name),
        confidence=found.confidence,
    )


def edge_of(
    name: str,
    good: Pins,
    bad: Pins,
    held: Collection[str],
    oracle: OnePart[Pins],
    index: PackageVersions,
    tried: Collection[str] = (),
) -> VersionEdge | None:
    """As `version_edge`, but another package's if a neighbour that changed too proves to be the cause."""
    if not (edge := version_edge(name, good, bad, held, oracle, index)) or not edge.tied:
        return edge
    before, after = edge.before, edge.after
    state, apart = _apart(name, before, after, oracle)
    if state == "bad":  # with this package's old version and its neighbours' new ones
        for other in (each for each in edge.tied if each not in tried):
            rest = swapped(apart, [other], before)
            if oracle.state(rest) == "good":
                return edge_of(other, rest, apart, (), oracle, index, (*tried, name))
    tied = () if state == "good" else tuple(each for each in edge.tied if each in before and each in after)
    return replace(edge, tied=tied)


def _apart(name: str, before: Pins, after: Pins, oracle: OnePart[Pins]) -> tuple[State, Pins]:
    """How it does without this one change, whatever the packages declare. Each keeps what it needs."""
    old = swapped({**before, **after}, [name], before)
    if (state := oracle.state(old) if _fits(old) else "skip") != "skip":
        return state, old
    new = swapped({**after, **before}, [name], after)
    return "good" if _fits(new) and oracle.state(new) == "bad" else "skip", old


def _fits(pins: Pins) -> bool:
    return all(each.fits(pins[PYTHON].version) for each in pins.values())


def _likeliest_first(
    chain: Sequence[Pin], mix_at: Callable[[int], Pins | None], tests: BuildTests[Pins]
) -> None:
    """Halve the odds and not the count, until a version cannot be judged. Each step costs an install."""
    odds = [0, *accumulate(_odds(one.version, other.version) for one, other in pairwise(chain))]
    good, bad = 0, len(chain) - 1
    while bad - good > 1:
        middle = (odds[good] + odds[bad]) / 2
        place = min((abs(odds[each] - middle), each) for each in range(good + 1, bad))[1]
        if not (mix := mix_at(place)) or (seen := at_least_once(mix, tests)).skipped:
            return
        good, bad = (good, place) if seen.failed else (place, bad)


def _odds(one: str, other: str) -> int:
    numbers = [(*versions.split(each)[0], 0) for each in (one, other)]
    return next((odds for odds, a, b in zip(_ODDS, *numbers, strict=False) if a != b), 1)
