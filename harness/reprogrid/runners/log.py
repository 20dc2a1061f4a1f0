"""A log of bounded size: its head, its tail, and the lines in between that the scenario looks for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from reprogrid.support.text import plain, without_colour

HEAD = 64 << 10
TAIL = 192 << 10
_BATCH = 256 << 10
_OVERLAP = 8 << 10  # the longest match that is found across two batches


@dataclass
class _Search:
    """Patterns that must match in order, and the text after the last match."""

    patterns: list[re.Pattern[str]]
    rest: str = ""

    def feed(self, text: str) -> list[tuple[bool, str]]:
        """The lines that match, each with whether it began in earlier text."""
        text, earlier, position = self.rest + text, len(self.rest), 0
        kept = []
        while self.patterns and (found := self.patterns[0].search(text, position)):
            self.patterns.pop(0)
            start = max(text.rfind("\n", 0, found.start()) + 1, found.start() - 500, position)
            line_end = text[found.end() : found.end() + 500].partition("\n")[0]
            kept.append((found.start() < earlier, text[start : found.end()] + line_end))
            position = found.end()
        self.rest = text[max(position, len(text) - _OVERLAP) :]
        return kept


class BoundedLog:
    def __init__(self, patterns: Sequence[Sequence[str]] = ()) -> None:
        self._searches = [_Search([re.compile(each, re.MULTILINE) for each in group]) for group in patterns]
        self._head = b""
        self._tail = bytearray()
        self._kept: list[str] = []
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._tail += data
        if len(self._tail) <= (0 if self._head else HEAD) + _BATCH + TAIL:
            return
        if not self._head:
            self._head = self._take(HEAD)
            self._search(self._head)
        middle = self._take(len(self._tail) - TAIL)
        self._dropped += len(middle)
        self._kept += [line for _, line in self._search(middle)]

    def text(self) -> str:
        tail = plain(self._tail.decode(errors="replace"))
        if not self._head:
            return tail
        self._kept += [line for began_earlier, line in self._search(bytes(self._tail)) if began_earlier]
        gap = f"[... {self._dropped} bytes left out ...]\n"
        kept = "".join(f"{plain(line)}\n[...]\n" for line in self._kept)
        return plain(self._head.decode(errors="replace")).removesuffix("\n") + "\n" + gap + kept + tail

    def _take(self, size: int) -> bytes:
        """Cut from the front, at the end of a line if there is one."""
        size = self._tail.rfind(b"\n", size // 2, size) + 1 or size
        taken = bytes(self._tail[:size])
        del self._tail[:size]
        return taken

    def _search(self, data: bytes) -> list[tuple[bool, str]]:
        if not (open_searches := [search for search in self._searches if search.patterns]):
            return []
        text = without_colour(data.decode(errors="replace"))
        return [match for search in open_searches for match in search.feed(text)]
