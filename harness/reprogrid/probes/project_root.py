"""Where the project's source lies for this process. Its editable install carries a copy of this file."""

import os

_VARIABLE = "REPROGRID_PROJECT"


def _of_an_ancestor():
    # type: () -> str
    """A test may start a program with no variables at all."""
    process, start = os.getppid(), os.fsencode(_VARIABLE + "=")
    try:
        while process > 0:
            with open("/proc/{}/environ".format(process), "rb") as file:
                for each in file.read().split(b"\0"):
                    if each.startswith(start):
                        return os.fsdecode(each[len(start) :])
            with open("/proc/{}/stat".format(process), "rb") as file:
                process = int(file.read().rpartition(b")")[2].split()[1])
    except OSError:
        pass
    return ""


ROOT = os.environ.get(_VARIABLE) or _of_an_ancestor() or os.path.abspath(os.sep + "nonexistent")
