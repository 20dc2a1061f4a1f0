"""Give each release its environment: from the cache if it is there and intact, else newly built."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments import conda, images, interpreters, wheels
from reprogrid.environments.catalogue import Catalogue
from reprogrid.environments.environment import Environment, is_intact, write_manifest
from reprogrid.scenario.lab import Lab
from reprogrid.scenario.sdk import Release, Sdk
from reprogrid.support import cache
from reprogrid.support.concurrency import Once
from reprogrid.support.errors import Blocked, Broken, ReprogridError

# Dependencies are resolved as of this long after the release's last upload.
PERIOD = timedelta(days=7)

Announce = Callable[[str], AbstractContextManager[None]]


class Store:
    def __init__(self, catalogue: Catalogue, lab: Lab, announce: Announce) -> None:
        self._catalogue, self._lab, self._announce = catalogue, lab, announce
        self._once = Once()

    def provide(
        self,
        sdk: Sdk,
        release: Release,
        python: str | None = None,
        requires: Sequence[str] = (),
        image: str | None = None,
    ) -> Environment:
        source, label = release.source, f"{sdk.name} {release.version}"
        release.require_listed()
        if source.image or source.dockerfile:
            return self._once(
                (sdk.folder, label, source.image, source.dockerfile, image),
                lambda: self._image(sdk, release, image),
            )
        if source.interpreter:
            found = self._once((source.interpreter, label), lambda: interpreters.environment(label, release))
            if python and not f"{found.python_version}.".startswith(f"{python}."):
                raise Blocked(f"{label} is installed for Python {found.python_version}, not {python}")
            return found
        python = python or source.python
        recipe = replace(source, releases=None, devices=None, python=None, env={})
        name = (
            f"{sdk.name}-{release.version}-{cache.digest(recipe, release.digest, python, sorted(requires))}"
        )
        return self._once(name, lambda: self._cached(name, sdk, release, python, requires))

    def _image(self, sdk: Sdk, release: Release, base: str | None) -> Environment:
        with self._announce(f"preparing the image for {sdk.name} {release.version}"):
            return images.environment(sdk, release, base, self._lab)

    def _cached(
        self, name: str, sdk: Sdk, release: Release, python: str | None, requires: Sequence[str]
    ) -> Environment:
        folder = cache.area("environments") / name
        damaged = False

        def intact(found: Environment) -> bool:
            nonlocal damaged
            base = Path(found.folders[-1]).parent
            damaged = not is_intact(folder) or (
                base.parent.name == "pythons" and not self._python_is_intact(base)
            )
            return not damaged

        def build(folder: Path) -> Environment:
            label = f"{sdk.name} {release.version}"
            with self._announce(f"{'repairing' if damaged else 'installing'} {label}"):
                if damaged:
                    # Installed files are links into uv's cache, so the damage may be there too.
                    wheels.uv(["cache", "clean"], folder, self._catalogue.indexes)
                return self._build(folder, label, sdk, release, python, requires)

        return cache.entry(folder, Environment, build, intact)

    def _build(
        self,
        folder: Path,
        label: str,
        sdk: Sdk,
        release: Release,
        python: str | None,
        requires: Sequence[str],
    ) -> Environment:
        as_of = (
            (datetime.fromisoformat(release.published) + PERIOD).isoformat() if release.published else None
        )
        if release.source.conda:
            built = conda.build_environment(folder, label, release, python, requires, as_of)
        else:
            indexes = self._catalogue.indexes
            built = wheels.build_environment(
                folder, label, release, python, requires, as_of, indexes, self._python
            )
        # One import compiles just the bytecode that attempts need, in a fraction of the time that
        # compiling everything takes. Whether the import works is for the smoke test to say.
        with suppress(Broken):
            interpreters.describe(built.python, sdk.recipe.module, sdk.recipe.env | built.env)
        write_manifest(folder)
        return built

    def _python_is_intact(self, folder: Path) -> bool:
        return self._once(folder, lambda: is_intact(folder))

    def _python(self, version: str) -> Path:
        try:
            path = self._once(("python", version), lambda: conda.interpreter(version))
        except ReprogridError:
            if version != f"{sys.version_info.major}.{sys.version_info.minor}":
                raise
            return Path(sys.executable).resolve()
        self._once.forget(path.parents[2])
        return path
