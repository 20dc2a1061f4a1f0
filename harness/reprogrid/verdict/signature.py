"""Reading logs and stacks: does this text show that failure, and what identifies it?"""

import re
from collections.abc import Sequence

from reprogrid.support.text import one_line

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


def normalise(message: str) -> str:
    """A message without its addresses, paths, line numbers, timings and other numbers."""
    text = one_line(message, 2000)
    for pattern, replacement in _NOISE:
        text = pattern.sub(replacement, text)
    return one_line(text, 240)


def find_in_order(patterns: Sequence[str], log: str) -> str | None:
    """If every pattern matches, each after the one before, the text that the last one matched."""
    position, text = 0, ""
    for pattern in patterns:
        found = re.compile(pattern, re.MULTILINE).search(log, position)
        if not found:
            return None
        position, text = found.end(), found[0]
    return text


def frames(text: str) -> list[str]:
    """The native frames in gdb's or glog's output."""
    return _FRAME.findall(text)


def has_frame(stack: Sequence[str], wanted: str) -> bool:
    """Whether a frame holds the text. Template arguments may be left out of it."""
    return any(wanted in frame or wanted in _without_templates(frame) for frame in stack)


def _without_templates(frame: str) -> str:
    while (shorter := re.sub(r"<[^<>]*>", "", frame)) != frame:
        frame = shorter
    return frame
