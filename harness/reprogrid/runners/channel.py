"""The named pipes between the harness and one attempt. They work the same into a container."""

import json
import os
import re
import select
import struct

from ..support.text import plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path
    from typing import Any, Dict, List

    from .log import BoundedLog

    Event = Dict[str, Any]

_CHUNK = 1 << 16
_MOST_KEPT = 64 << 20


class Channel:
    def __init__(self, folder: "Path", log: "BoundedLog", keeps_streams: bool = False) -> None:
        """With `keeps_streams`, standard output has its own pipe, and each stream also goes to a file."""
        self._log, self._folder = log, folder
        self._streams = {"log": "stderr", "stdout": "stdout"} if keeps_streams else {"log": ""}
        self._partial = b""
        self._pipes = {}
        self._poll = select.poll()
        for name in ["events", "lifeline", "go"] + list(self._streams):
            os.mkfifo(str(folder / name), 0o600)
            # Holding both ends means that neither side ever waits for the other to open it.
            self._pipes[name] = os.open(str(folder / name), os.O_RDWR | os.O_NONBLOCK)
        # A script's marks go to a plain file, since Python 3.6 cannot open a pipe for appending.
        self._pipes["phases"] = os.open(str(folder / "phases"), os.O_RDONLY | os.O_CREAT, 0o600)
        self._marks_read, self._last_mark = 0, b""
        for name in ["events"] + list(self._streams):
            self._poll.register(self._pipes[name], select.POLLIN)

    def receive(self, seconds: float) -> "List[Event]":
        """Wait for news. Output goes to the log, and events are returned."""
        self._poll.poll(seconds * 1000)
        marks = self._marks()  # before the events, so that none is taken for older than it is
        *lines, partial = (self._partial + self._read("events")).split(b"\n")
        self._partial = partial[-4 * _CHUNK :]
        self._read_output()
        events = list(map(_event, lines))
        if any(event["event"] == "exit" for event in events):
            marks += self._marks(to_the_end=True)
        return events + marks

    def drain(self) -> None:
        """Read what is left in the pipe, which holds at most 1 MiB."""
        for _ in range(16):
            if not self._read_output():
                return

    def go(self) -> None:
        os.write(self._pipes["go"], b"g")

    def give_turn(self, calls: int) -> None:
        os.write(self._pipes["go"], struct.pack("q", calls))

    def ask_for_stack(self) -> None:
        os.write(self._pipes["lifeline"], b"d")

    def ask_for_turn(self) -> None:
        os.write(self._pipes["lifeline"], b"t")

    def kill(self) -> None:
        os.write(self._pipes["lifeline"], b"k")

    def close(self) -> None:
        while self._pipes:
            os.close(self._pipes.popitem()[1])

    def _read_output(self) -> bool:
        chunks = [(self._streams[pipe], self._read(pipe)) for pipe in sorted(self._streams, reverse=True)]
        for stream, data in chunks:
            self._log.add(data)
            if stream and data:
                with (self._folder / (stream + ".kept")).open("ab") as file:
                    if file.tell() < _MOST_KEPT:
                        file.write(data)
                    else:
                        (self._folder / (stream + ".cut")).touch()
        return any(data for _, data in chunks)

    def _marks(self, *, to_the_end: bool = False) -> "List[Event]":
        file, last = self._pipes["phases"], self._last_mark
        if last and os.pread(file, len(last), self._marks_read - len(last)) != last:
            self._marks_read, self._last_mark = 0, b""  # the script wrote the file anew
        data = os.pread(file, max(0, os.fstat(file).st_size - self._marks_read), self._marks_read)
        whole = data if to_the_end else data[: data.rfind(b"\n") + 1]
        if whole:
            self._marks_read, self._last_mark = self._marks_read + len(whole), whole[-200:]
        return [_mark(line) for line in whole.decode(errors="replace").splitlines() if line.strip()]

    def _read(self, name: str) -> bytes:
        try:
            return os.read(self._pipes[name], _CHUNK)
        except BlockingIOError:
            return b""


def _event(line: bytes) -> "Event":
    try:
        return dict(json.loads(line.decode()))
    except (ValueError, TypeError):
        return {"event": "broken", "reason": "the attempt's report was garbled"}


def _mark(line: str) -> "Event":
    """A script writes a phase's name, or one of a few words with a colon and a value."""
    word, colon, rest = plain(line).strip().partition(":")
    if colon and word == "device memory":
        if re.fullmatch(r"\d+(\.\d*)?( ?mib)?", rest.strip().lower()):
            return {"event": word, "mib": float(rest.lower().replace("mib", ""))}
        return {"event": "broken", "reason": "the script's 'device memory:' takes a number of MiB"}
    if colon and word in ("blocked", "device", "precision", "fell back"):
        return {"event": word, "reason": rest.strip(), "name": rest.strip().lower()}
    return {"event": "phase", "name": " ".join(plain(line).lower().split())[:100]}
