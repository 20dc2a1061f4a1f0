"""The parent of an attempt or a tool. Nothing under it outlives it or the harness.

It adopts orphans, so a child that daemonises is still found. It watches a lifeline, a pipe whose
other end the harness holds, so it also acts after `kill -9` of the harness.

Run as a script, it supervises one command, with standard input as the lifeline.
"""

import ctypes
import faulthandler
import os
import select
import signal
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, List, Optional, Tuple

    from .sandbox import Sandbox

DUMP_SIGNAL = signal.SIGRTMAX - 2
TURN_SIGNAL = signal.SIGRTMAX - 3
_SIGNALS = {b"d": DUMP_SIGNAL, b"t": TURN_SIGNAL}
_FIRST_PULSE = 0.1
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_PTRACER = 0x59616D61


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def adopt_orphans() -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def write_stacks_to(path: str) -> None:
    """Python's, at a crash and when the supervisor asks."""
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    faulthandler.enable(file)
    faulthandler.register(DUMP_SIGNAL, file)


def fork(
    lifeline: int, pulse: "Optional[Callable[[], float]]" = None, sandbox: "Optional[Sandbox]" = None
) -> "Optional[Tuple[int, int, bool]]":
    """Fork. Return None in the child; in the parent, return once the child's whole tree is gone.

    The parent gets the wait status, the peak memory in KiB, and whether the harness has died.
    On the lifeline, "d" asks for the child's Python stack, "t" whether its own code still runs, "r" says
    that the child has a lifeline of its own from now on, and anything else ends the child.
    `pulse` is called now and then, and returns the seconds until it is next wanted.
    """
    adopt_orphans()
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    handled = (signal.SIGCHLD, signal.SIGTERM)
    for number in handled:
        signal.signal(number, lambda *_: None)
    signal.set_wakeup_fd(wake)
    child = os.fork()
    try:
        if child:
            return _wait(child, lifeline, woken, pulse, sandbox)
    finally:
        signal.set_wakeup_fd(-1)
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        os.close(woken)
        os.close(wake)
    os.setsid()
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    _prctl(_PR_SET_PTRACER, -1)  # lets a debugger attach where Yama would refuse it
    os.close(lifeline)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.set_inheritable(0, True)
    if sandbox:
        sandbox.enter()
    return None


def _wait(
    child: int,
    lifeline: int,
    woken: int,
    pulse: "Optional[Callable[[], float]]",
    sandbox: "Optional[Sandbox]",
) -> "Tuple[int, int, bool]":
    due = time.monotonic() + _FIRST_PULSE
    orphaned = False
    # Before Python 3.6.8, a select() that a signal ends just as its time is up calls everything ready.
    watched = select.poll()
    calls = sandbox.listen() if sandbox else None
    for descriptor in [lifeline, woken] + ([] if calls is None else [calls]):
        watched.register(descriptor, select.POLLIN)
    while True:
        pid, status, usage = os.wait4(-1, os.WNOHANG)
        if pid == child:
            _kill_the_rest()
            return status, usage.ru_maxrss, orphaned
        if pid:
            continue
        if pulse and time.monotonic() >= due:
            due = pulse() + time.monotonic()
        ready = dict(watched.poll(1000 * max(0, due - time.monotonic()) + 1 if pulse else None))
        if sandbox and calls in ready:
            sandbox.answer() if ready[calls] & select.POLLIN else watched.unregister(calls)
        if woken in ready and signal.SIGTERM in os.read(woken, 512):
            os.kill(child, signal.SIGKILL)
        if lifeline in ready:
            order = os.read(lifeline, 1)
            if order != b"r":
                os.kill(child, _SIGNALS.get(order, signal.SIGKILL))
            if order in (b"", b"r"):
                orphaned = not order
                watched.unregister(lifeline)


def _kill_the_rest() -> None:
    """Each death hands us that process's children, so this goes on until there are none."""
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                children = _children()
                for pid in children:
                    os.kill(pid, signal.SIGKILL)
                for pid in children:
                    os.waitpid(pid, 0)
    except (ChildProcessError, PermissionError):
        return


def _children() -> "List[int]":
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open("/proc/" + name + "/stat", "rb") as file:
                parent = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        if parent == os.getpid():
            found.append(int(name))
    return found


def _supervise_command(command: "List[str]") -> None:
    ended = fork(0)
    if ended is not None:
        status = ended[0]
        os._exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.stderr.write("{}: {}\n".format(command[0], error.strerror))
        sys.exit(127)


if __name__ == "__main__":
    _supervise_command(sys.argv[1:])
