"""A shell passes on only a number. This finds what the program under it did."""

import re
import signal

from ..support.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Optional

    from .observation import Observation

CANNOT_BE_TESTED = 125  # as `git bisect run` takes it
_FATAL = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Floating point exception": "SIGFPE",
    "Illegal instruction": "SIGILL",
}
_BY_STATUS = {128 + getattr(signal, name): name for name in list(_FATAL.values()) + ["SIGKILL"]}
# As bash and make tell of a child's death, and as dash does.
_DIED = re.compile(
    r"(?m)^(?:(?:\S.*: line \d+:)? +\d+ |\S*make\S*: \*\*\* \[.*\] )({0})"
    r"|^({0})(?: \(core dumped\))?$".format("|".join(_FATAL))
)
_NOT_STARTED = re.compile(r"(?m)^\S.*?: (?:line )?\d+: ((?:exec: )?\S+: (?:command )?not found)$")
_NO_PROGRAM = re.compile(r"(?m)^\S.*?: (?:line )?\d+: (\S+: (?:No such file|Permission denied).*)$")
_MISREAD = re.compile(r"(?m)^\S.*?: ((?:line )?\d+: (?:[Ss]yntax error|unexpected EOF|\w+: is not set).*)$")
_UNCAUGHT = re.compile(r"(?m)^terminate called after .*\n +what\(\): +(.*)")
_NO_MODULE = re.compile(r"(?m)^\S*python[\d.]*: .*No module named '?([\w.]+)")
_TRACEBACK = re.compile(
    r"(?m)^Traceback \(most recent call last\):\n((?: .*\n)+)(?:[\w.<>]+\.)?(\w+)(?:: (.*))?$"
)
_FROM_THE_TOP = re.compile(r".*, in (?:<module>|_run_module_as_main)$", re.MULTILINE)
_CHAINED = re.compile(r"(?:.+\n)*\n(?:During handling of the above|The above exception was the direct)")
_ERROR = re.compile(
    r"(?i)error(?!s\b)|exception|fatal|assert|panic|\bfail|invalid|mismatch|wrong|unsupported|unknown"
    r"|cannot|can't|could not|unable to|no such"
)
_NOT_ITS_OWN = re.compile(r"(?i)\s*$|\++ |\S*make\S*: |\s|usage:|.*\bwarn(?:ing)?\b|\w+Warning: |.*\[W[: ]")
_LAST_LINES = 30


def as_its_programs(seen: "Observation", stderr: str, *, goes_on: bool) -> "Observation":
    """With the crash, the exception or the error of the program that failed.

    A shell script `goes_on` after a failed step, so there a crash or a traceback counts whatever its status.
    """
    if seen.signal:
        return _crashed(seen, seen.signal, stderr)
    if seen.ending != "exit" or seen.exception_type or not (seen.exit_code or goes_on):
        return seen
    died = _DIED.search(stderr)
    name = _FATAL[died.group(1) or died.group(2)] if died else _BY_STATUS.get(seen.exit_code or 0)
    if name:
        return _crashed(seen, name, stderr)
    raised = _raised(seen, stderr) or _raised(seen, seen.log)  # after 2>&1
    if raised:
        return raised
    # What never started has not passed. A missing helper is no reason to overlook a failure, though.
    unrun = _MISREAD.search(stderr) or (seen.exit_code in (0, 127) and _NOT_STARTED.search(stderr))
    unrun = unrun or (seen.exit_code in (126, 127) and _NO_PROGRAM.search(stderr))
    if unrun:
        return seen.replace(ending="broken", reason="the shell says: " + unrun.group(1))
    if not seen.exit_code:
        return seen
    said = _error_in(stderr) or _error_in(seen.log) or _last_in(stderr) or _last_in(seen.log)
    if seen.exit_code == CANNOT_BE_TESTED:
        return seen.replace(ending="broken", reason="it exits with 125, so it cannot be tested: " + said)
    return seen.replace(exception=said)


def _crashed(seen: "Observation", name: str, stderr: str) -> "Observation":
    """Every C++ exception of an SDK's aborts at one place, so only its message tells two apart."""
    said = _UNCAUGHT.search(stderr) if name == "SIGABRT" else None
    message = one_line(said.group(1), 600) if said else ""
    return seen.replace(ending="signal", signal=name, exit_code=None, exception=message)


def _raised(seen: "Observation", text: str) -> "Optional[Observation]":
    """The first exception that ended a Python. Later steps fail only for want of its results."""
    seen = seen.replace(exit_code=seen.exit_code or 1)
    for found in _TRACEBACK.finditer(text):
        frames, name, message = found.group(1), found.group(2), found.group(3) or ""
        if not _FROM_THE_TOP.match(frames) or _CHAINED.match(text, found.end() + 1):
            continue
        if name == "ImportError" and "-packages/" in frames.rpartition("  File ")[2]:
            return seen.replace(exception=name + ": " + message)  # a tool's own fault, and not its user's
        return seen.replace(exception_type=name, exception=message, python_stack=found.group(0))
    absent = _NO_MODULE.search(text)  # `python -m` prints no traceback for that
    if absent:
        message = "No module named '{}'".format(absent.group(1))
        return seen.replace(exception_type="ModuleNotFoundError", exception=message)
    return None


def _error_in(text: str) -> str:
    """The first of its last complaints, since each caller adds a vaguer one."""
    lines = text.rstrip().split("\n")[-_LAST_LINES:]
    own = (line for line in lines if not _NOT_ITS_OWN.match(line))
    return one_line(next(filter(_ERROR.search, own), ""), 600)


def _last_in(text: str) -> str:
    lines = text.rstrip().split("\n")[-_LAST_LINES:]
    return one_line(next((line for line in reversed(lines) if not _NOT_ITS_OWN.match(line)), ""), 600)
