"""Attempts forked from a process that has imported the SDK: some ten times cheaper than fresh ones.

Only searches use this, only on the CPU, and they confirm what they find in a fresh process.
"""

import itertools
import os
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path

from reprogrid.runners.attempt import environment
from reprogrid.runners.job import Job, Keeper
from reprogrid.runners.launcher import launcher
from reprogrid.runners.local import LocalKeeper, LocalRunner
from reprogrid.runners.scratch import scratch


class ForkingRunner:
    """Falls back on fresh processes if the SDK starts threads on import, which a fork would lose."""

    contained = False

    def __init__(self, server: subprocess.Popen[bytes], home: Path) -> None:
        self._server, self._home = server, home
        self._lock = threading.Lock()
        self._ready: bool | None = None
        self._idle: list[int] = []  # the pipes of keepers that wait for another attempt
        self._numbers = itertools.count()

    def scratch(self, job: Job) -> AbstractContextManager[Path]:
        return scratch()

    @contextmanager
    def start(self, job: Job, folder: Path) -> Iterator[Keeper]:
        assert self._server.stdout
        with ExitStack() as stack:
            with self._lock:
                if self._ready is None:
                    self._ready = b"ready to fork\n" in self._server.stdout
                forks = self._ready and self._server.poll() is None
                pipe = self._hand_over(bytes(folder) + b"\n", stack) if forks else None
            if pipe is None:
                yield stack.enter_context(LocalRunner().start(job, folder))
                return
            try:
                yield LocalKeeper(self._server)
            except BaseException:
                os.close(pipe)  # the keeper of an attempt that was given up may end with it
                raise
            self._idle.append(pipe)

    def close(self) -> None:
        """A keeper ends with its pipe."""
        self._server.kill()
        while self._idle:
            os.close(self._idle.pop())

    def _hand_over(self, request: bytes, attempt: ExitStack) -> int:
        """To an idle keeper that is still alive, or else to a new one. Returns its pipe."""
        while self._idle:
            pipe = self._idle.pop()
            with suppress(BrokenPipeError):
                os.write(pipe, request)
                return pipe
            os.close(pipe)
        assert self._server.stdin
        os.mkfifo(path := self._home / f"keeper-{next(self._numbers)}", 0o600)
        # A pipe takes nothing until it has a reader.
        attempt.callback(os.close, os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        os.write(pipe := os.open(path, os.O_WRONLY), request)
        self._server.stdin.write(bytes(path) + b"\n")
        self._server.stdin.flush()
        return pipe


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
        with server, closing(ForkingRunner(server, home)) as runner:
            yield runner
