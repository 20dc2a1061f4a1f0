"""Search with a user's regular expression, which may backtrack for ever.

`re` can only be interrupted in a main thread, and stops every other thread while it works. So a
process of its own searches, under a timer that counts only the time it is really given.
"""

import atexit
import marshal
import re
import subprocess
import sys
import threading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, List, Optional, Tuple

CPU_SECONDS = 3
_CAN_BACKTRACK = re.compile(r"[*+?{(]")
_SEARCHER = """
import marshal, re, signal, sys
while sys.stdin.buffer.peek(1):
    pattern, text, position = marshal.load(sys.stdin.buffer)
    signal.setitimer(signal.ITIMER_VIRTUAL, float(sys.argv[1]))
    found = re.compile(pattern, re.MULTILINE).search(text, position)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    sys.stdout.buffer.write(marshal.dumps(found and found.span()))
    sys.stdout.buffer.flush()
"""

_lock = threading.Lock()
_idle = []  # type: List[subprocess.Popen[bytes]]


class SlowPattern(Exception):
    def __str__(self) -> str:
        return (
            "the pattern '{}' takes more than {} s to search this log. "
            "Simplify it: avoid a repeat inside a repeat, and a leading '.*'."
        ).format(self.args[0], CPU_SECONDS)


def search(pattern: str, text: str, position: int = 0) -> "Optional[Tuple[int, int]]":
    """Where the first match starts and ends. Raises SlowPattern."""
    if not _CAN_BACKTRACK.search(pattern):
        found = re.compile(pattern, re.MULTILINE).search(text, position)
        return found.span() if found else None
    with _lock:
        searcher = _idle.pop() if _idle else _start()
    assert searcher.stdin and searcher.stdout
    try:
        searcher.stdin.write(marshal.dumps((pattern, text, position)))
        searcher.stdin.flush()
        span = marshal.load(searcher.stdout)  # type: Optional[Tuple[int, int]]
    except BaseException as error:
        _stop(searcher)
        if isinstance(error, EOFError):
            raise SlowPattern(pattern) from None
        raise
    _idle.append(searcher)
    return span


def _start() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-W", "ignore", "-c", _SEARCHER, str(CPU_SECONDS)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C is for the harness; this ends when its input does
    )


def _stop(searcher: "subprocess.Popen[bytes]") -> None:
    searcher.kill()
    searcher.communicate()


@atexit.register
def _stop_all() -> None:
    while _idle:
        _stop(_idle.pop())
