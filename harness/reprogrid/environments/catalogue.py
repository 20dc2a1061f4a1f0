"""Which releases of an SDK a specifier, a wheel, an interpreter or a freeze file means."""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments import interpreters, provenance, toolkits
from reprogrid.environments.listings import Listings
from reprogrid.environments.wheel_tags import pythons_for
from reprogrid.scenario.any_package import remedy_for_missing
from reprogrid.scenario.sdk import Release, Sdk, Source
from reprogrid.support import digests, versions
from reprogrid.support.errors import BadInput, Broken, ReprogridError

_FREEZE_FILES = (".txt", ".freeze", ".lock", ".yml", ".yaml", ".json", ".toml", ".in")


class Catalogue(Listings):
    def select(self, sdk: Sdk, specifier: versions.Specifier, device: str = "cpu") -> list[Release]:
        """The releases that a specifier takes in. Raises BadInput if a part of it takes in none."""
        chosen: dict[str, Release] = {}
        for part in versions.alternatives(specifier):
            if not (found := self.find(sdk, part, device)):
                raise BadInput(f"{sdk.name} has no release '{part}'", self.nearest(sdk, part, device))
            chosen |= {release.version: release for release in found}
        return sorted(chosen.values(), key=lambda release: versions.sort_key(release.version))

    def find(self, sdk: Sdk, wanted: str, device: str = "cpu") -> list[Release]:
        """What one specifier, wheel file or interpreter stands for; perhaps nothing."""
        if wanted in self.named:
            return [self.named[wanted](sdk)]
        if is_path(wanted):
            return self._once(
                (sdk.name, sdk.folder, wanted, device), lambda: self._from_path(sdk, wanted, device)
            )
        try:
            named = versions.named_version(wanted)
        except ValueError as error:
            raise BadInput(str(error), "A release may also be a wheel file or a Python's path.") from None
        here = [each for each in self._toolkits(sdk, device) if _is_meant(each, wanted, named)]
        if here and here[0].version == named:
            return here[:1]  # no channel need be asked
        # A release that is asked for but unknown may be newer than the cached listing.
        for refresh in (False, True):
            try:
                known = self.releases(sdk, device, refresh=refresh)
            except Broken as error:
                if not here:
                    raise
                self.warn(f"{error.cause}; using only the toolkits on this machine.")
                return sorted(here, key=lambda release: versions.sort_key(release.version))
            if found := [release for release in known if _is_meant(release, wanted, named)]:
                return self._without_local_builds(sdk, found, named) if named else found
        return []

    def _without_local_builds(self, sdk: Sdk, found: list[Release], named: str) -> list[Release]:
        """1.0 means 1.0+cu121 only where there is no plain 1.0, and never without a word."""
        plain = {release.version for release in found if "+" not in release.version}
        if "+" in named:
            return found
        found = [
            each for each in found if each.version in plain or each.version.partition("+")[0] not in plain
        ]
        if local := ", ".join(each.version for each in found if each.version not in plain):
            self.warn_once(f"{sdk.name} has no plain {named}; taking {local}.")
        return found

    def nearest(self, sdk: Sdk, wanted: str, device: str = "cpu") -> str:
        known = [release.version for release in self.releases(sdk, device) if not release.by_name_only]
        point = versions.sort_key(next((version for _, version in versions.clauses(wanted)), "0"))
        after = sum(versions.sort_key(version) < point for version in known)
        if sdk.is_package and not known:
            return f"It has no wheel for this platform. {remedy_for_missing(sdk)}"
        hint = f"The nearest are: {', '.join(known[max(0, after - 2) : after + 2])}." if known else ""
        return f"{hint} Or did you mean '{sdk.like}'?" if sdk.like else hint

    def _toolkits(self, sdk: Sdk, device: str) -> list[Release]:
        sources = [each for each in self._sources(sdk, device) if each.toolkit and not self.for_containers]
        return [release for source in sources for release in self._offered(source, sdk, refresh=False)]

    def _from_path(self, sdk: Sdk, given: str, device: str) -> list[Release]:
        path = Path(os.path.abspath(os.path.expanduser(given)))
        if is_list(given) and (path.exists() or ":" in given):
            from reprogrid.environments import customer

            return customer.from_file(sdk, given, device, self)
        if not path.exists():
            raise BadInput(f"{given}: no such file", "Give a version, a wheel file or a Python's path.")
        if path.suffix == ".whl":
            return self._from_wheel(sdk, path, device)
        if toolkit := next((each for each in sdk.recipe.sources if each.toolkit), None):
            return [toolkits.at(path, toolkit)]
        source = Source(interpreter=str(path / "bin/python" if path.is_dir() else path))
        release = interpreters.installed_release(source, sdk)
        if "PYTHONPATH" in sdk.recipe.env:  # the Python that was named must hold the SDK itself
            interpreters.describe(
                str(source.interpreter), sdk.recipe.module, sdk.recipe.env | {"PYTHONPATH": ""}
            )
        return [replace(release, version=f"{release.version.partition('+')[0]}+local.{release.digest[:12]}")]

    def _from_wheel(self, sdk: Sdk, path: Path, device: str) -> list[Release]:
        from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

        try:
            name, version, _, _ = parse_wheel_filename(path.name)
        except InvalidWheelFilename:
            raise BadInput(
                f"{path.name} is not a wheel's name", "Keep the name that its build gave it."
            ) from None
        if not zipfile.is_zipfile(path):
            raise BadInput(f"{path} is not a whole wheel", "Copy or build it again.")
        sources = [source for source in self._sources(sdk, device) if source.index]
        same = [source for source in sources if canonicalize_name(str(source.index)) == name]
        if not same and not (sources and name.startswith(sdk.name)):
            return []
        fitting = [source for source in same if versions.matches(source.releases or "*", version.public)]
        source = replace((fitting or same or sources)[0], index=name, releases=None)
        sha256 = digests.sha256(path)
        return [
            Release(
                version=f"{version.public}+wheel.{sha256[:12]}",
                source=source,
                pythons=tuple(sorted(pythons_for(path.name))),
                published=self._published(sdk, source, version.public),
                digest=sha256,
                wheel=str(path),
                built=provenance.built_at(path),
            )
        ]

    def _published(self, sdk: Sdk, source: Source, version: str) -> str | None:
        """A rebuilt old release needs its period's dependencies; a new one gets today's."""
        try:
            listed = self._offered(source, sdk, refresh=False)
        except ReprogridError:
            return None
        return next((release.published for release in listed if release.version == version), None)


def is_list(release: str) -> bool:
    return release.lower().endswith(_FREEZE_FILES)


def is_path(release: str) -> bool:
    return "/" in release or release.lower().endswith((".whl", *_FREEZE_FILES))


def unlisted(specifier: Sequence[str], error: ReprogridError) -> list[Release]:
    """Stands for releases that could not be listed, so that their cells say why and are not just absent."""
    return [Release(version=part, source=Source()).failing_with(error) for part in specifier]


def _is_meant(release: Release, wanted: str, named: str | None) -> bool:
    if named and versions.split(named) == versions.split(release.version):
        return True
    if named and versions.split(named)[1]:  # "1.0rc1" means that build, not 1.0
        return False
    return not release.by_name_only and versions.matches(wanted, release.version)
