"""What an attempt tells the harness: one JSON object per line, on a pipe of its own."""

import fcntl
import json
import os
import resource
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List


class Events:
    def __init__(self, path: str) -> None:
        self.path = path
        self.earlier_peak_kib = 0  # before `baseline` reset the kernel's count

    def send(self, event: str, **details: "Any") -> None:
        # Opened anew each time, since a script is free to close every descriptor.
        with open(self.path, "wb") as pipe:
            fcntl.flock(pipe, fcntl.LOCK_EX)  # a long line is written in pieces
            pipe.write(_line(event, details))

    def offer(self, event: str, **details: "Any") -> None:
        """Send a short event if that takes no waiting. The harness may be suspended, or gone."""
        with suppress(OSError):
            pipe = os.open(self.path, os.O_WRONLY | os.O_NONBLOCK)
            try:
                fcntl.flock(pipe, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.write(pipe, _line(event, details))
            finally:
                os.close(pipe)

    def phase(self, name: str) -> None:
        self.send("phase", name=name)

    def baseline(self) -> None:
        """Count memory growth from here."""
        peak = max(self.earlier_peak_kib, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        self.earlier_peak_kib = peak
        try:
            with open("/proc/self/clear_refs", "w") as file:
                file.write("5")  # resets the peak to the present size
        except OSError:
            pass
        self.send("baseline", kib=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, peak_kib=peak)

    def exception(self, error: BaseException, importing: bool) -> None:
        import traceback

        stack = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        self.send(
            "exception",
            type=type(error).__name__,
            message=str(error)[:8000],
            causes=_causes(error),
            stack=stack[-8000:],
            importing=importing,
        )

    def give_up(self, event: str, reason: str) -> None:
        """End as `blocked`, `broken` or `machine`: the SDK was not put to the test."""
        self.send(event, reason=reason)
        os._exit(1)


def _line(event: str, details: "Dict[str, Any]") -> bytes:
    return json.dumps(dict(details, event=event)).encode() + b"\n"


def _causes(error: BaseException) -> "List[str]":
    """The messages of the exceptions that a traceback shows before this one."""
    found = []  # type: List[str]
    while len(found) < 5:
        cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
        if cause is None:
            break
        found.append(str(cause)[:2000] or type(cause).__name__)
        error = cause
    return found
