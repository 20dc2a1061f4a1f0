"""Run a scenario's script as `python script.py` would, noting when it is only importing.

The SDK is not imported for it: a script may have to set things up first.
"""

import importlib
import importlib.machinery
import os
import runpy
import signal
import sys
import traceback
import warnings

from . import command
from .stopwatch import Stopwatch, plus, report
from .supervisor import TURN_SIGNAL
from .usage import sample_often

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Optional

    from .events import Events


class ImportWatcher:
    """Marks the import of each installed package, so that a slow one is never taken for a hang."""

    def __init__(self, events: "Events", sdk_module: "Optional[str]", work: str) -> None:
        self.events, self.sdk_module, self.work = events, sdk_module, work
        self.depth = 0
        self.spent = {}  # type: Dict[str, float]  # on imports
        self.failed = None  # type: Optional[BaseException]

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        is_sdk = name == self.sdk_module
        if path is not None or (self.depth and not is_sdk) or name in sys.builtin_module_names:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name)
        origin = (spec.origin or "") if spec else ""
        if not spec or not spec.loader or not origin or origin.startswith(self.work):
            return None
        if not is_sdk and "-packages" not in origin:
            return None
        if is_sdk:
            self.sdk_module = None  # once only: cv2 imports itself a second time
        for step in ("create_module", "exec_module"):
            if hasattr(spec.loader, step):
                last = is_sdk and step == "exec_module"
                setattr(spec.loader, step, self._watched(getattr(spec.loader, step), name, last))
        return spec

    def _watched(self, step: "Any", name: str, completes_sdk: bool) -> "Any":
        def watched(argument: "Any") -> "Any":
            self.depth += 1
            self.events.send("importing", active=True)
            watch = Stopwatch() if self.depth == 1 else None
            try:
                result = step(argument)
            except BaseException as error:
                self.failed = error
                raise
            finally:
                self.depth -= 1
                if watch:
                    self.spent = plus(self.spent, watch.read())
                self.events.send("importing", active=self.depth > 0)
            if completes_sdk:
                self.events.send("version", text=str(getattr(sys.modules.get(name), "__version__", "")))
                self.events.baseline()
            return result

        return watched


def prepare(path: str) -> None:
    sys.argv = [path]
    # A warning would quote the line that caused it, as a traceback does.
    usual = warnings.formatwarning
    setattr(warnings, "formatwarning", lambda *about, **_: usual(about[0], about[1], about[2], about[3], ""))  # noqa: B010


def _variables(error: BaseException, path: str) -> "Dict[str, Any]":
    """Of the script that this has ended."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return next((each.f_globals for each in frames if each.f_code.co_filename == path), {})


def _answer_for_turns(events: "Events", work: str) -> None:
    """Once asked, report the next line of the script's own. A call that hangs never comes back to one."""

    def report(frame: "Any", event: str, _: "Any") -> "Any":
        if event == "line":
            sys.settrace(None)
            events.send("turning")
        return report

    def ask(_: int, frame: "Any") -> None:
        for each, _ in traceback.walk_stack(frame):
            if each.f_code.co_filename.startswith(work):
                each.f_trace = report
        sys.settrace(lambda *_: None)

    signal.signal(TURN_SIGNAL, ask)
    events.send("turns can be asked")


def run(job: "Dict[str, Any]", events: "Events") -> None:
    work = os.environ["REPROGRID_PROJECT"] if job.get("project") else os.getcwd()
    path = os.path.join(work, job["script"])
    watcher = ImportWatcher(events, job["module"], work)
    sys.meta_path.insert(0, watcher)
    if job.get("switches"):
        from . import switches

        switches.install(job, events)
    observer = None
    if job.get("observe"):
        from . import watching

        watching.prepare(job, work)
        observer = watching.begin(job["folder"], is_script=True)
    if job.get("interpreter") or job.get("compile"):
        command.prepare(job, events)
    sys.path.insert(0, os.path.dirname(path))
    prepare(path)
    if job["module"] in sys.modules:  # before a fork
        events.send("version", text=str(getattr(sys.modules[job["module"]], "__version__", "")))
    if job.get("watch") and not job.get("interpreter"):
        _answer_for_turns(events, work)
    events.baseline()
    events.phase("run")
    if job["timed"]:
        sample_often()
    watch, variables = Stopwatch(), {}  # type: Stopwatch, Dict[str, Any]
    try:
        if job.get("interpreter"):
            command.start(list(job["interpreter"]) + [path], bool(job["timed"]))
        elif observer and job["observe"]["seed"] is not None:
            variables = observer.run_script(path)
        else:
            variables = runpy.run_path(path, run_name="__main__")
    except (SystemExit, KeyboardInterrupt) as error:
        variables = _variables(error, path)
        raise
    except BaseException as error:
        variables = _variables(error, path)
        events.exception(error, error is watcher.failed)
        traceback.print_exc()
        sys.exit(1)
    finally:
        if observer:
            observer.variables = variables
        if job["timed"]:
            report(events, "run", job["threads"], plus(watch.read(), watcher.spent, -1))
