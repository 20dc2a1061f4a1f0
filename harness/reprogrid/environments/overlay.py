"""Packages from the index on top of an SDK from conda-forge, without the index's own build of that SDK."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import Specifier
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from reprogrid.environments import conda, resolution
from reprogrid.environments.resolution import Lock
from reprogrid.environments.wheels import zipped
from reprogrid.scenario.model import many
from reprogrid.scenario.package import parse_requirement
from reprogrid.scenario.sdk import Release, Source
from reprogrid.support import versions
from reprogrid.support.errors import Uninstallable

BUILD = "pypi_0"  # conda's own build string for a package that pip installed


def split(source: Source, requires: Sequence[str], python: str) -> tuple[list[str], list[str]]:
    """A row's requirements, as specs for the channel and lines for the index."""
    specs, lines = [], []
    for line in resolution.without_excluded(requires, source):
        wanted = parse_requirement(line)
        if not (wanted and (name := source.channel_names.get(wanted.name))):
            lines.append(line)
        elif not wanted.marker or wanted.marker.evaluate(_markers(python)):
            specs.append(f"{name} {','.join(sorted(map(_for_conda, wanted.specifier))) or '*'}")
    return specs, lines


def resolve(
    request: resolution.ResolutionRequest, packages: Sequence[conda.CondaPackage], lines: Sequence[str]
) -> Lock:
    """What the index must add. If that takes in one of `channel_names`, the channel must be asked again."""
    release = request.release
    names, have = release.source.channel_names, {each.name: each.version for each in packages}
    python = versions.minor(have["python"])
    sdk = next(name for name in names if names[name] == release.source.conda)
    linked = {name: have[names[name]] for name in names if names[name] in have}
    installed = _distributions(packages)
    asked = set(map(resolution.name_in, lines))
    kept = [f"{name}=={version}" for name, version in installed.items() if name not in {*asked, *linked}]
    with tempfile.TemporaryDirectory(prefix="reprogrid-uv-") as scratch:
        wheels = {name: _empty_wheel(Path(scratch), name, version) for name, version in linked.items()}
        as_wheel = Release(
            version=release.version,
            source=Source(index=sdk, exclude=many(release.source.exclude)),
            pythons=(python,),
            published=release.published,
            wheel=str(wheels.pop(sdk)),
        )

        def attempt(fixed: Mapping[str, Path], constraints: Sequence[str]) -> Lock:
            stand_ins = [f"{name} @ {wheel.as_uri()}" for name, wheel in fixed.items()]
            on_top = replace(request, release=as_wheel, python=python, requires=[*lines, *stand_ins])
            lock = resolution.Resolver(on_top, constraints).resolve()
            same = [name for name, each in lock.packages.items() if _is(each, (installed | linked).get(name))]
            return _without(lock, {sdk, *fixed, *same})

        # Change as little as can be of what the channel chose.
        for constraints in (kept, []):
            try:
                return attempt(wheels, constraints)
            except Uninstallable:
                continue
        return attempt({}, [])


def specs_for(lock: Lock, source: Source, packages: Sequence[conda.CondaPackage]) -> list[str]:
    """The channel's builds of what the index may not supply: torchvision, say, or an older numpy."""
    have = {each.name for each in packages}
    return [
        f"{name} {'.'.join(package['version'].split('.')[:2])}.*" if name in have else name
        for given, package in lock.packages.items()
        if (name := source.channel_names.get(given))
    ]


def _markers(python: str) -> dict[str, str]:
    return {"python_version": python, "python_full_version": f"{python}.99"}


def _for_conda(clause: Specifier) -> str:
    """Neither +cu121 nor the .post104 of a conda build's own metadata is part of its version there."""
    operator, version = clause.operator[:2], re.sub(r"(\.post\d+)?(\+.*)?$", "", clause.version)
    return version if operator == "==" and version.endswith("*") else operator + version


def _distributions(packages: Sequence[conda.CondaPackage]) -> dict[str, str]:
    """The Python packages among them. conda's tzdata, for one, is not the index's."""
    found = {}
    for each in packages:
        if "py" in each.file.rpartition("-")[2] and each.name[0].isalnum():
            try:
                found[str(canonicalize_name(each.name))] = str(Version(each.version))
            except InvalidVersion:
                continue
    return found


def _is(package: resolution.Package, version: str | None) -> bool:
    return version is not None and package.get("version") == version and "wheels" in package


def _empty_wheel(folder: Path, name: str, version: str) -> Path:
    """Tells uv which version there is, so that others' bounds on it hold and nothing it needs is fetched."""
    stem = f"{name.replace('-', '_')}-{version}"
    files = {
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".encode(),
        f"{stem}.dist-info/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    (path := folder / f"{stem}-py3-none-any.whl").write_bytes(zipped(stem, files))
    return path


def _without(lock: Lock, names: set[str]) -> Lock:
    text = lock.edited(lambda name, table: "" if name in names else table)
    return replace(lock, text=text, undated=tuple(n for n in lock.undated if n not in names))
