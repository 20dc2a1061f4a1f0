"""Start a command as a shell would, with the build's Python and programs first."""

import os
import signal
import sys

from .timing import Stopwatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List

    from .events import Events

_NOT_FOUND, _NOT_RUNNABLE = 127, 126


def run(job: "Dict[str, Any]", events: "Events") -> None:
    from . import watching

    watching.prepare(job, os.getcwd())
    if watching.is_an_environment(sys.prefix):  # `uv run` and `poetry run` would use the project's own
        os.environ.setdefault("PREFIX", sys.prefix)
        os.environ.update(VIRTUAL_ENV=sys.prefix, UV_PROJECT_ENVIRONMENT=sys.prefix, UV_NO_SYNC="1")
    events.baseline()
    events.phase("run")
    watch = Stopwatch()
    try:
        start(job["command"], bool(job["timed"]))
    except OSError as error:
        is_missing = isinstance(error, FileNotFoundError)
        sys.stderr.write("{}: {}\n".format(job["command"][0], "not found" if is_missing else error.strerror))
        sys.exit(_NOT_FOUND if is_missing else _NOT_RUNNABLE)
    finally:
        if job["timed"]:
            events.send("timing", phase="run", threads=job["threads"], calls=[list(watch.read())])


def start(command: "List[str]", timed: bool) -> None:
    """In this very process, so that the harness sees how it ends, unless this one must report its time."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
    if not timed:
        os.execvp(command[0], command)
    status = os.spawnvp(os.P_WAIT, command[0], command)
    if status < 0:
        os.kill(os.getpid(), -status)
    sys.exit(status)
