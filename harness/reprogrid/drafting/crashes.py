"""Signals and native frames, as gdb, glog, Python and shells print them."""

import re
import signal
from collections.abc import Sequence

from reprogrid.verdict.signature import frames, has_frame

_FATAL = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP")
_WORDS = {
    "SIGSEGV": r"Segmentation fault|\bsegfault at |[Aa]ccess violation|0x[cC]0000005|-1073741819",
    "SIGABRT": r"Aborted \(core dumped\)|^\s*Aborted$|Fatal Python error: Aborted|Abort trap: 6",
    "SIGBUS": r"\bBus error",
    "SIGFPE": r"Floating[- ]point exception",
    "SIGILL": r"Illegal instruction(?! was encountered)",  # with those words it is CUDA's
}
_NAMED = re.compile(rf"\b({'|'.join(_FATAL)})\b")
_STATUS = re.compile(r"(?i)\bexit(?:ed with)? (?:code|status):? (13[24569]|-(?:4|6|7|8|11))\b")
# Frames that every crash passes through.
_PLUMBING = re.compile(
    r"^(?:__|_?Py|_start|std::|google::|absl::|pybind11::|Eigen::|tbb::|gsignal|raise$|abort$|main$|clone"
    r"|start_thread|pthread_|mem(?:cpy|set|move|cmp)|str(?:len|cmp)|_int_|malloc|c?free$|operator|unknown)"
)


def last_signal(lines: Sequence[str]) -> tuple[int, str] | None:
    """The signal that ended the process, and the first line that tells of it."""
    told = [(number, name) for number, line in enumerate(lines) if (name := _signal_in(line))]
    by_a_tool = [
        each for each in told if re.search(r"(?:received|with) signal SIG|^\*\*\* SIG", lines[each[0]])
    ]
    told = by_a_tool or told
    return next((each for each in told if each[1] == told[-1][1]), None)


def telling_frame(lines: Sequence[str]) -> str | None:
    """The innermost function that says where the crash was, without arguments or address."""
    stack = frames("\n".join(lines))
    for frame in stack[:8]:  # further out, a frame is too general
        name = re.split(r" ?\(| (?:at|from) ", frame.replace("(anonymous namespace)", "\0"))[0]
        while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
            name = shorter
        name = name.strip().rpartition(" ")[2]
        if _PLUMBING.match(name):
            continue
        name = re.split(r"\0::|dnn\d_v\d+::", name)[-1]
        if re.fullmatch(r"[A-Za-z_][\w:~]{2,}", name, re.A) and has_frame(stack, name):
            return name
    return None


def _signal_in(line: str) -> str | None:
    if named := _NAMED.search(line):
        return named[1]
    if status := _STATUS.search(line):
        return signal.Signals(abs(int(status[1])) % 128).name
    return next((name for name, words in _WORDS.items() if re.search(words, line)), None)
