"""The versions that lie between a package's good and bad one, and an environment for each."""

from collections.abc import Collection

from reprogrid.environments import exact
from reprogrid.environments.pins import PYTHON, PYTHONS, Pin, Pinner, Pins, pin_of
from reprogrid.explain.mixes import Mixes
from reprogrid.support import versions
from reprogrid.support.errors import Uninstallable


def between(good: Pin, bad: Pin, pinner: Pinner) -> list[Pin]:
    """From the good one towards the bad one, so newest first for a downgrade. None is yanked."""
    if not (versions.is_version(good.version) and versions.is_version(bad.version)):
        return []
    if good.name == PYTHON:
        known = [Pin(PYTHON, each) for each in PYTHONS]
    else:
        listed = [each for each in pinner.releases(good.name) if not (each.by_name_only and each.pythons)]
        listed = [each for each in listed if not versions.is_pre_release(each.version)]
        known = [pin_of(good.name, each) for each in listed if _local(each.version) == _local(bad.version)]
        known = known or [pin_of(good.name, each) for each in listed if not _local(each.version)]
    start, end = _place(good), _place(bad)
    inside = [each for each in known if min(start, end) < _place(each) < max(start, end)]
    return inside if start < end else inside[::-1]


def with_version(base: Pins, pin: Pin, held: Collection[str], mixes: Mixes, pinner: Pinner) -> Pins:
    """`base` with that version. Another package moves only if it must, and those that are `held` never.

    Raises Uninstallable if there is no such environment.
    """
    mix = {**base, pin.name: pin}
    python, label = mix[PYTHON].version, f"{pin.name} {pin.version}"
    if misfits := [name for name in (pin.name, *held) if name in mix and not mix[name].fits(python)]:
        raise Uninstallable(f"{misfits[0]} {mix[misfits[0]].version} has no wheel for Python {python}")
    ends = [each[pin.name] for each in (mixes.good, mixes.bad) if pin.name in each]
    if not pin.pythons and all(each.pythons for each in ends):  # to compile it could take hours
        raise Uninstallable(f"{label} has no wheel for this platform")
    packages = [each for each in mix.values() if each.name != PYTHON and not each.own]
    own = {name: each for name, each in mix.items() if each.own}  # whose bounds are the upgrade's, not a need
    fixed = {pin.name, *held, *(each.name for each in packages if each.url or not each.pythons)}
    disputed = {other for _, other in mixes.tolerated}
    lock = exact.solve(
        label,
        [each.line if each.name in fixed else each.name for each in packages],
        python,
        pinner.listings.indexes,
        [f"--only-binary={each.name}" for each in packages if each.pythons],
        overrides=[each.line for each in packages if each.name in disputed],
        excluded=disputed - set(mix) | set(own),
        preferred=[f"{each.name}=={each.version}" for each in packages if not each.url],
    )
    return pinner.pins_in(lock, mix) | own


def _local(version: str) -> str:
    return version.partition("+")[2]


def _place(pin: Pin) -> tuple[object, ...]:
    return versions.sort_key(pin.version.partition("+")[0])[:3]
