"""The runner for Docker and Podman. Environments are mounted at their own paths, so they need no image."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import docker
import psutil

from reprogrid.devices import leases
from reprogrid.runners import passthrough
from reprogrid.runners.attempt import environment
from reprogrid.runners.engine import Traits, engine, traits
from reprogrid.runners.job import Job, ProcessRunner, ServerFolders, Supervisor
from reprogrid.runners.launcher import command, launcher
from reprogrid.runners.scratch import is_abandoned
from reprogrid.support.folders import with_linked
from reprogrid.support.text import one_line, plain

LABEL = "reprogrid.attempt"  # its value is the attempt's scratch folder


@dataclass(frozen=True)
class Container:
    api: docker.APIClient
    id: str
    output: Iterator[bytes]

    def death(self) -> str | None:
        if self._state().get("Running"):
            return None
        return one_line(plain(b"".join(self.output).decode(errors="replace"))) or "its container ended"

    def host_pid(self, pid: int) -> int | None:
        with suppress(psutil.Error, OSError):
            for process in psutil.Process(self._first_pid).children(recursive=True):
                proc = Path(f"/proc/{process.pid}")
                named_so = re.search(rf"^NSpid:.*\t{pid}$", (proc / "status").read_text(), re.MULTILINE)
                # The engine's ids mean nothing here if the harness is in a container itself.
                if named_so and self.id in (proc / "cgroup").read_text():
                    return process.pid
        return None

    @cached_property
    def _first_pid(self) -> int:
        return int(self._state().get("Pid") or 1)

    def _state(self) -> dict[str, Any]:
        try:
            return dict(self.api.inspect_container(self.id)["State"])
        except docker.errors.NotFound:
            return {}


@dataclass(frozen=True)
class DockerRunner(ProcessRunner):
    image: str
    gpu_passthrough: str = "request"
    contained = True

    @contextmanager
    def start(self, job: Job, folder: Path, server: ServerFolders | None = None) -> Iterator[Supervisor]:
        with engine() as api:
            name = api.create_container_from_config(self.config(job, folder, traits(), server))["Id"]
            try:
                # Only what is printed before the attempt's own log is open comes this way.
                output = api.attach(name, stream=True)
                api.start(name)
                yield Container(api, name, output)
            finally:
                _remove(api, name)

    def config(
        self, job: Job, folder: Path, engine: Traits, server: ServerFolders | None = None
    ) -> dict[str, Any]:
        device = passthrough.host_config(job.device, self.gpu_passthrough, engine)
        busy = [] if job.device.kind == "cpu" else [str(leases.busy_file(job.device))]
        project = [*with_linked(job.task.project), *job.task.laid_over] if job.task.project else []
        reads = sorted({*job.reads, *project, *busy, str(launcher().parent)})
        sources = {path: path for path in reads} | (server.staging if server else job.staged)
        mounts = [
            {"Type": "bind", "Source": str(s), "Target": t, "ReadOnly": True} for t, s in sources.items()
        ]
        writes = [str(folder), *passthrough.shared_folders(job.device)]
        writes += [str(server.control)] if server else []
        mounts += [{"Type": "bind", "Source": path, "Target": path} for path in writes]
        # Where the engine cannot enforce the limit, the supervisor still does.
        memory = int((job.memory_mib or 0) * 2**20) if engine.limits_memory else 0
        return {
            "Image": self.image,
            "Entrypoint": command(job, folder, server),
            "Cmd": [],
            "Env": [f"{name}={value}" for name, value in environment(job, folder, in_container=True).items()],
            # Any other user of a rootless engine's container is a stranger to the attempt's files.
            "User": "0:0" if engine.rootless else f"{os.getuid()}:{os.getgid()}",
            "WorkingDir": str(folder),
            "Labels": {LABEL: str(folder)},
            "HostConfig": {
                "NetworkMode": "bridge" if job.network else "none",
                **device,
                "Mounts": [*mounts, *device.get("Mounts", [])],
                "UsernsMode": "host" if engine.remaps_users else "",
                "Init": True,
                # The supervisor reports how the attempt ended, so nothing is lost with the container,
                # and a killed harness leaves none behind.
                "AutoRemove": True,
                "Memory": memory,
                "MemorySwap": memory,
                "ShmSize": 1 << 30,
                "CapDrop": ["ALL"] if os.getuid() else [],
                # SELinux would deny the mounts unless the user's files were relabelled.
                "SecurityOpt": ["no-new-privileges", *(["label=disable"] if engine.selinux else [])],
                "LogConfig": {"Type": "none"},
            },
        }


def sweep() -> int:
    """Remove the containers of harnesses that were killed between creating and starting them."""
    with engine() as api:
        # Podman refuses a filter that names a state which only Docker has.
        found = api.containers(all=True, filters={"label": LABEL})
        found = [each for each in found if each["State"] not in ("running", "paused", "removing")]
        left = [each["Id"] for each in found if is_abandoned(Path(each["Labels"][LABEL]))]
        for name in left:
            _remove(api, name)
    return len(left)


def _remove(api: docker.APIClient, name: str, tries: int = 3) -> None:
    try:
        api.remove_container(name, force=True, v=True)
    except docker.errors.APIError as error:
        if error.status_code == 409:  # the engine is at it already
            with suppress(docker.errors.NotFound):
                api.wait(name, condition="removed", timeout=60)
        elif error.status_code == 500 and tries > 1:  # Podman fails to kill one that has just ended
            _remove(api, name, tries - 1)
        elif error.status_code != 404:
            raise
