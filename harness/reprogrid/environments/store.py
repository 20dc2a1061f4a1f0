"""Give each release its environment: from the cache if it is there and intact, else newly built."""

import os
import sys
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from reprogrid.environments import (
    bytecode,
    checkouts,
    conda,
    images,
    interpreters,
    project_build,
    toolchain,
    uv_tool,
)
from reprogrid.environments.catalogue import Catalogue
from reprogrid.environments.environment import BUILT, Announce, Environment, is_intact, write_manifest
from reprogrid.environments.indexes import Indexes
from reprogrid.environments.listings import FRESH_SECONDS
from reprogrid.scenario.lab import Lab
from reprogrid.scenario.model import many
from reprogrid.scenario.sdk import Release, Sdk
from reprogrid.support import cache
from reprogrid.support.concurrency import Once
from reprogrid.support.errors import Blocked, Broken, ReprogridError, Uninstallable

if TYPE_CHECKING:
    from reprogrid.environments.plans import InstallPlan


@dataclass(frozen=True)
class _Order:
    sdk: Sdk
    release: Release
    python: str | None
    requires: Sequence[str]

    @property
    def label(self) -> str:
        return f"{self.sdk.name} {self.release.version}"

    @property
    def uses_index(self) -> bool:
        return bool(self.release.source.index or (self.release.source.channel_names and self.requires))

    @property
    def key(self) -> str:
        recipe = replace(self.release.source, releases=None, devices=None, python=None, env={})
        return cache.digest(self.label, recipe, self.release.digest, self.python, sorted(self.requires))

    def folder(self, content: str) -> Path:
        """Other content gets another folder, so nothing is replaced under a run that is using it."""
        name = f"{self.sdk.file_name}-{self.release.version}-{cache.digest(self.key, content)}"
        return cache.area("environments") / name


class _Choice(Struct, frozen=True):
    """What an order came to when the index was last asked."""

    content: str
    as_of: str | None
    undated: tuple[str, ...]
    settings: str
    expires: float


class Store:
    def __init__(self, catalogue: Catalogue, lab: Lab, announce: Announce) -> None:
        self._catalogue, self._lab, self._announce = catalogue, lab, announce
        self._once = Once()
        self._latest: deque[Environment] = deque(maxlen=2)  # whose attempts may have compiled more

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
            return self._once(_image_key(sdk, release, image), lambda: self._image(sdk, release, image))
        if source.interpreter:
            key = (sdk.folder, source.interpreter, cache.digest(source.env), release.digest)
            found = self._once(key, lambda: interpreters.environment(sdk, release))
            if python and not f"{found.python_version}.".startswith(f"{python}."):
                raise Blocked(f"{label} is installed for Python {found.python_version}, not {python}")
            return replace(found, label=label)
        order = _Order(sdk, release, python or source.python, requires)
        return self._once(order.key, lambda: self._with_compiler(self._cached(order), sdk))

    def content(
        self,
        sdk: Sdk,
        release: Release,
        python: str | None = None,
        requires: Sequence[str] = (),
        image: str | None = None,
    ) -> str:
        """That of the environment which `provide` would give. Nothing is installed, pulled or built."""
        source = release.source
        release.require_listed()
        if source.image or source.dockerfile:
            if self._once.has(_image_key(sdk, release, image)):
                return self.provide(sdk, release, image=image).content
            return images.content(sdk, release, image, replace(self._lab, pull=False))
        if source.interpreter:
            return self.provide(sdk, release, python).content
        return self._choice(_Order(sdk, release, python or source.python, requires)).content

    def _image(self, sdk: Sdk, release: Release, base: str | None) -> Environment:
        with self._announce(f"preparing the image for {sdk.name} {release.version}"):
            return images.environment(sdk, release, base, self._lab)

    def _choice(self, order: _Order) -> _Choice:
        return self._once(("choice", order.key), lambda: self._choose(order))

    def _choose(self, order: _Order) -> _Choice:
        kept = None if self._catalogue.fresh else cache.read_json(_note(order), _Choice)
        if kept and not (order.folder(kept.content) / cache.ENTRY_FILE).exists():
            kept = None
        if kept and kept.settings == self._settings(order) and time.time() < kept.expires:
            return kept
        try:
            return kept if kept and self._catalogue.is_offline else self._choose_anew(order)
        except Broken as error:
            if kept is None or isinstance(error, Uninstallable):
                raise
            self._catalogue.warn(f"{error.cause}; using {order.label} as it is installed.")
            return kept

    def _choose_anew(self, order: _Order) -> _Choice:
        plan, now = self._plan(order), time.time()
        closed = plan.as_of and not plan.undated and datetime.fromisoformat(plan.as_of).timestamp() < now
        expires = 0 if plan.local else sys.float_info.max if closed else now + FRESH_SECONDS
        choice = _Choice(plan.content, plan.as_of, plan.undated, self._settings(order), expires)
        cache.write_json(_note(order), choice)
        return choice

    def _settings(self, order: _Order) -> str:
        indexes = self._once("indexes", self._catalogue.indexes.state) if order.uses_index else None
        return cache.digest(indexes, os.environ.get("REPROGRID_CONDA_CHANNEL"))

    def _plan(self, order: _Order) -> "InstallPlan":
        def plan() -> "InstallPlan":
            from reprogrid.environments import plans, resolution

            if self._catalogue.fresh and order.release.source.libraries:
                self._once("channel", conda.refresh)
            indexes = self._catalogue.indexes if order.uses_index else Indexes()
            given = (order.label, order.release, order.python, order.requires)
            return plans.plan(
                resolution.ResolutionRequest(*given, indexes, self.python, self._catalogue.fresh)
            )

        return self._once(("plan", order.key), plan)

    def _cached(self, order: _Order) -> Environment:
        choice = self._choice(order)
        found = self._intact(order.folder(choice.content))
        if found is None:
            choice = self._choose_anew(order)
            found = self._build(order, order.folder(choice.content))
        if choice.undated:
            self._warn_of_undated(order, choice.undated, found)
        return replace(found, content=choice.content, as_of=choice.as_of, undated=choice.undated)

    def _with_compiler(self, environment: Environment, sdk: Sdk) -> Environment:
        version = sdk.recipe.compiler
        if not version:
            return environment
        gcc = self._once(("compiler", version), lambda: self._gcc(version))
        return toolchain.with_compiler(environment, version, gcc)

    def _gcc(self, version: str) -> Path | None:
        try:
            return toolchain.install_gcc(version, self._announce)
        except (Blocked, Broken) as error:
            self._catalogue.warn(f"{error.cause}; in place of GCC {version}, any compiler on PATH is used.")
            return None

    def _intact(self, folder: Path) -> Environment | None:
        cache.hold(folder)
        found = cache.read_json(folder / cache.ENTRY_FILE, Environment)
        if found is None or not is_intact(folder):
            return None
        base = Path(found.folders[-1]).parent
        if base.parent.name != "pythons":
            return found
        cache.hold(base)
        return found if self._once(base, lambda: is_intact(base)) else None

    def _build(self, order: _Order, folder: Path) -> Environment:
        damaged = False

        def intact(_: Environment) -> bool:
            nonlocal damaged
            if self._intact(folder):
                return True
            damaged = not is_intact(folder)  # else only its Python is gone
            return False

        def build(folder: Path) -> Environment:
            recipe = order.sdk.recipe
            with self._announce(f"{'repairing' if damaged else 'installing'} {order.label}"):
                if damaged:
                    # Installed files are links into uv's cache, so the damage may be there too.
                    uv_tool.uv(["cache", "clean"], folder, self._catalogue.indexes)
                built = self._plan(order).install(folder)
                if order.release.checkout:
                    built = checkouts.install(order.release.checkout, built, folder)
                if order.release.build:
                    built = project_build.run(order.release.build, built, folder)
                for made in Path(built.python).parents[1].glob(f"lib/python3*/site-packages/{BUILT}"):
                    built = replace(built, built=str(made))
                modules = [*many(recipe.module), *many(recipe.precompile)]
                for each in list(self._latest):
                    bytecode.keep(each)
                bytecode.reuse(built)
                interpreters.compile_bytecode(built.python, modules, recipe.env | built.env)
                bytecode.keep(built)
                self._latest.append(built)
                write_manifest(folder)
                return built

        return cache.entry(folder, Environment, build, intact)

    def _warn_of_undated(self, order: _Order, names: Sequence[str], built: Environment) -> None:
        why = "cannot be held to its period" if order.release.published else "have no date to go by"
        versions = ", ".join(f"{name} {built.packages.get(name, '')}".strip() for name in names)
        text = (
            f"the dependencies of {order.label} {why}, so it gets {versions}, which may be too new for it. "
            "Pin them under 'requires', or use an index that gives upload times."
        )
        self._catalogue.warn_once(text)

    def python(self, version: str) -> Path:
        try:
            path = self._once(("python", version), lambda: conda.interpreter(version))
        except ReprogridError:
            if version != f"{sys.version_info.major}.{sys.version_info.minor}":
                raise
            return Path(sys.executable).resolve()
        self._once.forget(path.parents[2])
        return path


def _image_key(sdk: Sdk, release: Release, base: str | None) -> tuple[object, ...]:
    return sdk.folder, release.version, release.source.image, release.source.dockerfile, base


def _note(order: _Order) -> Path:
    return cache.area("notes") / f"choice-{order.key}.json"
