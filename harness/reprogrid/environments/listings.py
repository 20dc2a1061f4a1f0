"""Which releases of an SDK there are, as its sources list them."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from reprogrid.environments import conda, index_settings, interpreters, toolkits
from reprogrid.environments.indexes import Indexes
from reprogrid.scenario.any_package import remedy_for_missing
from reprogrid.scenario.model import many
from reprogrid.scenario.sdk import Release, Sdk, Source
from reprogrid.support import cache, versions
from reprogrid.support.concurrency import Once
from reprogrid.support.errors import BadInput, Blocked, Broken, NotOnIndex

FRESH_SECONDS = 3600


class _Listing(Struct, frozen=True):
    settings: str  # a digest, since addresses may hold passwords
    fetched: float
    releases: list[Release]


class _NeverAnswered(Broken):
    """A lab may reach only one of the places that have a variant's builds."""


class Listings:
    def __init__(self, project: Path, warn: Callable[[str], None] = lambda _: None) -> None:
        self._project, self.warn = project, warn
        self._once = Once()
        self.named: dict[str, Callable[[Sdk], Release]] = {}  # builds that no source lists, such as commits
        self.fresh = False  # nothing that an earlier run learnt from an index or channel is trusted
        self.for_containers = False  # which cannot use a toolkit of this machine
        self.is_offline = False  # one has failed to answer

    @property
    def indexes(self) -> Indexes:
        return self._once("indexes", lambda: index_settings.configured(self._project))

    def warn_once(self, text: str) -> None:
        self._once(text, lambda: self.warn(text))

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
        for each in silent:
            self.warn_once(f"{each.cause}; taking {sdk.name} from its other sources alone.")
        return list(_chained(sorted(found.values(), key=lambda release: versions.sort_key(release.version))))

    def _sources(self, sdk: Sdk, device: str) -> list[Source]:
        if sources := [source for source in sdk.recipe.sources if source.serves(device)]:
            return sources
        raise Blocked(f"no source of {sdk.name} serves a {device} device", "Add one in its sdk.yaml.")

    def _offered(self, source: Source, sdk: Sdk, refresh: bool) -> list[Release]:
        if source.toolkit:
            return self._once(
                (sdk.folder, cache.digest(source)), lambda: toolkits.offered(source, sdk.folder)
            )
        if source.interpreter:
            source = interpreters.located(source, sdk)
        if source.index or source.conda:
            refresh = refresh or self.fresh
            origin = Source(
                index=source.index, conda=source.conda, variant=source.variant, cpu_only=source.cpu_only
            )
            try:
                listed = self._once((cache.digest(origin), refresh), lambda: self._listing(origin, refresh))
            except NotOnIndex as error:
                if sdk.is_package:
                    raise BadInput(
                        f"unknown SDK '{sdk.name}': {error.cause}", remedy_for_missing(sdk)
                    ) from None
                raise
            wanted = source.releases or "*"
            return [replace(each, source=source) for each in listed if versions.matches(wanted, each.version)]
        if source.releases:
            named = filter(None, map(versions.named_version, many(source.releases)))
            return [Release(version=version, source=source) for version in named]
        return [
            self._once(
                (sdk.name, sdk.folder, source.interpreter, cache.digest(source.env)),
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


def _chained(releases: Sequence[Release]) -> Iterator[Release]:
    previous = None
    for release in releases:
        yield replace(release, previous=previous)
        previous = previous if release.by_name_only else release.version
