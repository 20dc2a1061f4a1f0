"""Mixes of a good and a bad environment that keep to what their packages declare."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from graphlib import TopologicalSorter

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from reprogrid.environments.pins import PYTHON, Pin, Pins
from reprogrid.support.text import one_line

Change = tuple[str, ...]  # packages that can only change together; mostly one
Conflict = tuple[str, str]  # a package, and another of which it does not get what it requires
# As Python and pytest show the frame.
_WHILE_IMPORTING = re.compile(r"site-packages/(?!_?pytest/|pluggy/)\S+(?:, line \d+,|:\d+:) in <module>")


class Mixes:
    def __init__(self, good: Pins, bad: Pins, requirements: Mapping[Pin, Sequence[Requirement]]) -> None:
        self.good, self.bad, self._requirements = good, bad, requirements
        self.changed = differing(good, bad)
        # pip installs what conflicts, and people run it. So a mix may have the conflicts of either file.
        self.tolerated = self._conflicts(good) | self._conflicts(bad)
        self._brings = self._transitive(self._needs())

    def changes(self) -> list[Change]:
        """In an order in which each comes after those that it needs."""
        together = {
            name: tuple(each for each in sorted(brought) if name in self._brings[each])
            for name, brought in self._brings.items()
        }
        graph = {
            change: sorted({together[each] for each in self._brings[name]} - {change})
            for name, change in together.items()
        }
        return list(TopologicalSorter(graph).static_order())

    def brought(self, changes: Iterable[Change]) -> set[str]:
        """Their packages, and all that must change with them."""
        return {each for change in changes for name in change for each in self._brings[name]}

    def mix(self, names: Iterable[str]) -> Pins:
        """The good environment, with these packages as the bad one has them."""
        return swapped(self.good, set(names), self.bad)

    def _conflicts(self, pins: Pins) -> set[Conflict]:
        return {(name, other) for name, pin in pins.items() for other in self._unmet(pin, pins)}

    def _unmet(self, pin: Pin, pins: Pins) -> list[str]:
        unmet = [
            each.name for each in self._requirements.get(pin, ()) if not _meets(pins.get(each.name), each)
        ]
        return unmet if pin.fits(pins[PYTHON].version) else [*unmet, PYTHON]

    def _needs(self) -> dict[str, set[str]]:
        needs = {name: {name} for name in self.changed}
        for name in self.changed:
            for other in self._unmet(self.bad[name], self.good) if name in self.bad else ():
                if other in needs and (name, other) not in self.tolerated:
                    needs[name].add(other)
            # The old version of this one rules out the new version of another.
            for other in self._unmet(self.good[name], self.bad) if name in self.good else ():
                if other in needs and (name, other) not in self.tolerated:
                    needs[other].add(name)
        return needs

    @staticmethod
    def _transitive(needs: Mapping[str, set[str]]) -> dict[str, set[str]]:
        reached = {}
        for name in needs:
            found = [name]
            for each in found:  # which grows
                found += needs[each].difference(found)
            reached[name] = set(found)
        return reached


def differing(one: Pins, other: Pins) -> list[str]:
    return [name for name in sorted({*one, *other}) if one.get(name) != other.get(name)]


def swapped(pins: Pins, names: Collection[str], source: Pins) -> Pins:
    """With these packages as `source` has them, or without those that it lacks."""
    kept = {name: pin for name, pin in pins.items() if name not in names}
    return kept | {name: pin for name, pin in source.items() if name in names}


def fails_to_import(log: str) -> bool:
    """An old version that is put back may not load beside its new neighbours, which are not to blame."""
    return bool(_WHILE_IMPORTING.search(log))


def describe_mix(good: Pins, mix: Pins) -> str:
    changed = [f"{name} {pin.version}" for name, pin in sorted(mix.items()) if good.get(name) != pin]
    return one_line(", ".join([*changed, *(f"no {name}" for name in good if name not in mix)]), 200)


def _meets(pin: Pin | None, requirement: Requirement) -> bool:
    try:
        return pin is not None and requirement.specifier.contains(Version(pin.version), prereleases=True)
    except InvalidVersion:
        return True
