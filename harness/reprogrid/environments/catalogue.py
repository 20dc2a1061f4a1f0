"""Which releases of an SDK there are, and which of them a specifier means."""

import os
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from reprogrid.environments import conda, index_settings, interpreters, toolkits
from reprogrid.environments.indexes import Indexes
from reprogrid.scenario.model import many
from reprogrid.scenario.sdk import Release, Sdk, Source
from reprogrid.support import cache, digests, versions
from reprogrid.support.concurrency import Once
from reprogrid.support.errors import BadInput, Blocked, Broken, ReprogridError

FRESH_SECONDS = 3600
_FREEZE_FILES = (".txt", ".freeze", ".lock", ".yml", ".yaml", ".json")


class _Listing(Struct, frozen=True):
    settings: str  # a digest, since addresses may hold passwords
    fetched: float
    releases: list[Release]


class _NeverAnswered(Broken):
    """A lab may reach only one of the places that have a variant's builds."""


class Catalogue:
    def __init__(self, project: Path, warn: Callable[[str], None] = lambda _: None) -> None:
        self._project, self.warn = project, warn
        self._once = Once()
        self.fresh = False  # nothing that an earlier run learnt from an index or channel is trusted
        self.for_containers = False  # which cannot use a toolkit of this machine
        self.is_offline = False  # one has failed to answer

    @property
    def indexes(self) -> Indexes:
        return self._once("indexes", lambda: index_settings.configured(self._project))

    def releases(self, sdk: Sdk, device: str = "cpu", *, refresh: bool = False) -> list[Release]:
        """Every release for that kind of device, oldest first. Of two sources, the earlier wins."""
        found: dict[str, Release] = {}
        silent: list[_NeverAnswered] = []
        sources = self._sources(sdk, device)
        for source in sorted(sources, key=lambda each: self.for_containers and bool(each.toolkit)):
            try:
                for release in self._offered(source, sdk, refresh):
                    found.setdefault(release.version, release)
            except _NeverAnswered as error:
                silent.append(error)
        if silent and not found:
            raise Broken(silent[-1].cause, silent[-1].remedy)
        for text in (f"{error.cause}; taking {sdk.name} from its other sources alone." for error in silent):
            self._once(text, partial(self.warn, text))
        return list(_chained(sorted(found.values(), key=lambda release: versions.sort_key(release.version))))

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
        if is_path(wanted):
            return self._once((sdk.folder, wanted, device), lambda: self._from_path(sdk, wanted, device))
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
            text = f"{sdk.name} has no plain {named}; taking {local}."
            self._once(text, lambda: self.warn(text))
        return found

    def nearest(self, sdk: Sdk, wanted: str, device: str = "cpu") -> str:
        known = [release.version for release in self.releases(sdk, device) if not release.by_name_only]
        point = versions.sort_key(next((version for _, version in versions.clauses(wanted)), "0"))
        after = sum(versions.sort_key(version) < point for version in known)
        return f"The nearest are: {', '.join(known[max(0, after - 2) : after + 2])}." if known else ""

    def _sources(self, sdk: Sdk, device: str) -> list[Source]:
        if sources := [source for source in sdk.recipe.sources if source.serves(device)]:
            return sources
        raise Blocked(f"no source of {sdk.name} serves a {device} device", "Add one in its sdk.yaml.")

    def _toolkits(self, sdk: Sdk, device: str) -> list[Release]:
        sources = [each for each in self._sources(sdk, device) if each.toolkit and not self.for_containers]
        return [release for source in sources for release in self._offered(source, sdk, refresh=False)]

    def _offered(self, source: Source, sdk: Sdk, refresh: bool) -> list[Release]:
        if source.toolkit:
            return self._once(
                (sdk.folder, cache.digest(source)), lambda: toolkits.offered(source, sdk.folder)
            )
        if source.interpreter:
            source = interpreters.located(source, sdk)
        if source.index or source.conda:
            refresh = refresh or self.fresh
            origin = Source(index=source.index, conda=source.conda, variant=source.variant)
            listed = self._once((cache.digest(origin), refresh), lambda: self._listing(origin, refresh))
            wanted = source.releases or "*"
            return [replace(each, source=source) for each in listed if versions.matches(wanted, each.version)]
        if source.releases:
            named = filter(None, map(versions.named_version, many(source.releases)))
            return [Release(version=version, source=source) for version in named]
        return [
            self._once(
                (sdk.folder, source.interpreter, cache.digest(source.env)),
                lambda: interpreters.installed_release(source, sdk),
            )
        ]

    def _listing(self, origin: Source, refresh: bool) -> list[Release]:
        file = cache.area("listings") / f"{cache.digest(origin, os.uname().machine)}.json"
        settings = (
            self.indexes.state() if origin.index else cache.digest(os.environ.get("REPROGRID_CONDA_CHANNEL"))
        )
        kept = cache.read_json(file, _Listing)
        if kept and not refresh and kept.settings == settings and time.time() - kept.fetched < FRESH_SECONDS:
            return kept.releases
        try:
            if origin.conda:
                releases = conda.list_releases(origin, fresh=refresh)
            else:
                from reprogrid.environments import index

                releases = index.list_releases(origin, self.indexes, self.warn)
        except Broken as error:
            if kept is None and origin.variant:
                raise _NeverAnswered(error.cause, error.remedy) from None
            if kept is None or refresh:
                raise
            day = time.strftime("%Y-%m-%d", time.gmtime(kept.fetched))
            self.is_offline = True
            self.warn(f"{error.cause}; using the list of releases from {day}.")
            return kept.releases
        cache.write_json(file, _Listing(settings, time.time(), releases))
        return releases

    def _from_path(self, sdk: Sdk, given: str, device: str) -> list[Release]:
        path = Path(os.path.abspath(os.path.expanduser(given)))
        if not path.exists():
            raise BadInput(f"{given}: no such file", "Give a version, a wheel file or a Python's path.")
        if path.suffix == ".whl":
            return self._from_wheel(sdk, path, device)
        if path.suffix.lower() in _FREEZE_FILES:
            from reprogrid.environments import customer

            return customer.from_file(sdk, Path(given).expanduser(), device, self)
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

        from reprogrid.environments.index import pythons_for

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
            )
        ]

    def _published(self, sdk: Sdk, source: Source, version: str) -> str | None:
        """A rebuilt old release needs its period's dependencies; a new one gets today's."""
        try:
            listed = self._offered(source, sdk, refresh=False)
        except ReprogridError:
            return None
        return next((release.published for release in listed if release.version == version), None)


def is_path(release: str) -> bool:
    return "/" in release or release.lower().endswith((".whl", *_FREEZE_FILES))


def unlisted(specifier: Sequence[str], error: ReprogridError) -> list[Release]:
    """Stands for releases that could not be listed, so that their cells say why and are not just absent."""
    problem = (type(error).__name__, error.cause, error.remedy)
    return [Release(version=part, source=Source(), unlisted=problem) for part in specifier]


def _chained(releases: Sequence[Release]) -> Iterator[Release]:
    previous = None
    for release in releases:
        yield replace(release, previous=previous)
        previous = previous if release.by_name_only else release.version


def _is_meant(release: Release, wanted: str, named: str | None) -> bool:
    if named and versions.split(named) == versions.split(release.version):
        return True
    if named and versions.split(named)[1]:  # "1.0rc1" means that build, not 1.0
        return False
    return not release.by_name_only and versions.matches(wanted, release.version)
