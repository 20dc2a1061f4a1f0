"""Imports the SDK once, and forks supervisors that each run one attempt after another.

A server that only keeps a container alive imports nothing, and each attempt gets a new interpreter.
The harness's side is runners/fork_server.py. It listens on a socket, at which the server always has one
connection waiting. A byte from the harness asks for a supervisor on that connection. The supervisor
writes a byte whenever it is ready for a request, and hangs up if an attempt has left anything behind.
"""

import _socket
import atexit
import gc
import json
import os
import resource
import sys
from contextlib import suppress

from . import attempt, forks, inference, script, supervisor
from .traces import Traces

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Iterator, Optional

    from .events import Events

    Run = Callable[[Dict[str, Any], Events], None]

_MOST_OUTPUT = 1 << 20


def main(control: str, launcher: str) -> None:
    """Returns only in a fork whose attempt is over, so that it exits as any Python does."""
    with open(os.path.join(control, "plan.json"), encoding="utf-8") as file:
        plan = json.load(file)
    lifeline = os.open(os.path.join(control, "lifeline"), os.O_RDONLY | os.O_NONBLOCK)
    if not attempt.is_awaited(lifeline) or supervisor.fork(lifeline) is not None:
        if not attempt.is_awaited(lifeline):
            import shutil

            for folder in (plan["home"], control):
                shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)
    supervisor.adopt_orphans()  # so that a daemon which the import starts is noticed
    link = _connect(control)  # before the import, so that the harness sees a refusal at once
    traces = Traces(plan["mounts"]) if plan["mounts"] else None
    run = _import(plan, control) if plan["forks"] else None
    if traces and traces.any():
        os._exit(0)
    link = _fork_supervisors(link, control)
    for request in _requests(link, traces):
        if not run:
            command = [sys.executable, launcher, request["folder"]]
            if os.spawnve(os.P_WAIT, command[0], command, dict(os.environ, **request["variables"])):
                os._exit(1)
            continue
        job = attempt.read_job(request["folder"])
        if job["sandbox"]:
            job["sandbox"]["writable"].append(plan["home"])  # the import's HOME and TMPDIR
        events = attempt.fork(job, forked=True)
        if events is not None:
            for descriptor in [link] + ([traces.descriptor] if traces else []):
                os.close(descriptor)
            os.environ.update(request["variables"])
            run(job, events)
            return


def _connect(control: str) -> int:
    folder, link = os.open(control, os.O_RDONLY), _socket.socket(_socket.AF_UNIX)
    link.connect("/proc/self/fd/{}/socket".format(folder))  # an address has room for 107 bytes
    os.close(folder)
    return link.detach()


def _fork_supervisors(link: int, control: str) -> int:
    """Returns in each supervisor, with its connection."""
    supervisors = []
    with suppress(ConnectionError, FileNotFoundError):  # the harness has hung up
        while os.read(link, 1):
            supervisors.append(os.fork())
            if not supervisors[-1]:
                supervisor.adopt_orphans()
                return link
            os.close(link)
            link = _connect(control)
    for each in supervisors:
        os.waitpid(each, 0)
    os._exit(0)


def _requests(link: int, traces: "Optional[Traces]") -> "Iterator[Dict[str, Any]]":
    with suppress(ConnectionError), open(link, "rb", closefd=False) as lines:
        os.write(link, b".")
        for line in lines:
            yield json.loads(line.decode())
            if forks.has_children() or (traces and traces.any()):
                break
            os.write(link, b".")
    os._exit(0)


def _import(plan: "Dict[str, Any]", control: str) -> "Run":
    """Import as an attempt would, and end the process if that cannot be forked. Returns what a fork runs."""
    log, is_quick = os.path.join(control, "log"), plan["quick"]
    attempt.prepare_process(plan["home"], plan["python"], os.open(log, os.O_WRONLY | os.O_APPEND))
    supervisor.write_stacks_to(os.devnull)  # first, as in any attempt: an SDK's own handlers go on top
    # Python's exit would look for garbage once more, just before the pass in which it frees everything.
    atexit.register(gc.disable)
    emptied = [] if is_quick else [plan["home"]]
    before = forks.shared_state(emptied)
    with forks.lookups() as asked:
        if plan["script"]:
            script.prepare(os.path.join(os.getcwd(), plan["script"]))
            for module, names in plan["imports"]:
                with suppress(*[ImportError] * is_quick):  # the script's own import will say so
                    __import__(module, fromlist=names)
        else:
            probe = inference.import_ahead(plan["probe"])
            if is_quick and hasattr(probe, "warm_up"):
                probe.warm_up()
    if not is_quick:
        gc.collect()  # once, and not in every fork's exit
    forks.settle()
    with open(log, "rb") as file:
        printed = file.read(_MOST_OUTPUT)
    reads_a_cells = any(name.startswith("REPROGRID_") and name not in os.environ for name in asked.variables)
    if forks.shared_state(emptied) - before or reads_a_cells or len(printed) == _MOST_OUTPUT:
        os._exit(0)
    with open(os.path.join(control, "modules"), "wb") as listing:
        listing.write(os.fsencode("\n".join(asked.modules)))
    pages = [] if is_quick else forks.resident_files()
    peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def run(job: "Dict[str, Any]", events: "Events") -> None:
        events.earlier_peak_kib = peak_kib
        os.write(2, printed)
        if pages:
            forks.touch(pages)
        forks.reseed()
        (_run_without_freeing if is_quick else attempt.run)(job, events, [])

    return run


def _run_without_freeing(*arguments: "Any") -> None:
    """End as Python does, up to the slow part, in which it frees everything."""
    status = 0
    try:
        attempt.run(*arguments)
    except SystemExit as end:
        status = end.code if isinstance(end.code, int) else int(end.code is not None)
        if status and not isinstance(end.code, int):
            print(end.code, file=sys.stderr)
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    for step in (atexit._run_exitfuncs, sys.stdout.flush, sys.stderr.flush):
        step()
    os._exit(status)
