"""Keeps a script, and all that it starts, from changing anything outside its scratch folder.

Landlock enforces that for the contents of files and folders. It does not cover modes, times, signals or
sockets, and it refuses in silence, so that `rmtree(data, ignore_errors=True)` would look harmless. A seccomp
filter therefore also holds each call that could change something, until sandbox_rules.py has looked at it.

A process can have only one such filter, so this one also holds the calls that opened.py and
project_copy.py ask for.
"""

import _socket as socket  # as in sandbox_rules.py
import ctypes
import errno
import fcntl
import os
import re
import struct
from contextlib import suppress
from functools import lru_cache

from .sandbox_rules import CALLS, O_PATH, SHARED_MEMORY, WRITING, SandboxRules, file_read, files_changed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Optional, Tuple

    from .events import Events
    from .opened import OpenedFiles
    from .project_copy import ProjectCopy

_LIBC = ctypes.CDLL(None, use_errno=True)
# Each machine's column in CALLS, its AUDIT_ARCH, and its number for seccomp().
_MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _READ_ACCESS, _TRUNCATE = 1 << 1, 0b1101, 1 << 14
_SCOPE_SIGNAL = 1 << 1
_PR_SET_NO_NEW_PRIVS = 38
_FILE_CAPABILITIES = 0b11111  # those by which root reads and owns any file
_LOAD, _IF_EQUAL, _IF_ABOVE, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x25, 0x45, 0x06
_ALLOW, _ASK, _UNKNOWN = 0x7FFF0000, 0x7FC00000, 0x50000 | errno.ENOSYS
_OPAQUE_CALLS = (425, 437)  # io_uring and openat2 hide their arguments. Callers fall back on others
_NEWEST_CALL = 462  # later ones, such as setxattrat, are unknown to the rules
_FLAGS = {"open": 1, "openat": 2}  # the argument that has them
_NOT_READING = os.O_WRONLY | os.O_TRUNC | O_PATH
_RECEIVE, _ANSWER, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_SYNC_WAKE_UP = 1
_NO_SANDBOX = (
    "this kernel cannot keep a script inside its folder, which takes Landlock (Linux 5.13). "
    "Use --runner docker."
)
_NO_LINKS = (
    "the project is too large to copy, and this kernel cannot keep a command from writing through links, "
    "which takes seccomp (Linux 5.5). Run it on a machine that has it."
)


class Sandbox:
    """Made before the supervisor forks. The child then enters it, and the supervisor answers its calls."""

    def __init__(
        self,
        job: "Dict[str, Any]",
        events: "Events",
        opened: "Optional[OpenedFiles]",
        copy: "Optional[ProjectCopy]" = None,
    ) -> None:
        """`opened` is told of each file that is read. A job that asks for no sandbox is only watched."""
        asked = job["sandbox"]
        self._folders = [job["folder"]] + asked["writable"] if asked else []
        self._rules = SandboxRules(self._folders, asked["cache"], asked["network"]) if asked else None
        self._events, self._opened, self._copy = events, opened, copy
        self._parent, self._child = socket.socketpair()
        self._listener = None  # type: Optional[int]

    def enter(self) -> None:
        try:
            _call(_LIBC.prctl, _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
            if self._rules:
                _restrict_files(self._folders)
                _drop_capabilities()
            listener = _filter_calls(
                changes=bool(self._rules), files=bool(self._copy), reads=bool(self._opened)
            )
        except (OSError, KeyError):
            if self._rules:
                self._events.give_up("blocked", _NO_SANDBOX)
            if self._copy and not self._copy.do_without_links():
                self._events.give_up("blocked", _NO_LINKS)
        else:
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))
            self._child.sendmsg([b"."], [rights])
            os.close(listener)
        self._parent.close()
        self._child.close()

    def listen(self) -> "Optional[int]":
        """A descriptor that is readable whenever a call waits for `answer`."""
        self._child.close()
        for _, _, data in self._parent.recvmsg(1, socket.CMSG_SPACE(4))[1]:
            self._listener = struct.unpack("i", data)[0]
            with suppress(OSError):  # since Linux 6.6, a caller can hand its core straight to this process
                fcntl.ioctl(self._listener, _SET_FLAGS, _SYNC_WAKE_UP)
            if self._opened:
                self._opened.elsewhere = set()
        self._parent.close()
        return self._listener

    def answer(self) -> None:
        """A call that would change something outside gets no answer. It waits for the attempt to be ended."""
        assert self._listener is not None
        request = bytearray(80)
        with suppress(OSError):  # the caller has been killed or interrupted
            fcntl.ioctl(self._listener, _RECEIVE, request)
            key, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", request)
            name = _by_number()[number]
            flags = arguments[_FLAGS[name]] if name in _FLAGS else 0 if name == "execve" else os.O_WRONLY
            if self._opened and not flags & _NOT_READING:
                self._opened.note(file_read(name, pid, arguments))
            ruling = self._unlink(name, pid, arguments) if flags & WRITING else 0  # type: Any
            if self._rules and flags & WRITING and not ruling:
                ruling = self._rules.judge(name, pid, arguments)
            if isinstance(ruling, tuple):
                self._events.send("refused", action=ruling[0], target=ruling[1])
            else:
                fcntl.ioctl(self._listener, _ANSWER, struct.pack("QqiI", key, 0, -ruling, not ruling))

    def _unlink(self, name: str, pid: int, arguments: "List[int]") -> int:
        try:
            for start, path, follows in files_changed(name, pid, arguments) if self._copy else ():
                refusal = self._copy and self._copy.before_change(start, path, follows)
                if refusal:
                    exists = CALLS[name][1] == "create" and os.path.lexists(os.path.join(start, path))
                    return errno.EEXIST if exists else refusal
        except (OSError, OverflowError) as error:  # a bad address, or no room for the copy
            return getattr(error, "errno", None) or errno.EFAULT
        return 0

    def close(self) -> None:
        if self._listener is not None:
            os.close(self._listener)
        for path in self._rules.shared_memory if self._rules else ():
            with suppress(OSError):
                os.unlink(path)


def _call(function: "Any", *arguments: "Any") -> int:
    result = function(*[ctypes.c_long(each) if isinstance(each, int) else each for each in arguments])
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return int(result)


def _restrict_files(folders: "List[str]") -> None:
    version = _call(_LIBC.syscall, _CREATE_RULESET, 0, 0, 1)
    changes = (1 << 12 + min(version, 3)) - 1 & ~_READ_ACCESS
    handled = struct.pack("QQQ", changes, 0, _SCOPE_SIGNAL if version >= 6 else 0)
    ruleset = _call(_LIBC.syscall, _CREATE_RULESET, handled, len(handled), 0)
    allowed = dict.fromkeys(folders + [SHARED_MEMORY], changes)
    allowed.update(dict.fromkeys(("/dev", "/proc"), changes & (_WRITE_FILE | _TRUNCATE)))
    for path in filter(os.path.isdir, allowed):
        folder = os.open(path, O_PATH)
        _call(_LIBC.syscall, _ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed[path], folder), 0)
        os.close(folder)
    _call(_LIBC.syscall, _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _drop_capabilities() -> None:
    """Or root could still set the clock, load a module or restart the machine."""
    header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    _call(_LIBC.capget, header, sets)
    kept = [each & _FILE_CAPABILITIES for each in sets[:2]]
    _call(_LIBC.capset, header, (ctypes.c_uint32 * 6)(*kept))


@lru_cache(None)
def _by_number() -> "Dict[int, str]":
    column = _MACHINES[os.uname().machine][0]
    return {call[0][column]: name for name, call in CALLS.items() if call[0][column]}


def _filter_calls(*, changes: bool, files: bool, reads: bool) -> int:
    """Returns the descriptor on which the held calls arrive."""
    if [int(each) for each in re.findall(r"\d+", os.uname().release)[:2]] < [5, 5]:
        raise OSError("a held call could not be let go on")
    _, architecture, seccomp = _MACHINES[os.uname().machine]
    # Some calls are harmless unless one argument says otherwise.
    only_if = {
        "open": (1, _IF_ANY_BIT, WRITING),
        "openat": (2, _IF_ANY_BIT, WRITING),
        "sendto": (5, _IF_ABOVE, 0),  # it has an address
        "ioctl": (1, _IF_EQUAL, 0x40086602),  # chattr
    }
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), (_RETURN, 0, 0, _UNKNOWN), (_LOAD, 0, 0, 0)]
    program += [(_IF_ABOVE, 0, 1, _NEWEST_CALL), (_RETURN, 0, 0, _UNKNOWN)]
    for number in _OPAQUE_CALLS:
        program += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _UNKNOWN)]
    for number, name in _by_number().items():
        is_read = reads and (name in _FLAGS or name == "execve")
        is_change = name != "execve" and (changes or (files and CALLS[name][2]))
        if not (is_read or is_change):
            continue
        steps = [(_RETURN, 0, 0, _ASK)]  # type: List[Tuple[int, int, int, int]]
        if name in only_if and not is_read:
            place, test, value = only_if[name]
            steps = [(_LOAD, 0, 0, 16 + 8 * place), (test, 0, 1, value), steps[0], (_RETURN, 0, 0, _ALLOW)]
        program += [(_IF_EQUAL, 0, len(steps), number)] + steps
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    return _call(_LIBC.syscall, seccomp, 1, 1 << 3, struct.pack("HP", len(program), ctypes.addressof(code)))
