"""Imports the SDK once for a search's many attempts. The harness's side is runners/forking.py."""

import importlib
import os
import signal
import sys
from contextlib import suppress

from . import attempt, forks, inference, script

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import List


def serve(probe: str, modules: "List[str]") -> None:
    """Forks a keeper for each pipe that is named on standard input."""
    os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ.get("PATH", os.defpath)
    for name in modules:
        with suppress(ImportError):  # the script's own import will say so
            importlib.import_module(name)
    if probe:
        getattr(inference.import_ahead(probe), "warm_up", sys.stdout.flush)()
    forks.settle()
    if len(os.listdir("/proc/self/task")) > 1:
        return  # a fork would have none of the other threads, and might wait for them for ever
    print("\nready to fork", flush=True)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in iter(sys.stdin.buffer.readline, b""):
        if os.fork() == 0:
            _keep_each(line[:-1])
            os._exit(0)


def _keep_each(pipe: bytes) -> None:
    """Forks an attempt for each folder that is named in the pipe. Returns in an attempt once it is over."""
    descriptor = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    with open(descriptor, "rb") as folders:
        for line in folders:
            job = attempt.read_job(os.fsdecode(line[:-1]))
            if job["sandbox"]:
                job["sandbox"]["writable"].append(os.getcwd())  # the import's HOME and TMPDIR
            events = attempt.fork(job, forked=True)
            if events is not None:
                break
        else:
            return
    (script.run_forked if job["script"] else inference.run)(job, events)
