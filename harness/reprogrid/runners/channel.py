"""The named pipes between the harness and one attempt. They work the same into a container."""

import json
import os
import select
from pathlib import Path
from typing import Any

from reprogrid.runners.log import BoundedLog

Event = dict[str, Any]

_CHUNK = 1 << 16


class Channel:
    def __init__(self, folder: Path, log: BoundedLog) -> None:
        self._log = log
        self._partial = b""
        self._pipes = {}
        self._poll = select.poll()
        for name in ("log", "events", "lifeline", "go"):
            os.mkfifo(folder / name, 0o600)
            # Holding both ends means that neither side ever waits for the other to open it.
            self._pipes[name] = os.open(folder / name, os.O_RDWR | os.O_NONBLOCK)
        for name in ("log", "events"):
            self._poll.register(self._pipes[name], select.POLLIN)

    def receive(self, seconds: float) -> list[Event]:
        """Wait for news. Output goes to the log, and events are returned."""
        self._poll.poll(seconds * 1000)
        *lines, partial = (self._partial + self._read("events")).split(b"\n")
        self._partial = partial[-4 * _CHUNK :]
        self._log.add(self._read("log"))
        return [_event(line.decode(errors="replace").strip()) for line in lines if line.strip()]

    def drain(self) -> None:
        """Read what is left in the pipe, which holds at most 1 MiB."""
        for _ in range(16):
            if not (data := self._read("log")):
                return
            self._log.add(data)

    def go(self) -> None:
        os.write(self._pipes["go"], b"g")

    def ask_for_stack(self) -> None:
        os.write(self._pipes["lifeline"], b"d")

    def kill(self) -> None:
        os.write(self._pipes["lifeline"], b"k")

    def close(self) -> None:
        while self._pipes:
            os.close(self._pipes.popitem()[1])

    def _read(self, name: str) -> bytes:
        try:
            return os.read(self._pipes[name], _CHUNK)
        except BlockingIOError:
            return b""


def _event(line: str) -> Event:
    """Probes send JSON. A script writes a phase's name, or `device: ...` or `blocked: ...`."""
    if line.startswith("{"):
        try:
            if "event" in (event := json.loads(line)):
                return dict(event)
        except ValueError:
            return {"event": "broken", "reason": "the attempt's report was garbled"}
    word, colon, rest = line.partition(":")
    if colon and word in ("blocked", "device"):
        return {"event": word, "reason": rest.strip(), "name": rest.strip().lower()}
    return {"event": "phase", "name": " ".join(line.lower().split())[:100]}
