"""The local runner: one fresh process of the environment's Python."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from reprogrid.runners.attempt import environment
from reprogrid.runners.job import Job, ProcessRunner, ServerFolders, Supervisor
from reprogrid.runners.launcher import command
from reprogrid.support.errors import Broken


@dataclass(frozen=True)
class LocalSupervisor:
    process: subprocess.Popen[bytes]

    def death(self) -> str | None:
        status = self.process.poll()
        return None if status is None else f"exit status {status}; see its log"

    def host_pid(self, pid: int) -> int | None:
        return pid


class LocalRunner(ProcessRunner):
    contained = False

    @contextmanager
    def start(self, job: Job, folder: Path, server: ServerFolders | None = None) -> Iterator[Supervisor]:
        with ((server.control if server else folder) / "log").open("wb") as log:
            try:
                process = subprocess.Popen(
                    command(job, folder, server),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=folder,
                    env=environment(job, folder, in_container=False),
                    start_new_session=True,
                )
            except OSError as error:
                raise Broken(
                    f"cannot start {job.python}: {error.strerror}", "Try `reprogrid clean --all`."
                ) from None
        try:
            yield LocalSupervisor(process)
        finally:
            # A supervisor whose child is stuck in a driver stays, and keeps the device marked as busy.
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
