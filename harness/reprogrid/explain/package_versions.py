"""The versions that lie between a package's good and bad one, and an environment for each."""

from collections.abc import Collection
from dataclasses import dataclass

from reprogrid.environments import exact
from reprogrid.environments.pins import PYTHON, PYTHONS, Pin, Pinner, Pins, pin_of
from reprogrid.explain.mixes import Mixes, swapped
from reprogrid.support import versions
from reprogrid.support.errors import Uninstallable


@dataclass(frozen=True)
class PackageVersions:
    mixes: Mixes
    pinner: Pinner

    def between(self, good: Pin, bad: Pin) -> list[Pin]:
        """From the good one towards the bad one, so newest first for a downgrade. None is yanked."""
        if not (versions.is_version(good.version) and versions.is_version(bad.version)):
            return []
        if good.name == PYTHON:
            known = [Pin(PYTHON, each) for each in PYTHONS]
        else:
            listed = [
                pin_of(good.name, each)
                for each in self.pinner.releases(good.name)
                if not ((each.by_name_only and each.pythons) or versions.is_pre_release(each.version))
            ]
            known = [each for each in listed if _local(each.version) == _local(bad.version)]
            known = known or [each for each in listed if not _local(each.version)]
        start, end = _place(good), _place(bad)
        inside = [each for each in known if min(start, end) < _place(each) < max(start, end)]
        return inside if start < end else inside[::-1]

    def with_version(self, base: Pins, pin: Pin, held: Collection[str]) -> Pins:
        """`base` with that version. Another package moves only if it must, and those that are `held` never.

        Raises Uninstallable if there is no such environment.
        """
        mix = {**base, pin.name: pin}
        python, label = mix[PYTHON].version, f"{pin.name} {pin.version}"
        if misfits := [name for name in (pin.name, *held) if name in mix and not mix[name].fits(python)]:
            raise Uninstallable(f"{misfits[0]} {mix[misfits[0]].version} has no wheel for Python {python}")
        ends = [each[pin.name] for each in (self.mixes.good, self.mixes.bad) if pin.name in each]
        if not pin.pythons and all(each.pythons for each in ends):  # to compile it could take hours
            raise Uninstallable(f"{label} has no wheel for this platform")
        packages = [each for each in mix.values() if each.name != PYTHON and not each.own]
        # The bounds of the user's project are the upgrade's, and not a need.
        own = {name: each for name, each in mix.items() if each.own}
        fixed = {pin.name, *held, *(each.name for each in packages if each.url or not each.pythons)}
        disputed = {other for _, other in self.mixes.tolerated}
        lock = exact.solve(
            label,
            [each.line if each.name in fixed else each.name for each in packages],
            python,
            self.pinner.listings.indexes,
            [f"--only-binary={each.name}" for each in packages if each.pythons],
            overrides=[each.line for each in packages if each.name in disputed],
            excluded=disputed - set(mix) | set(own),
            preferred=[f"{each.name}=={each.version}" for each in packages if not each.url],
        )
        return self.pinner.pins_in(lock, mix) | own

    def put_back(self, base: Pins, name: str, source: Pins, held: Collection[str] = ()) -> Pins:
        """`base` with that package as `source` has it, or without it. Raises as `with_version` does."""
        if name in source:
            return self.with_version(base, source[name], held)
        return swapped(base, [name], source)


def _local(version: str) -> str:
    return version.partition("+")[2]


def _place(pin: Pin) -> tuple[object, ...]:
    return versions.sort_key(pin.version.partition("+")[0])[:3]
