"""A process that stays between attempts, and starts them one at a time in one folder.

It imports the SDK and forks each attempt, or it only keeps a container alive and starts a new
interpreter for each. The harness's side is runners/resident.py.
"""

import atexit
import faulthandler
import gc
import json
import os
import resource
import sys

from . import attempt, forks, inference, keeper, script
from .traces import Traces

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Iterator, List, Optional

_MOST_OUTPUT = 1 << 20


def main(control: str, launcher: str) -> None:
    """Returns only in a fork, whose attempt is then over, so that it exits as any Python does."""
    with open(os.path.join(control, "plan.json"), encoding="utf-8") as file:
        plan = json.load(file)
    lifeline = os.open(os.path.join(control, "lifeline"), os.O_RDONLY | os.O_NONBLOCK)
    if not attempt.is_awaited(lifeline) or keeper.keep(lifeline) is not None:
        if not attempt.is_awaited(lifeline):
            import shutil

            for folder in (plan["home"], control):
                shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)
    keeper.adopt_orphans()
    link = _Link(control, plan["mounts"])
    if plan["probe"] or plan["imports"]:
        _fork_each(plan, link)
    else:
        _spawn_each([sys.executable, launcher, plan["home"]], link)


class _Link:
    def __init__(self, control: str, mounts: "Optional[List[str]]") -> None:
        self.log = os.path.join(control, "log")
        self._requests = os.open(os.path.join(control, "requests"), os.O_RDONLY | os.O_NONBLOCK)
        os.set_blocking(self._requests, True)
        self._replies = os.open(os.path.join(control, "replies"), os.O_RDWR)
        try:
            self._traces = None if mounts is None else Traces(mounts)
        except OSError as error:
            self.reply(refused=str(error), for_good=True)
            os._exit(0)

    def reply(self, **news: "Any") -> None:
        os.write(self._replies, json.dumps(news).encode() + b"\n")

    def requests(self) -> "Iterator[Dict[str, str]]":
        """Each attempt's own variables. The harness is told when it is over, and whether all is as it was."""
        with open(self._requests, "rb", closefd=False) as lines:
            for line in lines:
                yield json.loads(line.decode())
                self.reply(clean=not (self.has_traces() or _has_children()))
        os._exit(0)

    def has_traces(self) -> bool:
        return self._traces is not None and self._traces.any()

    def close(self) -> None:
        for each in [self._requests, self._replies] + ([self._traces.descriptor] if self._traces else []):
            os.close(each)


def _spawn_each(command: "List[str]", link: _Link) -> None:
    link.reply(modules=[])
    for variables in link.requests():
        child = os.fork()
        if not child:
            os.execve(command[0], command, dict(os.environ, **variables))
        if os.waitpid(child, 0)[1]:
            os._exit(1)


def _fork_each(plan: "Dict[str, Any]", link: _Link) -> None:
    become_attempt = _import(plan, link)
    for variables in link.requests():
        job = attempt.read_job(plan["home"])
        events = attempt.fork(job, forked=True)
        if events is not None:
            link.close()
            os.environ.update(variables)
            events.earlier_peak_kib = become_attempt()
            attempt.run(job, events, [])
            return


def _import(plan: "Dict[str, Any]", link: _Link) -> "Callable[[], int]":
    """As an attempt would. Returns what a fork must do first, which gives the import's peak memory."""
    attempt.prepare_process(plan["home"], plan["python"], os.open(link.log, os.O_WRONLY | os.O_APPEND))
    stack = os.open(os.devnull, os.O_WRONLY)
    faulthandler.enable(stack)  # first, as in any attempt: an SDK's own handlers go on top
    faulthandler.register(keeper.DUMP_SIGNAL, stack)
    # Python's exit would look for garbage once more, just before the pass in which it frees everything.
    atexit.register(gc.disable)
    before = forks.shared_state()
    with forks.lookups() as asked:
        if plan["probe"]:
            inference.import_ahead(plan["probe"])
        else:
            script.prepare(os.path.join(os.getcwd(), plan["script"]))
            for module, names in plan["imports"]:
                __import__(module, fromlist=names)
    gc.collect()  # once, and not in every fork
    forks.settle()
    with open(link.log, "rb") as file:
        printed = file.read(_MOST_OUTPUT)
    reasons = forks.shared_state() - before
    own = (name for name in asked.variables if name.startswith("REPROGRID_") and name not in os.environ)
    reasons.update(own, ["much output"] * (len(printed) == _MOST_OUTPUT), ["files"] * link.has_traces())
    if reasons:
        link.reply(refused=", ".join(sorted(reasons))[:1000])
        os._exit(0)
    pages, peak_kib = forks.resident_files(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    link.reply(modules=sorted(asked.modules))

    def become_attempt() -> int:
        os.write(2, printed)
        forks.touch(pages)
        forks.reseed()
        return peak_kib

    return become_attempt


def _has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True
