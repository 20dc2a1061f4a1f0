"""From a change that shows a failure to the package and the version to blame. Nothing is run here."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, pairwise
from typing import Protocol

from reprogrid.environments.pins import PYTHON, Pin, Pins
from reprogrid.explain import culprits
from reprogrid.explain.culprits import MixOracle
from reprogrid.support import versions
from reprogrid.support.errors import Uninstallable
from reprogrid.verdict.parts import State

# How much likelier than a patch a major release, and a minor one, is to change behaviour.
_ODDS = (40, 8)


class StateOracle(MixOracle, Protocol):
    def state(self, mix: Pins) -> State: ...


class Versions(Protocol):
    def between(self, good: Pin, bad: Pin) -> list[Pin]: ...

    def with_version(self, base: Pins, pin: Pin, held: Collection[str]) -> Pins: ...


@dataclass(frozen=True)
class VersionEdge:
    """Two environments, of which only the second shows the failure."""

    package: str
    before: Pins
    after: Pins
    exact: bool = True  # no version lies between the two
    skipped: dict[str, Pins | str] = field(default_factory=dict)  # by version: its mix, or why there is none
    tied: tuple[str, ...] = ()  # packages that changed too, and do not run apart from it

    def version(self, pins: Pins) -> str | None:
        return pins[self.package].version if self.package in pins else None


def edge_of(
    name: str,
    good: Pins,
    bad: Pins,
    held: Collection[str],
    oracle: StateOracle,
    index: Versions,
    tried: Collection[str] = (),
) -> VersionEdge | None:
    """It is another package's, if a neighbour proves to be the cause. None if `good` fails after all."""
    inside = index.between(good[name], bad[name]) if name in good and name in bad else []
    built: dict[int, Pins | str] = {0: good, len(inside) + 1: bad}

    def mix_at(place: int) -> Pins | None:
        if place not in built:
            try:
                built[place] = index.with_version(bad, inside[place - 1], held)
            except Uninstallable as error:
                built[place] = error.cause
        return None if isinstance(found := built[place], str) else found

    if inside and not oracle.is_flaky:
        _likeliest_first([good[name], *inside, bad[name]], mix_at, oracle)
    links = [partial(mix_at, place) for place in range(len(inside) + 2)]
    found, tallies = culprits.first_bad(links, oracle, built)
    if found.last_good is None:
        return None
    before, after = mix_at(found.last_good), mix_at(found.first_bad)
    assert before and after
    moved = [
        each for each in sorted({*before, *after}) if each != name and before.get(each) != after.get(each)
    ]
    state, apart = _apart(name, before, after, oracle) if moved else ("good", before)
    if state == "bad":  # with this package's old version and its neighbours' new ones
        for other in (each for each in moved if each not in tried):
            rest = _swapped(apart, other, before)
            if oracle.state(rest) == "good":
                return edge_of(other, rest, apart, (), oracle, index, (*tried, name))
    return VersionEdge(
        name,
        before,
        after,
        exact=found.first_bad == found.last_good + 1,
        skipped={pin.version: built[n] for n, pin in enumerate(inside, 1) if tallies[n].skipped},
        tied=() if state == "good" else tuple(each for each in moved if each in before and each in after),
    )


def _apart(name: str, before: Pins, after: Pins, oracle: StateOracle) -> tuple[State, Pins]:
    """How it does without this one change, whatever the packages declare. Each keeps what it needs."""
    old = _swapped({**before, **after}, name, before)
    if (state := oracle.state(old) if _fits(old) else "skip") != "skip":
        return state, old
    new = _swapped({**after, **before}, name, after)
    return "good" if _fits(new) and oracle.state(new) == "bad" else "skip", old


def _swapped(pins: Pins, name: str, source: Pins) -> Pins:
    rest = {each: pin for each, pin in pins.items() if each != name}
    return rest | ({name: source[name]} if name in source else {})


def _fits(pins: Pins) -> bool:
    return all(each.fits(pins[PYTHON].version) for each in pins.values())


def _likeliest_first(chain: Sequence[Pin], mix_at: Callable[[int], Pins | None], oracle: StateOracle) -> None:
    """Halve the odds and not the count, until a version cannot be judged. Each step costs an install."""
    odds = [0, *accumulate(_odds(one.version, other.version) for one, other in pairwise(chain))]
    good, bad = 0, len(chain) - 1
    while bad - good > 1:
        middle = (odds[good] + odds[bad]) / 2
        place = min((abs(odds[each] - middle), each) for each in range(good + 1, bad))[1]
        state = oracle.state(mix) if (mix := mix_at(place)) else "skip"
        if state == "skip":
            return
        good, bad = (place, bad) if state == "good" else (good, place)


def _odds(one: str, other: str) -> int:
    numbers = [(*versions.split(each)[0], 0) for each in (one, other)]
    return next((odds for odds, a, b in zip(_ODDS, *numbers, strict=False) if a != b), 1)
