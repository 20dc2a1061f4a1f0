"""For probes whose SDK, or a step of it, is a command."""

import os
import signal
import subprocess
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import List

    from ..inference import Context


class CommandFailed(Exception):
    pass


def run(context: "Context", command: "List[str]") -> None:
    """Run it as if it were a call: its output goes to the log, and its crash is the attempt's."""
    name = os.path.basename(command[0])
    try:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except OSError as error:
        context.broken("cannot start {}: {}".format(name, error.strerror))
    last = b""
    for line in process.stdout or ():
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()
        last = line.strip() or last
    end_as(process.wait(), name, last.decode(errors="replace"))


def end_as(status: int, name: str, last_words: str) -> None:
    """Die by the signal that ended a command, or raise if it exited with an error."""
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    if status:
        raise CommandFailed("{} failed: {}".format(name, last_words))


def require_output(path: str, name: str) -> None:
    """Some compilers print their error and exit with 0."""
    if not (os.path.isfile(path) and os.path.getsize(path)):
        raise CommandFailed("{} wrote no output".format(name))
