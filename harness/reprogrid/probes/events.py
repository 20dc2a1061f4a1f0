"""What an attempt tells the harness: one JSON object per line, on a pipe of its own."""

import json
import os
import resource

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Events:
    def __init__(self, path: str) -> None:
        self.path = path

    def send(self, event: str, **details: "Any") -> None:
        # Opened anew each time, since a script is free to close every descriptor.
        with open(self.path, "wb") as pipe:
            pipe.write(json.dumps(dict(details, event=event)).encode() + b"\n")

    def phase(self, name: str) -> None:
        self.send("phase", name=name)

    def baseline(self) -> None:
        """Count memory growth from here."""
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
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
            stack=stack[-8000:],
            importing=importing,
        )

    def give_up(self, event: str, reason: str) -> None:
        """End as `blocked` or `broken`: the SDK was not put to the test."""
        self.send(event, reason=reason)
        os._exit(1)
