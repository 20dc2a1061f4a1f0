"""What a runner is given, and what it must offer."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec import Struct

from reprogrid.devices.device import Device
from reprogrid.runners.scratch import scratch

STARTUP_SECONDS = 300.0


class Observe(Struct, frozen=True, kw_only=True):
    """Asks each Python of an attempt to note what it does. See probes/watching.py."""

    seed: int | None = None  # with none, nothing is seeded, and no variable is kept
    only_tests: tuple[str, ...] = ()
    records_inferences: bool = False
    clock_pace: int = 1


class Task(Struct, frozen=True, kw_only=True):
    """The part of a job that the code in probes/ reads."""

    probe: str | None = None
    module: str | None = None
    script: str | None = None
    interpreter: tuple[str, ...] = ()  # runs the script, in place of the attempt's Python
    command: tuple[str, ...] = ()  # is started in the script's place
    in_shell: bool = False  # what fails is a program that it starts; see verdict/shell.py
    compile: str | None = None  # lines for a shell, which run first
    project: str | None = None  # it runs in a copy of this folder; see probes/project_copy.py
    laid_over: tuple[str, ...] = ()  # folders whose files are put into that copy
    overlay: bool = True  # that copy may be a mount
    home: str | None = None  # a home folder that it may read
    observe: Observe | None = None
    model: str | None = None
    weights: str | None = None
    inputs: tuple[dict[str, str], ...] = ()
    outputs: tuple[dict[str, Any], ...] = ()  # as the model declares them: name, dtype, shape and kind
    expected_types: dict[str, str] = {}  # of the outputs, if the model declares none
    iterations: int = 0
    threads: int = 1
    options: dict[str, Any] = {}
    switches: tuple[dict[str, Any], ...] = ()  # see probes/switches.py
    compile_only: bool = False
    compiled: str | None = None
    uses_device: bool = True  # it does more than compile or load
    has_products: bool = True  # convolutions or matrix products, to which TF32 applies
    measures_memory: bool = False
    watch: float | None = None  # the seconds after which a program that still runs is stopped, and has passed
    sanitize: bool = False  # its row asks for that; a bundle reads this
    under_sanitizer: bool = False
    notes_files: Literal["", "given", "all"] = ""  # that it reads; see probes/opened.py
    timed: tuple[str, ...] = ()  # phases to time, in place of dumping outputs
    timed_threads: tuple[int, ...] = ()  # the model is loaded with each in turn
    core: int | None = None  # that it shares with another attempt, in turns
    screened: tuple[dict[str, Any], ...] = ()  # models that run in place of this one; see probes/screening.py


class Job(Struct, frozen=True, kw_only=True):
    """One attempt."""

    python: str
    task: Task
    device: Device
    timeout: float
    startup_timeout: float = STARTUP_SECONDS
    cores: int = 1  # that it has a right to
    env: dict[str, str] = {}
    inherited: dict[str, str] = {}  # the user's own variables, which all others override
    heap: dict[str, str] = {}  # further variables, by which a repeat differs
    reads: tuple[str, ...] = ()  # the paths that a container must see
    staged: dict[str, Path] = {}  # further folders that it sees, and those that it really gets
    copy: Path | None = None  # becomes the working folder
    memory_mib: float | None = None
    stack_mib: float | None = None
    network: bool = False
    sandbox: bool = False  # it can change nothing outside its folder
    patterns: tuple[tuple[str, ...], ...] = ()  # lines that a shortened log must keep
    native_stack: bool = False


class Supervisor(Protocol):
    """The started process that runs probes/attempt.py."""

    def death(self) -> str | None:
        """None while it lives; then, whatever is known of why it died."""

    def host_pid(self, pid: int) -> int | None:
        """The id here of the process that calls itself `pid`, if it can be found."""


class Runner(Protocol):
    @property
    def contained(self) -> bool: ...

    def scratch(self, job: Job) -> AbstractContextManager[Path]:
        """An empty folder in which it can start that job."""

    def start(self, job: Job, folder: Path) -> AbstractContextManager[Supervisor]: ...


class ServerFolders(Struct, frozen=True):
    """What a fork server needs beside the folder that it starts in. See fork_server.py."""

    control: Path  # where it is told what to do
    staging: dict[str, Path]  # folders that a container sees, and those that it really gets


class ProcessRunner(ABC):
    """A runner that starts processes itself, and so can start a fork server in place of an attempt."""

    contained: bool

    def scratch(self, job: Job) -> AbstractContextManager[Path]:
        return scratch()

    @abstractmethod
    def start(
        self, job: Job, folder: Path, server: ServerFolders | None = None
    ) -> AbstractContextManager[Supervisor]: ...
