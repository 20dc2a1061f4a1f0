"""Notes the child processes that die, since their parent may carry on as if all were well."""

import os
import re
import signal
import sys
from contextlib import suppress

from .hooks import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Optional

    from .notes import Notes

# Programs end their own children with these.
_ASKED = (signal.SIGTERM, signal.SIGINT, signal.SIGPIPE, signal.SIGHUP)
_NOTEBOOKS_PREAMBLE = re.compile(r"^set -u; : [^;]*; ")


class Children:
    def __init__(self, notes: "Notes", root: str, is_in_a_test: "Callable[[], bool]") -> None:
        """A test answers for the children that it starts."""
        self._notes, self._root, self._is_in_a_test = notes, root + os.sep, is_in_a_test

    def install(self) -> None:
        after_import("subprocess", self._watch_subprocess)
        for method in ("fork", "forkserver"):  # spawn builds on the first
            after_import("multiprocessing.popen_" + method, self._watch_multiprocessing)
        system = os.system

        def noting_system(command: "Any") -> int:
            status = system(command)
            code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
            self._ended(_words(command), code, self._is_asked_by_the_project())
            return status

        os.system = noting_system

    def _watch_subprocess(self, subprocess: "Any") -> None:
        def started(child: "Any", *_: "Any") -> "Any":
            return "", self._is_asked_by_the_project()

        self._watch(subprocess.Popen, started, "_handle_exitstatus", ["send_signal"])

    def _watch_multiprocessing(self, module: "Any") -> None:
        def started(child: "Any", process: "Any") -> "Any":
            target = getattr(process, "_target", None) or type(process)
            return "process " + getattr(target, "__name__", type(target).__name__), True

        self._watch(module.Popen, started, "poll", ["terminate", "kill"])

    def _watch(self, kind: "Any", started: "Callable[..., Any]", reaps: str, signals: "Any") -> None:
        start, reap = kind.__init__, getattr(kind, reaps)

        def starting(child: "Any", *arguments: "Any", **keywords: "Any") -> None:
            if not self._is_in_a_test():
                child._reprogrid = started(child, *arguments[:1])
            start(child, *arguments, **keywords)

        def reaping(child: "Any", *arguments: "Any", **keywords: "Any") -> "Any":
            result = reap(child, *arguments, **keywords)
            if child.returncode is not None and "_reprogrid" in vars(child):
                name, is_own = vars(child).pop("_reprogrid")
                self._ended(name or _words(child.args), child.returncode, is_own)
            return result

        def signalling(send: "Any") -> "Any":
            def on_purpose(child: "Any", *arguments: "Any", **keywords: "Any") -> "Any":
                with suppress(OSError):
                    (getattr(child, "poll", None) or bool)()  # it may have died before
                vars(child).pop("_reprogrid", None)
                return send(child, *arguments, **keywords)

            return on_purpose

        starting.__wrapped__ = start  # type: ignore[attr-defined]
        kind.__init__ = starting
        setattr(kind, reaps, reaping)
        for name in filter(vars(kind).__contains__, signals):
            setattr(kind, name, signalling(getattr(kind, name)))

    def _is_asked_by_the_project(self) -> bool:
        """Libraries try out programs that may be missing, so only a crash counts of theirs."""
        library = (os.path.dirname(os.__file__) + os.sep, os.path.dirname(__file__) + os.sep, "<")
        frame = sys._getframe()  # type: Optional[Any]
        while frame:
            file = frame.f_code.co_filename
            if "-packages" + os.sep in file:
                return False
            if not file.startswith(library):
                return bool(os.path.abspath(file).startswith(self._root))
            frame = frame.f_back
        return False

    def _ended(self, name: str, code: int, is_own: bool) -> None:
        if (code < 0 and -code not in _ASKED) or (code > 0 and is_own):
            self._notes.add("died", name=name, code=code)


def _words(command: "Any") -> str:
    words = [os.fsdecode(each) for each in (command if isinstance(command, (list, tuple)) else [command])]
    if words and _NOTEBOOKS_PREAMBLE.match(words[-1]):
        return "!" + _NOTEBOOKS_PREAMBLE.sub("", words[-1])
    return " ".join(words)
