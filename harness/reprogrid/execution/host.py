"""This machine's share of a run: its devices, environments and prepared files."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from reprogrid.devices.pool import DevicePool, core_count
from reprogrid.environments import images, installation, ipython, library_path
from reprogrid.environments.catalogue import Catalogue
from reprogrid.environments.environment import Environment
from reprogrid.environments.store import Store
from reprogrid.execution.description import described
from reprogrid.execution.observer import Observer
from reprogrid.execution.prepare import prepare
from reprogrid.formats import notebook
from reprogrid.formats.workload import Workload
from reprogrid.ledger.privacy import scrubber
from reprogrid.runners import engine, scratch
from reprogrid.runners.job import Runner
from reprogrid.runners.local import LocalRunner
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.lab import load_lab
from reprogrid.scenario.model import Download, Subject, many
from reprogrid.scenario.sdk import BuildCommand, Release
from reprogrid.support import cache, secrets
from reprogrid.support.concurrency import Once
from reprogrid.support.errors import Blocked
from reprogrid.support.folders import code_in
from reprogrid.workloads.registry import kind_of
from reprogrid.workloads.sources import KEYS, content_digest, delivered_digest

RunnerName = Literal["local", "docker"]


@dataclass(frozen=True)
class Setup:
    """Where an attempt runs."""

    environment: Environment
    runner: Runner
    image_id: str | None = None


def settings_of(cell: Cell) -> list[dict[str, Any]]:
    """All that an attempt is told, in which files of this machine may be named."""
    return [cell.sdk.recipe.env | cell.release.source.env | cell.row.env, cell.row.options, cell.params]


class Host:
    """Safe to share between threads. Whatever it looks up or builds, it does once."""

    def __init__(
        self,
        project: Path,
        runner: RunnerName = "local",
        jobs: int | None = None,
        observer: Observer | None = None,
        *,
        fresh: bool = False,
    ) -> None:
        self.began = time.time()
        self.runner = runner
        self.fresh = fresh  # no cell of a matrix is forked
        self.jobs = jobs or core_count()
        self.observer = observer or Observer()
        self.once = Once()
        secrets.remember_project(project)
        self.lab = load_lab(project)
        self.device_pool = DevicePool(self.lab, self.jobs)
        self.catalogue = Catalogue(project, self.observer.warn)
        self.catalogue.for_containers = runner == "docker"
        self.store = Store(self.catalogue, self.lab, self.observer.doing)
        scratch.sweep()

    def content(self, subject: Subject, folder: Path) -> str:
        key = ("content", folder, subject.command, *(getattr(subject, name) for name in KEYS))
        return self.once(key, lambda: content_digest(subject, folder))

    def delivered(self, subject: Subject) -> str:
        key = ("delivered", *(getattr(subject, name) for name in KEYS))
        return self.once(key, lambda: delivered_digest(subject, self.lab))

    def workload(self, cell: Cell) -> Workload:
        files = [getattr(cell.row, key) for key in KEYS]
        secrets.remember(("url", each.url) for each in files if isinstance(each, Download))
        secrets.remember(item for each in settings_of(cell) for item in each.items())
        digest = cache.digest(self.content(cell.row, cell.folder), self.delivered(cell.row))
        params = cell.params if cell.row.build else {}
        key = ("workload", cell.folder, digest, cache.digest(params))
        return self.once(
            key, lambda: _noting_secrets(prepare(cell.row, cell.folder, digest, params, self.lab))
        )

    def opened(self, workload: Workload) -> set[str]:
        """The files that this command's attempts have read so far, as their observations name them."""
        return self.once(("opened", workload.key), set)

    def scrubber(self, cell: Cell) -> Callable[[str], str]:
        return self.once(("scrub", cell.folder), lambda: scrubber(cell.folder))

    def in_container(self, cell: Cell) -> bool:
        source = cell.release.source
        return self.runner == "docker" or bool(cell.image or source.image or source.dockerfile)

    def require_engine(self) -> None:
        def check() -> None:
            engine.version()
            from reprogrid.runners import docker

            docker.sweep()

        self.once("engine", check)

    def setup(self, cell: Cell, release: Release | None = None) -> Setup:
        """For the cell's own release, or for another that it uses, such as its compiler's."""
        if cell.runs_in:
            return self.setup(cell.runs_in)
        release = release or cell.release
        setup = self._setup(cell, release)
        if not self._needs_ipython(cell):
            return setup

        def with_ipython() -> Environment:
            found, indexes = described(setup.environment, setup.runner), self.catalogue.indexes
            is_conda = bool(release.source.conda)
            return ipython.laid_over(
                setup.environment, found, indexes, self.observer.doing, is_conda=is_conda
            )

        environment = self.once(("with ipython", cache.digest(setup.environment)), with_ipython)
        return Setup(environment, setup.runner, setup.image_id)

    def _setup(self, cell: Cell, release: Release) -> Setup:
        image = self.image_id(replace(cell, release=release))
        environment = self._environment(cell, release)
        if not (image := image or environment.image):
            on_gpu = cell.row.need.kind == "cuda"
            return Setup(library_path.with_driver(environment) if on_gpu else environment, LocalRunner())
        if release.source.toolkit:
            raise Blocked(
                f"{environment.label} is this machine's own toolkit, which cannot run in a container",
                "Use --runner local and no image; or name a version that conda-forge has.",
            )
        if not environment.portable:
            raise Blocked(
                f"{environment.label} uses this machine's own Python, which cannot run in a container",
                "Use --runner local; or make conda-forge reachable, and `reprogrid clean` that environment.",
            )
        from reprogrid.runners.docker import DockerRunner

        return Setup(environment, DockerRunner(image, self.lab.gpu_passthrough), image)

    def _environment(self, cell: Cell, release: Release) -> Environment:
        """Where reprogrid installs a release, a row's `compile` runs once. Elsewhere each attempt runs it."""
        row, source = cell.row, release.source
        given = (cell.python, many(row.requires), cell.image)
        if not row.compile or release.build or source.interpreter or source.image or source.dockerfile:
            return self.store.provide(cell.sdk, release, *given)
        workload = self.workload(cell)
        build = BuildCommand(row.compile, str(workload.folder), workload.key, env=row.env)
        return replace(self.store.provide(cell.sdk, release.with_build(build), *given), compiled=row.compile)

    def _needs_ipython(self, cell: Cell) -> bool:
        folder = kind_of(cell.row).notebook_folder(cell, lambda: self.workload(cell))
        return folder is not None and self.once(("ipython", folder), lambda: notebook.needs_ipython(folder))

    def installed_content(self, cell: Cell) -> str:
        """A digest of all that the cell would run with, outside its scenario. Installs nothing."""
        given = (cell.python, many(cell.row.requires), cell.image)
        builds = [self.store.content(cell.sdk, release, *given) for release in cell.releases]
        settings = settings_of(cell)
        named = self.once(("named", cache.digest(settings)), lambda: installation.of_settings(settings))
        return cache.digest(builds, named)

    def image_id(self, cell: Cell) -> str | None:
        """Of the image into which the cell's environment is mounted, if it is."""
        source = cell.release.source
        if not self.in_container(cell) or source.image or source.dockerfile:
            return None
        name = cell.image or self.lab.base_image
        return self.once(("image", name), lambda: self._resolve(name))

    def _resolve(self, name: str) -> str:
        if found := images.present(name, self.lab):
            return found
        with self.observer.doing(f"looking for the image {name}"):
            return images.resolve(name, self.lab)


def _noting_secrets(workload: Workload) -> Workload:
    """A traceback quotes the script, and goes into the ledger and its reports."""
    if files := kind_of(workload).code_files(workload):
        from reprogrid.support import secret_search

        code = code_in(workload.folder / name for name in files).decode(errors="replace")
        secret_search.remember(code, secret_search.by_name(code, is_code=True))
    return workload
