"""Which Pythons of this machine can install a wheel, by its name."""

import re
from collections.abc import Iterable
from functools import cache

from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from reprogrid.scenario.sdk import Release

_MINORS = range(6, 16)  # of Python 3; uv installs for none older


def pythons_for(wheel_name: str, requires_python: str | None = None) -> set[str]:
    """The Pythons on this machine's platform that can install a wheel."""
    try:
        offered = parse_wheel_filename(wheel_name)[3]
    except InvalidWheelFilename:
        return set()
    try:
        allowed = SpecifierSet(requires_python or "")
    except InvalidSpecifier:
        allowed = SpecifierSet()
    minors: set[int] = set()
    for tag in offered:
        found = re.fullmatch(r"(cp|py)3(\d*)", tag.interpreter)
        if found and tag.platform in _platforms() and not tag.abi.endswith("t"):
            first = int(found[2] or 0)
            minors |= {n for n in _MINORS if n >= first} if found[1] == "py" or tag.abi == "abi3" else {first}
    return {f"3.{minor}" for minor in minors if minor >= _MINORS[0] and f"3.{minor}.99" in allowed}


def fitting_wheels(release: Release, pythons: Iterable[str | None]) -> dict[str, str]:
    """The SHA-256 of each of its wheels that one of these Pythons can install, by the wheel's name."""
    wanted, offered = set(pythons), zip(release.wheel_names, release.hashes, strict=False)
    return {name: sha256 for name, sha256 in offered if wanted & pythons_for(name)}


@cache
def _platforms() -> frozenset[str]:
    return frozenset({"any", *tags.platform_tags()})
