"""Read a report of any size and encoding into lines of bounded number and length."""

import codecs
import html
import re
import sys
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from reprogrid.support.encoding import encoding_of
from reprogrid.support.errors import BadInput
from reprogrid.support.text import plain, unix_newlines

HEAD = 128 << 10
TAIL = 256 << 10
_BLOCK = 4 << 20
_LINE = 2000

# In the middle of a long log, only the surroundings of these are kept: those of the first and last few.
_ALARMS = (
    *("Check failed", "Check failure", "Traceback (most", "received signal", "Segmentation fault"),
    *("terminate called", "Error:", "Error Code", "Exception", "error:", "[E]", "ERROR", "FATAL", "Exiting"),
)
_PASSAGES = 4
_BEFORE, _AFTER = 1000, 6000

# Where a line began, before a forum took the line breaks out.
_LINE_START = re.compile(
    r"(?<=[^\n])(?="
    r'Traceback \(most recent|File "[^"\n]{1,300}", line \d|During handling of the above|The above exception'
    r"|[IWEF]\d{4,8} \d\d:\d\d:\d\d\.\d+ |[DIWE]: \[ *\d+\] "
    r"|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[.,]\d+:? \[?[IWEF]"
    r"|\[\d\d/\d\d/\d{4}-|\*\*\* (?:Check failure|Aborted at|SIG)|(?<= )(?:#\d+ +\w|@ +0x)|what\(\):"
    r"|Makefile:\d+: |make(?:\[\d\])?: \*\*\*|(?:Aborted|Segmentation fault) \(core dumped\)"
    r"|(?<![\]:] )Check failed: |tensorflow\.python\.framework\.errors|onnxruntime\.capi\.|cv2\.error: "
    r")"
)


def read_report(source: str) -> str:
    """`source` is a file, or - for standard input."""
    name = "standard input" if source == "-" else source
    try:
        if source == "-":
            text = _condensed(_blocks(sys.stdin.buffer)) if sys.stdin else ""
        else:
            with Path(source).open("rb") as file:
                text = _condensed(_blocks(file))
    except OSError as error:
        raise BadInput(f"{name}: {error.strerror}", "Give --log a file, or - for standard input.") from None
    text = plain(text)
    if not text.strip():
        raise BadInput(f"{name} is empty", "Paste the report into it, or leave out --log.")
    if text.count("\ufffd") > len(text) / 20 + 20 and text[:400].count("\ufffd") > 20:
        raise BadInput(f"{name} is not text", "Unpack it, or copy the text out of it.")
    return text


def unquoted(text: str) -> str:
    """Without what mail and web pages add."""
    text = re.sub("[\xa0\u202f]", " ", text)  # as web pages keep spaces
    if all(re.match(">(?!>> )", line) for line in text.split("\n") if line.strip()):  # quoted in a reply
        text = re.sub(r"(?m)^> ?", "", text)
    return html.unescape(text) if "&gt;&gt;&gt;" in text else text


def lines_of(text: str) -> list[str]:
    """The lines as the program printed them, as far as that can be told."""
    lines = []
    for line in text.split("\n"):
        first, *others = _LINE_START.split(line)
        if others and not first.strip():  # only its indentation
            first += others.pop(0)
        for part in (first, *others):
            # Pieces overlap, so that a message is whole in one of them.
            starts = range(0, max(1, len(part) - _LINE // 2), _LINE // 2)
            lines += [part[start : start + _LINE].rstrip() for start in starts]
    return lines


def _blocks(file: BinaryIO) -> Iterator[str]:
    first = file.read(_BLOCK)
    blocks = chain([first], iter(partial(file.read, _BLOCK), b""))
    return map(unix_newlines, codecs.iterdecode(blocks, encoding_of(first), "replace"))


def _condensed(blocks: Iterator[str]) -> str:
    head, tail, offset = None, "", 0
    passages: dict[str, list[tuple[int, str]]] = {alarm: [] for alarm in _ALARMS}
    for block in blocks:
        text = tail + block
        if head is None and len(text) > HEAD + TAIL:
            head = text[: text.rfind("\n", HEAD // 2, HEAD) + 1 or HEAD]
            text = text[len(head) :]
        cut = 0 if head is None else max(0, len(text) - TAIL)
        cut = cut and (text.rfind("\n", max(0, cut - _LINE), cut) + 1 or cut)
        for alarm, kept in passages.items():
            kept += [(offset + at, _around(text, at)) for at in _first_and_last(alarm, text, cut)]
            del kept[_PASSAGES:-_PASSAGES]
        tail, offset = text[cut:], offset + cut
    if head is None:
        return tail
    middle, covered = [], -1
    for at, passage in sorted(each for kept in passages.values() for each in kept):
        if at > covered:
            middle.append(passage)
            covered = at + _AFTER // 2
    return "\n".join([head, *middle, tail])


def _first_and_last(alarm: str, text: str, end: int) -> list[int]:
    first, last = text.find(alarm, 0, end + len(alarm) - 1), text.rfind(alarm, 0, end + len(alarm) - 1)
    return sorted({first, last} - {-1})


def _around(text: str, at: int) -> str:
    start, end = max(0, at - _BEFORE), at + _AFTER
    return text[text.find("\n", start, at) + 1 or start : max(text.rfind("\n", at, end), 0) or end]
