"""This machine's share of a run: its devices, environments and prepared files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from reprogrid.devices.pool import DevicePool, core_count
from reprogrid.environments import images
from reprogrid.environments.catalogue import Catalogue
from reprogrid.environments.environment import Environment
from reprogrid.environments.store import Store
from reprogrid.execution.observer import Observer
from reprogrid.execution.prepare import prepare
from reprogrid.execution.sources import KEYS, content_digest
from reprogrid.formats.workload import Workload
from reprogrid.runners import engine, scratch
from reprogrid.runners.job import Runner
from reprogrid.runners.local import LocalRunner
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.lab import load_lab
from reprogrid.scenario.model import Subject, many
from reprogrid.scenario.sdk import Release
from reprogrid.support import cache
from reprogrid.support.concurrency import Once
from reprogrid.support.errors import Blocked

RunnerName = Literal["local", "docker"]


@dataclass(frozen=True)
class Setup:
    """Where an attempt runs."""

    environment: Environment
    runner: Runner
    image_id: str | None = None


class Host:
    """Safe to share between threads. Whatever it looks up or builds, it does once."""

    def __init__(
        self,
        project: Path,
        runner: RunnerName = "local",
        jobs: int | None = None,
        observer: Observer | None = None,
    ) -> None:
        self.runner = runner
        self.jobs = jobs or core_count()
        self.observer = observer or Observer()
        self.once = Once()
        self.lab = load_lab(project)
        self.device_pool = DevicePool(self.lab, self.jobs)
        self.catalogue = Catalogue(project, self.observer.warn)
        self.store = Store(self.catalogue, self.lab, self.observer.doing)
        scratch.sweep()

    def content(self, subject: Subject, folder: Path) -> str:
        key = ("content", folder, *(getattr(subject, name) for name in KEYS))
        return self.once(key, lambda: content_digest(subject, folder))

    def workload(self, cell: Cell) -> Workload:
        digest = self.content(cell.row, cell.folder)
        params = cell.params if cell.row.build else {}
        key = ("workload", cell.folder, digest, cache.digest(params))
        return self.once(key, lambda: prepare(cell.row, cell.folder, digest, params, self.lab))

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
        release = release or cell.release
        own_image = bool(release.source.image or release.source.dockerfile)
        image = None
        if self.in_container(cell) and not own_image:
            name = cell.image or self.lab.base_image
            image = self.once(("image", name), lambda: self._resolve(name))
        environment = self.store.provide(cell.sdk, release, cell.python, many(cell.row.requires), cell.image)
        if not (image := image or environment.image):
            return Setup(environment, LocalRunner())
        if not environment.portable:
            raise Blocked(
                f"{environment.label} uses this machine's own Python, which cannot run in a container",
                "Use --runner local; or make conda-forge reachable, and `reprogrid clean` that environment.",
            )
        from reprogrid.runners.docker import DockerRunner

        return Setup(environment, DockerRunner(image, self.lab.gpu_passthrough), image)

    def _resolve(self, name: str) -> str:
        if found := images.present(name, self.lab):
            return found
        with self.observer.doing(f"looking for the image {name}"):
            return images.resolve(name, self.lab)
