"""Attempts forked from a process that has imported the SDK: some ten times cheaper than fresh ones.

Only the reducer uses this, only on the CPU, and it confirms what it finds in a fresh process.
"""

import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from reprogrid.runners.attempt import environment
from reprogrid.runners.job import Job, Keeper
from reprogrid.runners.launcher import launcher
from reprogrid.runners.local import LocalKeeper, LocalRunner
from reprogrid.runners.scratch import scratch


class ForkingRunner:
    """Falls back on fresh processes if the SDK starts threads on import, which a fork would lose."""

    contained = False

    def __init__(self, server: subprocess.Popen[bytes]) -> None:
        self._server = server
        self._lock = threading.Lock()
        self._ready: bool | None = None

    def scratch(self, job: Job) -> AbstractContextManager[Path]:
        return scratch()

    @contextmanager
    def start(self, job: Job, folder: Path) -> Iterator[Keeper]:
        assert self._server.stdin and self._server.stdout
        with self._lock:
            if self._ready is None:
                self._ready = b"ready to fork\n" in self._server.stdout
            if forks := self._ready and self._server.poll() is None:
                self._server.stdin.write(bytes(folder) + b"\n")
                self._server.stdin.flush()
        if forks:
            yield LocalKeeper(self._server)
        else:
            with LocalRunner().start(job, folder) as keeper:
                yield keeper


@contextmanager
def forking(job: Job, modules: Sequence[str] = ()) -> Iterator[ForkingRunner]:
    """Serves jobs with the Python, probe and variables of this one. The import goes on meanwhile.

    For a script, `modules` are imported in place of the probe.
    """
    with scratch() as home:
        server = subprocess.Popen(
            [job.python, launcher(), "--serve", "" if job.task.script else str(job.task.probe), *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=home,
            env=environment(job, home, in_container=False),
            start_new_session=True,
        )
        with server:
            try:
                yield ForkingRunner(server)
            finally:
                server.kill()  # each attempt has a keeper of its own, which ends with its lifeline
