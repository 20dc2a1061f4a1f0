"""Attempts that follow one another share one import of the SDK, or one container, or both.

They take turns in one folder, which is emptied in between, so a path that the import has noted is
right for each of them. Whenever that would change anything, an attempt starts as it would alone.
"""

import os
import select
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from reprogrid.runners import windows
from reprogrid.runners.attempt import lay_out
from reprogrid.runners.job import Job, Keeper, Residence, ResidentsRunner
from reprogrid.runners.launcher import launcher
from reprogrid.runners.scratch import empty, scratch
from reprogrid.support.concurrency import pause

Import = tuple[str, tuple[str, ...]]  # a module, and the names that are taken from it

_IMPORT_SECONDS = 60  # after which the attempt's own watchdog is left to say what is wrong
_END_SECONDS = 5


@dataclass(frozen=True)
class Sharing:
    """What some attempts have in common."""

    forks: bool = False
    imports: tuple[Import, ...] = ()  # with which each script begins
    folders: tuple[str, ...] = ()  # in which each may have files of its own


class _Reply(Struct):
    modules: frozenset[str] | None = None  # that the import looked for
    refused: str = ""
    for_good: bool = False  # not for what it imported
    clean: bool = False


class _Pipes:
    def __init__(self, control: Path) -> None:
        self._pipes = {}
        for name in ("lifeline", "requests", "replies"):
            os.mkfifo(control / name, 0o600)
            self._pipes[name] = os.open(control / name, os.O_RDWR)
        self._poll = select.poll()
        self._poll.register(self._pipes["replies"], select.POLLIN)
        self._partial = b""

    def send(self, name: str, data: bytes) -> None:
        os.write(self._pipes[name], data)

    def reply(self, seconds: float) -> _Reply | None:
        while not self._partial.endswith(b"\n"):
            if not self._poll.poll(seconds * 1000):
                return None
            self._partial += os.read(self._pipes["replies"], 1 << 16)
        line, self._partial = self._partial, b""
        return msgspec.json.decode(line, type=_Reply)

    def dismiss(self) -> None:
        self.send("lifeline", b"k")  # in case it is still importing
        os.close(self._pipes.pop("requests"))

    def close(self) -> None:
        while self._pipes:
            os.close(self._pipes.popitem()[1])


class _Resident:
    def __init__(self, job: Job, base: ResidentsRunner, sharing: Sharing, stack: ExitStack) -> None:
        self.home, self.control = stack.enter_context(scratch()), stack.enter_context(scratch())
        self.forks, self.contained, self.is_clean = sharing.forks, base.contained, True
        self.folders = sharing.folders if base.contained else ()
        self.close = stack.close
        lay_out(self.home)
        mounts = (*job.reads, *self.folders, *map(str, (self.home, self.control, launcher().parent)))
        plan = {
            "home": str(self.home),
            "python": job.python,
            "probe": job.task.probe if sharing.forks and not job.task.script else None,
            "script": job.task.script,
            "imports": sharing.imports if sharing.forks else (),
            "mounts": mounts if base.contained else None,
        }
        (self.control / "plan.json").write_bytes(msgspec.json.encode(plan))
        (self.control / "log").touch()
        self._pipes = stack.enter_context(closing(_Pipes(self.control)))
        residence = Residence(self.control, windows.backed(self.folders, self.control))
        self.keeper = stack.enter_context(base.start(job, self.home, residence))
        stack.callback(self._pipes.dismiss)
        self.greeting = self._await(_IMPORT_SECONDS)
        if self.greeting.modules is not None:
            self._pipes.send("lifeline", b"r")
            self.is_clean = _emptied(self.home)

    @contextmanager
    def start(self, job: Job) -> Iterator[Keeper]:
        self.is_clean = False
        self._pipes.send("requests", msgspec.json.encode(_own_variables(job)) + b"\n")
        yield self.keeper
        self.is_clean = self._await(_END_SECONDS).clean

    def _await(self, seconds: float) -> _Reply:
        deadline, waits = time.monotonic() + seconds, 0
        while time.monotonic() < deadline:
            if reply := self._pipes.reply(0.05):
                return reply
            pause()
            waits += 1
            if waits % (10 if self.contained else 1) == 0 and self.keeper.death() is not None:
                break
        return self._pipes.reply(0) or _Reply()


class Residents:
    """For one thread. It starts a resident only while `is_worthwhile`: more attempts are to come."""

    def __init__(self, sharing: Sharing) -> None:
        self.sharing, self.is_worthwhile = sharing, True
        self._known: dict[Hashable, _Resident | None] = {}

    @contextmanager
    def lend(self, job: Job, base: ResidentsRunner) -> Iterator[_Resident | None]:
        common = _common(job, self.sharing.folders)
        task = job.task
        key = msgspec.json.encode(
            [job.python, common.env, job.device, job.network, task.probe, task.threads, bool(task.script)]
            + [common.reads] * base.contained,
            order="sorted",
        )
        own = [each for each in job.reads if each not in common.reads] if base.contained else []
        if not (windows.are_small(own) and len(msgspec.json.encode(_own_variables(job))) < 60_000):
            yield None
            return
        if key not in self._known and self.is_worthwhile:
            self._known[key] = self._started(common, base)
        resident = self._known.get(key)
        if not resident or (resident.forks and _is_shadowed(job, resident.greeting.modules or ())):
            yield None
            return
        try:
            with windows.showing(own, resident.folders, resident.control):
                yield resident
        finally:
            if not (resident.is_clean and _emptied(resident.home)):
                del self._known[key]
                resident.close()

    def close(self) -> None:
        with ExitStack() as stack:
            for resident in filter(None, self._known.values()):
                stack.callback(resident.close)
            self._known.clear()

    def _started(self, job: Job, base: ResidentsRunner) -> _Resident | None:
        if base.contained and not windows.are_apart(self.sharing.folders, job.reads):
            return None
        only_container = [Sharing(folders=self.sharing.folders)] * base.contained
        for sharing in [self.sharing] * self.sharing.forks + only_container:
            with ExitStack() as trial:
                stack = ExitStack()
                resident = _Resident(job, base, sharing, trial.enter_context(stack))
                if resident.greeting.modules is not None and resident.is_clean:
                    trial.pop_all()
                    return resident
            if resident.greeting.for_good:
                break
        return None


class SharedRunner:
    """Uses a resident where it can, and else the runner that it wraps."""

    def __init__(self, base: ResidentsRunner, residents: Residents) -> None:
        self.contained = base.contained
        self._base, self._residents = base, residents
        self._lent: _Resident | None = None

    @contextmanager
    def scratch(self, job: Job) -> Iterator[Path]:
        with self._residents.lend(job, self._base) as self._lent, ExitStack() as stack:
            yield self._lent.home if self._lent else stack.enter_context(self._base.scratch(job))

    @contextmanager
    def start(self, job: Job, folder: Path) -> Iterator[Keeper]:
        with self._lent.start(job) if self._lent else self._base.start(job, folder) as keeper:
            yield keeper


def _is_per_cell(name: str) -> bool:
    return name.startswith("REPROGRID_") and name != "REPROGRID_RELEASE"


def _own_variables(job: Job) -> dict[str, str]:
    return {name: value for name, value in job.env.items() if _is_per_cell(name)} | job.heap


def _common(job: Job, folders: Sequence[str]) -> Job:
    env = {name: value for name, value in job.env.items() if not _is_per_cell(name)}
    reads = sorted(each for each in job.reads if not windows.is_within(each, folders))
    return structs.replace(job, env=env, heap={}, reads=tuple(reads))


def _is_shadowed(job: Job, modules: frozenset[str] | tuple[()]) -> bool:
    """A file beside the script, or one that a variable names, would have had a part in the import."""
    if not (job.copy and job.task.script):
        return False
    beside = {name.partition(".")[0] for name in os.listdir((job.copy / job.task.script).parent)}
    values = (part for name, value in job.env.items() if not _is_per_cell(name) for part in value.split(":"))
    named = (job.copy / part for part in values if part and not os.path.isabs(part))
    return not beside.isdisjoint(modules) or any(map(os.path.exists, named))


def _emptied(folder: Path) -> bool:
    try:
        empty(folder)
    except OSError:
        return False
    return True
