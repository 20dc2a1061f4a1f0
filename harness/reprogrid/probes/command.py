"""Start a command as a shell would, with the build's Python and programs first."""

import os
import signal
import sys

from .prefix import is_an_environment
from .stopwatch import Stopwatch, report
from .usage import sample_often

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List

    from .events import Events

_NOT_FOUND, _NOT_RUNNABLE = 127, 126
# Unlike dash, bash says nothing when a pipeline's earlier program dies, as in `convert | tee log`.
_PIPELINES = """\
unset BASH_ENV
exec {__log}>&2
__piped() {
    local status IFS=' '
    for status in ${1% *}; do
        case $status in
            132) echo Illegal instruction ;; 134) echo Aborted ;; 135) echo Bus error ;;
            136) echo Floating point exception ;; 139) echo Segmentation fault ;;
        esac
    done >&"$__log"
}
trap '{ __piped " ${PIPESTATUS[*]-}" "$_"; } 2>/dev/null' DEBUG EXIT
"""


def run(job: "Dict[str, Any]", events: "Events") -> None:
    from . import watching

    watching.prepare(job, os.getcwd())
    prepare(job, events)
    if is_an_environment(sys.prefix):  # `uv run` and `poetry run` would use the project's own
        os.environ.update(VIRTUAL_ENV=sys.prefix, UV_PROJECT_ENVIRONMENT=sys.prefix, UV_NO_SYNC="1")
    events.baseline()
    events.phase("run")
    if job["timed"]:
        sample_often()
    watch = Stopwatch()
    try:
        start(job["command"], bool(job["timed"]))
    except OSError as error:
        is_missing = isinstance(error, FileNotFoundError)
        sys.stderr.write("{}: {}\n".format(job["command"][0], "not found" if is_missing else error.strerror))
        sys.exit(_NOT_FOUND if is_missing else _NOT_RUNNABLE)
    finally:
        if job["timed"]:
            report(events, "run", job["threads"], watch.read())


def prepare(job: "Dict[str, Any]", events: "Events") -> None:
    """For what runs under a shell, and for what must be compiled first."""
    if job.get("compile") or is_an_environment(sys.prefix):
        os.environ.setdefault("PREFIX", sys.prefix)
    if job.get("traced"):
        os.environ.setdefault("LSAN_OPTIONS", "detect_leaks=0")  # it fails any program that is traced
    if job.get("compile"):
        _compile(job["compile"], events)
    if list(job.get("interpreter") or ())[:1] == ["bash"]:
        os.environ["BASH_ENV"] = os.path.join(job["folder"], "pipelines.sh")
        with open(os.environ["BASH_ENV"], "w") as file:
            file.write(_PIPELINES)


def _compile(script: str, events: "Events") -> None:
    """What it prints stays out of the log, since a compiler quotes the very messages that are sought."""
    import subprocess

    done = subprocess.run(["sh", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        lines = done.stdout.decode(errors="replace").strip().split("\n")
        events.give_up("broken", "it does not build: " + next((e for e in lines if "error" in e), lines[-1]))
    paths = [os.path.join(sys.prefix, "lib"), os.environ.get("LD_LIBRARY_PATH")]
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))


def start(command: "List[str]", timed: bool) -> None:
    """In this very process, so that the harness sees how it ends, unless this one must report its time."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
    if not timed:
        os.execvp(command[0], command)
    status = os.spawnvp(os.P_WAIT, command[0], command)
    if status < 0:
        os.kill(os.getpid(), -status)
    sys.exit(status)
