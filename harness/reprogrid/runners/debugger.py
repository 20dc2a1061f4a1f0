"""Native stacks, from the host's gdb. It reads into containers too, so images need no debugger."""

import ctypes
import os
import re
import shutil
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, List, Optional, Tuple

    Run = Callable[[List[str]], str]  # runs a command, and returns what it printed

FRAMES = 40
_FATAL = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
_CONTINUE, _DETACH, _GET_SIGINFO, _SEIZE = 7, 17, 0x4202, 0x4206
_TRACE_THREADS, _TRACE_CHILDREN = 8, 2 | 4
_THIS_THREADS_TRACEES = 0x40000000 | 0x20000000


def is_available() -> bool:
    return shutil.which("gdb") is not None


def backtrace(pid: int, folder: Path, run: "Run", thread: "Optional[int]" = None) -> str:
    """The stack of one thread or of all, or nothing if gdb cannot attach."""
    root = "/proc/{}/root".format(pid)
    settings = [
        "auto-load off",
        "debuginfod enabled off",
        "debug-file-directory /none",
        "exec-file-mismatch off",
        "libthread-db-search-path /none",
        "sysroot " + root,
        "print frame-arguments none",
        "width 0",
    ]
    command = ["gdb", "-nx", "-batch"] + ["-iex=set " + each for each in settings]
    command += ["-p={}".format(pid), "-ex=thread apply all -ascending -c bt {}".format(FRAMES)]
    output = run(command + _lighter_python(pid, folder))
    stacks = []
    for header, body in re.findall(r"^(Thread \d+ .*)\n((?:#.*\n)+)", output, re.MULTILINE):
        if thread is None:
            stacks.append(header + "\n" + body)
        elif re.search(r"(LWP|process) {}\b".format(thread), header):
            stacks.append(body)
    return "\n".join(stacks).replace(root, "")


def _lighter_python(pid: int, folder: Path) -> "List[str]":
    """A copy of the interpreter with its debug section renamed, which keeps names and unwind tables.

    gdb otherwise spends three quarters of its time on line numbers inside Python that nobody reads.
    """
    program = Path("/proc/{}/exe".format(pid))
    try:
        if not os.path.basename(os.readlink(str(program))).startswith("python"):
            return []
        (folder / "python").write_bytes(program.read_bytes().replace(b".debug_info\0", b".hidden_dbg\0"))
    except OSError:
        return []
    return [str(folder / "python")]


class CrashTrap:
    """Freezes a process at a fatal signal, before any handler runs, so that gdb can look at it.

    Running under gdb from the start would cost every attempt a second and change its timing.
    """

    def __init__(self, pid: int, folder: Path, run: "Run", with_children: bool = False) -> None:
        self._pid, self._folder, self._run = pid, folder, run
        self._options = _TRACE_THREADS | (_TRACE_CHILDREN if with_children else 0)
        self._caught = None  # type: Optional[Tuple[int, int, bool]]
        attached = threading.Event()
        # Tracing belongs to a thread, and its end lets go of every traced thread at once.
        self._tracer = threading.Thread(target=self._trace, args=(attached,), daemon=True)
        self._tracer.start()
        attached.wait()

    def take_stack(self) -> "Optional[str]":
        """If the trap has sprung, read the stack and let the signal take its course."""
        if self._caught is None:
            return None
        self._tracer.join()
        (thread, number, was_sent), self._caught = self._caught, None
        pid = _process_of(thread) or self._pid
        stack = backtrace(pid, self._folder, self._run, thread)
        with suppress(ProcessLookupError):
            if was_sent:  # a fault comes again by itself when its instruction is retried
                os.kill(thread, number)
            os.kill(pid, signal.SIGCONT)
        return stack

    def every_stack(self) -> str:
        """Of a process that hangs. gdb can attach only once the trap has let go of it."""
        with suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGSTOP)
        self._tracer.join(2)
        stacks = backtrace(self._pid, self._folder, self._run)
        with suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGCONT)
        return stacks

    def _trace(self, attached: threading.Event) -> None:
        refused = _ptrace(_SEIZE, self._pid, self._options)
        attached.set()
        while not refused:
            try:
                thread, status = os.waitpid(-1, _THIS_THREADS_TRACEES)
            except ChildProcessError:
                return
            if not os.WIFSTOPPED(status):
                continue
            number = 0 if status >> 16 else os.WSTOPSIG(status)
            if number not in (*_FATAL, signal.SIGSTOP):
                _ptrace(_CONTINUE, thread, number)
                continue
            info = (ctypes.c_int * 32)()
            _ptrace(_GET_SIGINFO, thread, ctypes.addressof(info))
            _ptrace(_DETACH, thread, signal.SIGSTOP)
            _wait_until_stopped(thread)
            if number != signal.SIGSTOP:
                self._caught = thread, number, info[2] <= 0
            return


def _ptrace(request: int, thread: int, data: int) -> int:
    return int(ctypes.CDLL(None).ptrace(request, thread, None, ctypes.c_void_p(data)))


def _process_of(thread: int) -> int:
    with suppress(OSError):
        return int(Path("/proc/{}/status".format(thread)).read_bytes().partition(b"\nTgid:")[2].split()[0])
    return 0


def _wait_until_stopped(thread: int) -> None:
    stat, deadline = Path("/proc/{}/stat".format(thread)), time.monotonic() + 2
    with suppress(OSError):
        while b") T " not in stat.read_bytes() and time.monotonic() < deadline:
            time.sleep(0.001)
