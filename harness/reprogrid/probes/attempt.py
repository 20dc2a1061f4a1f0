"""The entry point of an attempt, under every runner. The harness's side is runners/channel.py."""

import fcntl
import importlib
import json
import os
import resource
import signal
import sys
from contextlib import suppress

from . import gpu, inference, supervisor
from .events import Events
from .usage import Usage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Optional


def main(folder: str, restart: "List[str]") -> None:
    """Run the job in `folder`. `restart` is the command that started this process."""
    job = read_job(folder)
    stack = job["stack_bytes"]
    soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
    if stack and stack != soft:
        if hard != resource.RLIM_INFINITY and stack > hard:
            os.environ["REPROGRID_REFUSED"] = "the stack limit is above this machine's hard limit"
        else:
            # Threads take their default size from the limit that the process started with.
            resource.setrlimit(resource.RLIMIT_STACK, (stack, hard))
            os.execv(sys.executable, restart)
    events = gpu.resumed(folder) or fork(job)
    if events is None:
        os._exit(0)
    run(job, events, restart)


def run(job: "Dict[str, Any]", events: Events, restart: "List[str]") -> None:
    gpu.prepare(job, events, restart)
    if job.get("command"):
        from . import command

        command.run(job, events)
    elif job["script"]:
        from . import script

        script.run(job, events)
    elif job.get("screened"):
        from . import screening

        inference.run(job, events, screening.run)
    else:
        inference.run(job, events)


def read_job(folder: str) -> "Dict[str, Any]":
    with open(os.path.join(folder, "job.json"), encoding="utf-8") as file:
        return dict(json.load(file), folder=folder)


def fork(job: "Dict[str, Any]", forked: bool = False) -> "Optional[Events]":
    """Return the events of a child that is ready to run, or None in the parent once all is over."""
    folder = job["folder"]
    events = Events(os.path.join(folder, "events"))
    lifeline = os.open(os.path.join(folder, "lifeline"), os.O_RDONLY | os.O_NONBLOCK)
    # Held until the last process is gone, which a killed harness's own lease cannot promise.
    held = [os.open(path, os.O_RDONLY) for path in job["hold"]]
    for descriptor in held:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    usage = Usage(job["cores"], job["memory_mib"], job["measures_memory"] or bool(job.get("watch")))
    copy = None
    if job.get("project"):
        from .project_copy import ProjectCopy

        copy = ProjectCopy(job)
    opened, everywhere = None, job["notes_files"] == "all"
    if job["notes_files"]:
        from .opened import OpenedFiles

        opened = OpenedFiles(folder, job["script"], job.get("project"))

    def pulse() -> float:
        usage.sample()
        if opened:
            opened.collect()
        events.offer("pulse", lost=usage.lost, peak_kib=usage.peak_kib, kib=usage.kib)
        return usage.interval

    sandbox = None
    if job["sandbox"] or everywhere or copy:
        from .sandbox import Sandbox

        sandbox = Sandbox(job, events, opened if everywhere else None, copy)
    ended = supervisor.fork(lifeline, pulse, sandbox) if is_awaited(lifeline) else (0, 0, True)
    if opened:
        if ended is not None:
            opened.report()
        opened.close()
    if ended is None:
        _prepare_child(folder, job, events, forked, copy)
        return events
    status, peak_kib, orphaned = ended
    if sandbox:
        sandbox.close()
    if copy:
        copy.close()
    if job.get("observe") and not orphaned:
        from . import loaded, notes

        loaded.report(notes.Notes(folder), [each for each in sys.path if each.endswith("-packages")])
    for descriptor in held + [lifeline]:
        os.close(descriptor)
    if orphaned:
        import shutil

        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)
    killed = os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGKILL
    peak_kib = max(peak_kib, usage.peak_kib)
    oom = killed and job["own_cgroup"] and _oom_killed()
    events.send("exit", status=status, peak_kib=peak_kib, oom=oom, spent=usage.spent(), cores=usage.allowed)
    return None


def is_awaited(lifeline: int) -> bool:
    try:
        os.read(lifeline, 1)
    except BlockingIOError:
        return True
    return False


def prepare_process(folder: str, python: str, log: int) -> None:
    """`python` is empty if its folder is on the PATH already."""
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)
    os.chdir(os.path.join(folder, "work"))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if os.path.isabs(python):
        os.environ["PATH"] = os.path.dirname(python) + os.pathsep + os.environ.get("PATH", os.defpath)


def _prepare_child(folder: str, job: "Dict[str, Any]", events: Events, forked: bool, copy: "Any") -> None:
    prepare_process(
        folder, "" if forked else job["python"], os.open(os.path.join(folder, "log"), os.O_WRONLY)
    )
    if os.path.exists(os.path.join(folder, "stdout")):  # the harness keeps the streams apart
        pipe = os.open(os.path.join(folder, "stdout"), os.O_WRONLY)
        os.dup2(pipe, 1)
        os.close(pipe)
    if copy:
        copy.enter()
    try:
        with open("/proc/self/oom_score_adj", "w") as file:
            file.write("1000")  # when memory runs out, the attempt goes before its supervisor or the harness
    except OSError:
        pass
    supervisor.write_stacks_to(os.path.join(folder, "stack"))
    script = job["script"] and os.path.join(copy.root if copy else os.getcwd(), job["script"])
    events.send("started", pid=os.getpid(), script=script, forked=forked)
    if "REPROGRID_REFUSED" in os.environ:
        events.give_up("blocked", os.environ["REPROGRID_REFUSED"])
    for node in job["nodes"]:
        if not os.path.exists(node):  # some engines drop a device request without a word
            events.give_up("blocked", "the engine did not pass {} into the container".format(node))
    if job["traced"]:
        with open(os.path.join(folder, "go"), "rb", buffering=0) as go:
            go.read(1)


def _oom_killed() -> bool:
    for path in ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"):
        if os.path.exists(path):
            with open(path) as file:
                return any(line.split()[0] == "oom_kill" and int(line.split()[1]) for line in file)
    return False
