"""Reading logs and stacks: does this text show that failure, and what identifies it?"""

import re

from ..support.patterns import search
from ..support.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import List, Optional, Sequence

_CPP_FUNCTION = (
    r"(?:(?:[\w:<>,*&]+ ){0,4}[\w<>]+::[\w:<>~, *&]*\((?:[^()]|\([^()]*\))*\)(?: const)?(?:::<lambda[^>]*>)*)"
)
# Applied in order. What they take out changes from build to build or from run to run.
_NOISE = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"^[IWEF]\d{4,8} [\d:.]+ +\d+ \S+\] ", ""),
        (r"\d{4}-\d\d-\d\d[ T][\d:.,]+Z?:?", ""),
        (r"\[ONNXRuntimeError\] : \d+ : \w+ : |Exception during initialization: ", ""),
        (r"Load model from .*? failed:", ""),
        (r"OpenCV\([\w.-]+\) |dnn\d_v\d+::|\[ [A-Z_]+ \] ", ""),
        (r"(?:Exception from |\bat )?[^\s'\"(]*\.(?:cc|cpp|cxx|cu|c|hpp|h|py):\d+:?", ""),
        (_CPP_FUNCTION, ""),
        (r"\[with [^\]]*\]", ""),
        (r"(?:\b[A-Za-z]:\\|(?<![\w>])/|<\w+>/|~/)[^\s'\":,)]+", "PATH"),
        (r"\b0x[0-9a-fA-F]+\b", "ADDRESS"),
        (r"(?<![\w.])\d+(?:\.\d+)*(?:e[-+]?\d+)?(?:[nmu]?s)?\b", "N"),
        (r"(?:^| )>(?= |$)", ""),
    ]
]
_FRAME = re.compile(
    r"^\s*(?:#\d+\s+(?:0x[0-9a-f]+ in )?|0x[0-9a-f]+ in |@\s+0x[0-9a-f]+\s+)(\S.*)$", re.MULTILINE
)
# Under a traceback's frame, indented further, and under a warning.
_QUOTED = re.compile(
    r'^(([ |]*)File "[^\n]*", line \d+[^\n]*\n)(?:\2  (?![ |]*File ")[^\n]*(?:\n|\Z))+'
    r"|^([^\n:]+:\d+: \w*Warning: [^\n]*\n)  \S[^\n]*(?:\n|\Z)",
    re.MULTILINE,
)
_MOST_LINES = 50


def normalise(message: str) -> str:
    """A message without its addresses, paths, line numbers, timings and other numbers."""
    text = one_line(message, 2000)
    for pattern, replacement in _NOISE:
        text = pattern.sub(replacement, text)
    return one_line(text, 240)


def without_source(text: str) -> str:
    """Without the source lines that Python quotes."""
    if 'File "' not in text and "Warning: " not in text:
        return text
    return _QUOTED.sub(lambda found: found.group(1) or found.group(3), text)


def find_in_order(patterns: "Sequence[str]", log: str) -> "Optional[str]":
    """If every pattern matches, each after the one before, the text that the last one matched."""
    start, end = 0, 0
    for pattern in patterns:
        span = search(pattern, log, end)
        if not span:
            return None
        start, end = span
    return log[start:end]


def lines_matching(pattern: str, log: str) -> "List[str]":
    """The lines in which matches begin."""
    lines, position = [], 0  # type: List[str], int
    while len(lines) < _MOST_LINES and position < len(log):
        span = search(pattern, log, position)
        if not span:
            break
        position = log.find("\n", span[0]) + 1 or len(log)
        lines.append(log[log.rfind("\n", 0, span[0]) + 1 : position].rstrip("\n"))
    return lines


def frames(text: str) -> "List[str]":
    """The native frames in gdb's or glog's output."""
    return _FRAME.findall(text)


def has_frame(stack: "Sequence[str]", wanted: str) -> bool:
    """Whether a frame holds the text. Template arguments may be left out of it."""
    return any(wanted in frame or wanted in without_templates(frame) for frame in stack)


def without_templates(frame: str) -> str:
    shorter = re.sub(r"<[^<>]*>", "", frame)
    return frame if shorter == frame else without_templates(shorter)
