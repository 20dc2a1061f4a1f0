"""Attempts that share one import of the SDK, or one container, or both.

Whenever sharing would change anything, an attempt starts as it would alone.
The server itself is probes/fork_server.py.
"""

import json
import os
import select
import socket
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import structs

from reprogrid.runners import staging
from reprogrid.runners.attempt import environment, lay_out
from reprogrid.runners.job import Job, ProcessRunner, ServerFolders, Supervisor
from reprogrid.runners.launcher import launcher
from reprogrid.runners.scratch import empty, scratch
from reprogrid.support.concurrency import pause

Import = tuple[str, tuple[str, ...]]  # a module, and the names that are taken from it
T = TypeVar("T")

_IMPORT_SECONDS = 60  # after which the attempt's own watchdog is left to say what is wrong
_END_SECONDS = 5
_TICK = 0.25


@dataclass(frozen=True)
class Sharing:
    """What some attempts have in common.

    A matrix's attempts run one at a time in the folder of the import, which is emptied in between, so a
    path that the import has noted is right for each of them. A search's are `quick`, and it confirms what
    it finds in a fresh process: they run side by side in folders of their own, and skip Python's slow exit.
    """

    forks: bool = False
    imports: tuple[Import, ...] = ()  # with which each script begins
    folders: tuple[str, ...] = ()  # in which each may have files of its own
    quick: bool = False


class _Forked:
    """A supervisor that the server has forked."""

    def __init__(self, link: socket.socket, server: Supervisor, variables: dict[str, str]) -> None:
        self.link, self._server, self._variables = link, server, variables
        self.is_ready = True
        link.settimeout(_END_SECONDS)

    def death(self) -> str | None:
        hang_up = select.poll()
        hang_up.register(self.link, select.POLLHUP)
        return (self._server.death() or "its supervisor ended") if hang_up.poll(0) else None

    def host_pid(self, pid: int) -> int | None:
        return self._server.host_pid(pid)

    @contextmanager
    def start(self, folder: Path, variables: dict[str, str]) -> Iterator[Supervisor]:
        request = {"folder": str(folder), "variables": dict(variables.items() - self._variables.items())}
        self.is_ready = False
        with suppress(OSError):  # the watchdog reports its death
            self.link.sendall(json.dumps(request).encode() + b"\n")
        try:
            yield self
        finally:
            with suppress(OSError):
                self.is_ready = bool(self.link.recv(1))


class _ForkServer:
    """The import begins at once, and goes on in the background."""

    def __init__(self, job: Job, base: ProcessRunner, sharing: Sharing) -> None:
        self._lock, self._is_over = threading.Lock(), False
        self._idle: list[_Forked] = []
        self._modules: frozenset[str] | None = None  # that the import looked for, once it is done
        self._sharing = sharing
        with ExitStack() as stack:
            self.home, self.control = stack.enter_context(scratch()), stack.enter_context(scratch())
            lay_out(self.home)
            mounts = (*job.reads, *sharing.folders, *map(str, (self.home, self.control, launcher().parent)))
            plan = {
                "home": str(self.home),
                "python": job.python,
                "probe": job.task.probe,
                "script": job.task.script,
                "mounts": mounts if base.contained else None,
            }
            (self.control / "plan.json").write_bytes(msgspec.json.encode(plan | vars(sharing)))
            for name in ("log", "modules"):
                (self.control / name).touch()
            os.mkfifo(self.control / "lifeline", 0o600)
            self._lifeline = stack.enter_context((self.control / "lifeline").open("r+b", buffering=0))
            self._listener = stack.enter_context(_listening(self.control))
            staged = staging.mounts(sharing.folders if base.contained else (), self.control)
            self._process = stack.enter_context(
                base.start(job, self.home, ServerFolders(self.control, staged))
            )
            self._variables = environment(job, self.home, in_container=base.contained)
            stack.callback(self._listener.close)
            stack.callback(self._lifeline.write, b"k")  # in case it is still importing
            self._stack = stack.pop_all()

    def take(self, job: Job) -> _Forked | None:
        """An idle supervisor, or else a new one. None if the job cannot be forked from this import."""
        with self._lock:
            self._idle = [each for each in self._idle if each.death() is None]
            if not (self._idle or self._is_over):
                try:
                    self._idle.append(self._fork())
                except OSError:
                    self._is_over = True
                    if self._modules is None:
                        self.close()
            return self._idle.pop() if self._idle and not _is_shadowed(job, self._modules) else None

    def give_back(self, supervisor: _Forked) -> bool:
        """Returns whether the server can go on: nothing of that attempt is left where the next will run."""
        if supervisor.is_ready:
            with self._lock:
                self._idle.append(supervisor)
        else:
            supervisor.link.close()
        with suppress(OSError):
            self._clear_home()
            return supervisor.is_ready or self._sharing.quick
        return False

    def close(self) -> None:
        self._stack.close()

    def _fork(self) -> _Forked:
        link = self._stack.enter_context(self._patiently(self._listener.accept)[0])
        link.settimeout(_TICK)
        link.sendall(b"+")
        if not self._patiently(lambda: link.recv(1)):
            raise ConnectionError("the import cannot be forked")
        if self._modules is None:
            self._lifeline.write(b"r")
            self._clear_home()
            self._modules = frozenset(os.fsdecode((self.control / "modules").read_bytes()).split())
        return _Forked(link, self._process, self._variables)

    def _patiently(self, call: Callable[[], T]) -> T:
        for _ in range(round(_IMPORT_SECONDS / _TICK)):
            with suppress(TimeoutError):
                return call()
            pause()
            if self._process.death() is not None:
                break
        raise TimeoutError

    def _clear_home(self) -> None:
        if not self._sharing.quick:
            empty(self.home)


class ForkServers:
    """One server for each kind of job, started only while `is_worthwhile`: more attempts are to come.

    Only quick attempts may come from several threads.
    """

    def __init__(self, sharing: Sharing) -> None:
        self.sharing, self.is_worthwhile = sharing, True
        self._known: dict[Hashable, _ForkServer] = {}
        self._lock = threading.Lock()

    def server_for(self, job: Job, base: ProcessRunner, *, forks: bool) -> _ForkServer | None:
        task, common = job.task, _common(job, self.sharing.folders, forks)
        device = None if job.device.kind == "cpu" else job.device
        key = msgspec.json.encode(
            [forks, job.python, common.env, common.heap, device, task.probe, task.threads, bool(task.script)]
            + [common.reads, job.network] * base.contained,
            order="sorted",
        )
        with self._lock:
            if key not in self._known and self.is_worthwhile:
                if base.contained and not staging.are_apart(self.sharing.folders, common.reads):
                    return None
                self._known[key] = _ForkServer(common, base, replace(self.sharing, forks=forks))
            return self._known.get(key)

    @contextmanager
    def lend(self, job: Job, base: ProcessRunner) -> Iterator[tuple[Path, _Forked | None]]:
        """A folder for the job, and a supervisor unless it must start alone."""
        folders = self.sharing.folders if base.contained else ()
        own = [each for each in job.reads if staging.is_within(each, folders)]
        # If the import cannot be shared, a container still can.
        choices = [True] * self.sharing.forks + [False] * base.contained
        for forks in choices if staging.are_small(own) else ():
            server = self.server_for(job, base, forks=forks)
            if server and (supervisor := server.take(job)):
                try:
                    with (
                        scratch() if self.sharing.quick else nullcontext(server.home) as folder,
                        staging.showing(own, folders, server.control),
                    ):
                        yield folder, supervisor
                finally:
                    if not server.give_back(supervisor):
                        self._known = {key: each for key, each in self._known.items() if each is not server}
                        server.close()
                return
        with base.scratch(job) as folder:
            yield folder, None

    def close(self) -> None:
        with ExitStack() as stack:
            while self._known:
                stack.callback(self._known.popitem()[1].close)


class SharedRunner:
    """Uses a fork server where it can, and else the runner that it wraps."""

    def __init__(self, base: ProcessRunner, servers: ForkServers) -> None:
        self.contained = base.contained
        self._base, self._servers = base, servers
        self._lent: dict[Path, _Forked | None] = {}

    @contextmanager
    def scratch(self, job: Job) -> Iterator[Path]:
        with self._servers.lend(job, self._base) as (folder, self._lent[folder]):
            yield folder

    def start(self, job: Job, folder: Path) -> AbstractContextManager[Supervisor]:
        if supervisor := self._lent.pop(folder):
            return supervisor.start(folder, environment(job, folder, in_container=self.contained))
        return self._base.start(job, folder)


@contextmanager
def _listening(control: Path) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as listener:
        folder = os.open(control, os.O_PATH)
        try:
            listener.bind(f"/proc/self/fd/{folder}/socket")  # an address has room for 107 bytes
        finally:
            os.close(folder)
        listener.listen()
        listener.settimeout(_TICK)
        yield listener


def is_per_cell(name: str) -> bool:
    return name.startswith("REPROGRID_") and name != "REPROGRID_RELEASE"


def _common(job: Job, folders: Sequence[str], forks: bool) -> Job:
    """What a server must be started with. Only a new interpreter can be given another heap."""
    env = {name: value for name, value in job.env.items() if not is_per_cell(name)}
    reads = sorted(each for each in job.reads if not staging.is_within(each, folders))
    return structs.replace(job, env=env, heap=job.heap if forks else {}, reads=tuple(reads))


def _is_shadowed(job: Job, modules: frozenset[str] | None) -> bool:
    """A file beside the script, or one that a variable names, would have had a part in the import."""
    if not (modules and job.copy and job.task.script):
        return False
    beside = {name.partition(".")[0] for name in os.listdir((job.copy / job.task.script).parent)}
    values = (part for name, value in job.env.items() if not is_per_cell(name) for part in value.split(":"))
    named = (job.copy / part for part in values if part and not os.path.isabs(part))
    return not beside.isdisjoint(modules) or any(map(os.path.exists, named))
