"""A log of bounded size: its head, its tail, and the lines in between that the scenario looks for."""

from ..support.patterns import SlowPattern, search
from ..support.text import plain, without_colour
from ..verdict.signature import without_source

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import List, Sequence, Tuple

HEAD = 64 << 10
TAIL = 192 << 10
_BATCH = 256 << 10
_OVERLAP = 8 << 10  # the longest match that is found across two batches


class _PatternSearch:
    """Patterns that must match in order, and the text after the last match."""

    def __init__(self, patterns: "Sequence[str]") -> None:
        self.patterns = list(patterns)
        self.rest = ""

    def feed(self, text: str) -> "List[Tuple[bool, str]]":
        """The lines that match, each with whether it began in earlier text."""
        text, earlier, position = self.rest + text, len(self.rest), 0
        kept = []
        while self.patterns:
            span = search(self.patterns[0], text, position)
            if not span:
                break
            self.patterns.pop(0)
            start = max(text.rfind("\n", 0, span[0]) + 1, span[0] - 500, position)
            position = span[1]
            kept.append(
                (span[0] < earlier, text[start:position] + text[position : position + 500].partition("\n")[0])
            )
        self.rest = text[max(position, len(text) - _OVERLAP) :]
        return kept


class BoundedLog:
    """It drops the source lines that tracebacks quote, since those may hold the very text that is sought."""

    def __init__(self, patterns: "Sequence[Sequence[str]]" = ()) -> None:
        self._searches = [_PatternSearch(group) for group in patterns]
        self._head = b""
        self._tail = bytearray()
        self._kept = []  # type: List[str]
        self._dropped = 0
        self.trouble = ""  # why a line that was looked for may have been lost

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
        tail = plain(_readable(bytes(self._tail)))
        if not self._head:
            return tail
        self._kept += [line for began_earlier, line in self._search(bytes(self._tail)) if began_earlier]
        head = plain(_readable(self._head))
        gap = "[... {} bytes left out ...]\n".format(self._dropped)
        kept = "".join(plain(line) + "\n[...]\n" for line in self._kept)
        return head + ("" if head.endswith("\n") else "\n") + gap + kept + tail

    def _take(self, size: int) -> bytes:
        """Cut from the front: at the end of a line if there is one, and not inside a traceback's frame."""
        cut = self._tail.rfind(b"\n", size // 2, size) + 1 or size
        for _ in range(20):
            if self._tail.startswith(b" ", cut):
                cut = self._tail.rfind(b"\n", size // 2, cut - 1) + 1 or cut
        taken = bytes(self._tail[:cut])
        del self._tail[:cut]
        return taken

    def _search(self, data: bytes) -> "List[Tuple[bool, str]]":
        searches = [each for each in self._searches if each.patterns]
        text = _readable(data) if searches else ""
        try:
            return [match for each in searches for match in each.feed(text)]
        except SlowPattern as pattern:
            self._searches, self.trouble = [], str(pattern)
            return []


def _readable(data: bytes) -> str:
    return without_source(without_colour(data.decode(errors="replace")))
