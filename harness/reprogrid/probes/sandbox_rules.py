"""Which system calls of a sandboxed script would change something outside its scratch folder."""

import _socket as socket  # `socket` itself would add a twentieth to the time of an empty attempt
import ctypes
import errno
import os
import re
import stat
import struct
from contextlib import closing, suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, Iterator, List, Optional, Sequence, Set, Tuple, Union

    # 0 lets the call go on, and an errno fails it. An action and its target end the attempt.
    Ruling = Union[int, Tuple[str, str]]
    Place = Tuple[Optional[int], Optional[int]]  # the arguments that hold a descriptor, and a path from it

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
SHARED_MEMORY = "/dev/shm"
O_PATH = 0o10000000  # conda-forge's older Pythons lack the name

_PATH, _AT, _OPEN_FILE = [(None, 0)], [(0, 1)], [(0, None)]  # type: List[Place], List[Place], List[Place]
# Each call's numbers on x86-64 and Arm, what it does, and to which files.
CALLS = {
    "open": ((2, 0), "write", _PATH),
    "openat": ((257, 56), "write", _AT),
    "creat": ((85, 0), "write", _PATH),
    "truncate": ((76, 45), "write", _PATH),
    "mkdir": ((83, 0), "create", _PATH),
    "mkdirat": ((258, 34), "create", _AT),
    "mknod": ((133, 0), "create", _PATH),
    "mknodat": ((259, 33), "create", _AT),
    "symlink": ((88, 0), "create", [(None, 1)]),
    "symlinkat": ((266, 36), "create", [(1, 2)]),
    "link": ((86, 0), "link", [(None, 0), (None, 1)]),
    "linkat": ((265, 37), "link", [(0, 1), (2, 3)]),
    "unlink": ((87, 0), "delete", _PATH),
    "unlinkat": ((263, 35), "delete", _AT),
    "rmdir": ((84, 0), "delete", _PATH),
    "rename": ((82, 0), "move", [(None, 0), (None, 1)]),
    "renameat": ((264, 38), "move", [(0, 1), (2, 3)]),
    "renameat2": ((316, 276), "move", [(0, 1), (2, 3)]),
    "chmod": ((90, 0), "change", _PATH),
    "fchmod": ((91, 52), "change", _OPEN_FILE),
    "fchmodat": ((268, 53), "change", _AT),
    "fchmodat2": ((452, 452), "change", _AT),
    "chown": ((92, 0), "change", _PATH),
    "fchown": ((93, 55), "change", _OPEN_FILE),
    "lchown": ((94, 0), "change", _PATH),
    "fchownat": ((260, 54), "change", _AT),
    "utime": ((132, 0), "change", _PATH),
    "utimes": ((235, 0), "change", _PATH),
    "futimesat": ((261, 0), "change", _AT),
    "utimensat": ((280, 88), "change", _AT),
    "setxattr": ((188, 5), "change", _PATH),
    "lsetxattr": ((189, 6), "change", _PATH),
    "fsetxattr": ((190, 7), "change", _OPEN_FILE),
    "removexattr": ((197, 14), "change", _PATH),
    "lremovexattr": ((198, 15), "change", _PATH),
    "fremovexattr": ((199, 16), "change", _OPEN_FILE),
    "ioctl": ((16, 29), "change", _OPEN_FILE),
    "execve": ((59, 221), "run", _PATH),  # which changes nothing
    "kill": ((62, 129), "signal", []),
    "connect": ((42, 203), "connect to", []),
    "sendto": ((44, 206), "connect to", []),
}  # type: Dict[str, Tuple[Tuple[int, int], str, List[Place]]]
_AT_CWD = -100
_STREAMS = {"/dev/stdin": "/dev/fd/0", "/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}
_LOOKUP_SOCKETS = ("/run/nscd/", "/run/systemd/userdb/", "/run/systemd/resolve/", "/var/lib/sss/")


class SandboxRules:
    def __init__(self, folders: "Sequence[str]", cache: str, network: bool) -> None:
        """`cache` is reprogrid's, where libraries try to keep things and can do without."""
        self._folders = tuple(os.path.realpath(each) + "/" for each in folders)
        self._cache, self._network = os.path.realpath(cache) + "/", network
        self.shared_memory = set()  # type: Set[str]  # the files that the script has made there

    def judge(self, name: str, pid: int, arguments: "Sequence[int]") -> "Ruling":
        _, action, places = CALLS[name]
        try:
            if name == "kill":
                return _signal(ctypes.c_int(arguments[0]).value, arguments[1])
            if not places:
                start, length = arguments[1:3] if name == "connect" else arguments[4:6]
                return self._connection(pid, _read(pid, start, min(length, 128)))
            paths = [path for place in places for path in _resolved(pid, arguments, place, action)]
        except (OSError, OverflowError, struct.error):  # a bad address or descriptor
            return errno.EPERM
        return next(filter(None, (self._file(action, path) for path in paths)), 0)

    def _file(self, action: str, path: str) -> "Ruling":
        if (path + "/").startswith(self._folders) or path in self.shared_memory:
            return 0
        exists = os.path.lexists(path)
        if action == "create" and exists:
            return errno.EEXIST
        if os.path.dirname(path) == SHARED_MEMORY and not exists:
            self.shared_memory.add(path)
            return 0
        if action == "write" and _holds_nothing(path):
            return 0
        if "__pycache__" in path.split("/") or (path.startswith(self._cache) and action != "delete"):
            return errno.EROFS
        return action, path

    def _connection(self, pid: int, address: bytes) -> "Ruling":
        family = struct.unpack("H", address[:2])[0]
        if family == socket.AF_UNIX:
            name = os.fsdecode(address[2:].partition(b"\0")[0])
            if not name:  # an abstract socket, such as the CUDA driver's
                return 0
            path = os.path.realpath(os.path.join("/proc/{}/cwd".format(pid), name))
            if path.startswith(self._folders) or not os.path.exists(path):
                return 0
            return errno.ECONNREFUSED if path.startswith(_LOOKUP_SOCKETS) else ("connect to", path)
        if family not in (socket.AF_INET, socket.AF_INET6) or self._network:
            return 0
        port = struct.unpack("!H", address[2:4])[0]
        host = socket.inet_ntop(family, address[4:8] if family == socket.AF_INET else address[8:24])
        if port == 0 or (_is_local(family, host) and port in _own_ports(pid)):  # 0 only asks for a route
            return 0
        return errno.ENETUNREACH if port == 53 else ("connect to", "{}, port {}".format(host, port))


def files_changed(name: str, pid: int, arguments: "Sequence[int]") -> "Iterator[Tuple[str, str, bool]]":
    """Each as the folder that its name starts from, that name, and whether a link at its end is followed."""
    _, action, places = CALLS[name]
    for place in places:
        start, path = _named(pid, arguments, place)
        if not path.startswith(("/proc/", "/dev/fd/", "/dev/std")):
            yield (
                "/" if os.path.isabs(path) else os.readlink(start),
                path,
                action in ("write", "change", "link"),
            )


def file_read(name: str, pid: int, arguments: "Sequence[int]") -> str:
    """The real path of what a call opens or runs. Empty if it has none."""
    with suppress(OSError, OverflowError):
        start, path = _named(pid, arguments, CALLS[name][2][0])
        if path.startswith("/") and not path.startswith(("/proc/", "/dev/")):
            # An import opens a thousand files, and the kernel resolves a path far sooner than Python does.
            with suppress(OSError):
                found = os.open(path, O_PATH)
                try:
                    return os.readlink("/proc/self/fd/{}".format(found))
                finally:
                    os.close(found)
        return os.path.realpath(os.path.join(start, _for_the_caller(pid, path)))
    return ""


def _read(pid: int, address: int, length: int) -> bytes:
    memory = os.open("/proc/{}/mem".format(pid), os.O_RDONLY)
    try:
        return os.pread(memory, length, address)
    finally:
        os.close(memory)


def _named(pid: int, arguments: "Sequence[int]", place: "Place") -> "Tuple[str, str]":
    """The link in /proc from which a call's path starts, and that path as it was given."""
    descriptor = _AT_CWD if place[0] is None else ctypes.c_int(arguments[place[0]]).value
    address = 0 if place[1] is None else arguments[place[1]]
    start = "/proc/{}/{}".format(pid, "cwd" if descriptor == _AT_CWD else "fd/{}".format(descriptor))
    return start, os.fsdecode(_read(pid, address, 4096).partition(b"\0")[0]) if address else ""


def _for_the_caller(pid: int, path: str) -> str:
    """In this process, /proc/self is another folder."""
    own = "/proc/{}/".format(pid)
    return re.sub(r"^/(?:proc/(?:thread-)?self/|dev/(?=fd/))", own, _STREAMS.get(path, path))


def _resolved(pid: int, arguments: "Sequence[int]", place: "Place", action: str) -> "Iterator[str]":
    """The file as the caller would find it. Only writing and changing follow a link at the path's end."""
    start, name = _named(pid, arguments, place)
    own, path = "/proc/{}/".format(pid), os.path.join(start, _for_the_caller(pid, name))
    folder, last = os.path.split(path.rstrip("/"))
    is_entry = bool(name) and last not in ("", ".", "..") and not re.fullmatch(own + r"fd/\d+", path)
    if is_entry and action != "write":
        yield os.path.join(os.path.realpath(folder), last)
    if not is_entry or action in ("write", "change"):
        yield os.path.realpath(path)


def _holds_nothing(path: str) -> bool:
    """A pipe, a terminal, a GPU, or a setting of one of the script's own processes."""
    process = re.match(r"/proc/(\d+)/", path)
    if process:
        return _is_ours(int(process.group(1)))
    if path.startswith("/dev/") and os.path.exists(path):
        return stat.S_ISCHR(os.stat(path).st_mode)
    return path.startswith("/memfd:")


def _signal(target: int, number: int) -> "Ruling":
    """0 stands for the caller's own group, and -1 for every process."""
    is_gone = not os.path.exists("/proc/{}".format(abs(target)))
    if not number or is_gone or (target != -1 and _is_ours(abs(target))):
        return 0
    return "signal", "process {}".format(target)


def _is_ours(pid: int) -> bool:
    """This process adopts orphans, so all of the script's descend from it."""
    with suppress(OSError, IndexError):
        while pid > 1:
            with open("/proc/{}/stat".format(pid), "rb") as file:
                pid = int(file.read().rpartition(b")")[2].split()[1])
            if pid == os.getpid():
                return True
    return False


def _is_local(family: int, host: str) -> bool:
    with suppress(OSError), closing(socket.socket(family)) as trial:
        trial.bind((host, 0))
        return True
    return False


def _own_ports(caller: int) -> "Set[int]":
    """Those on which one of the script's processes listens."""
    sockets = set()
    for pid in filter(_is_ours, map(int, filter(str.isdigit, os.listdir("/proc")))):
        with suppress(OSError):
            for name in os.listdir("/proc/{}/fd".format(pid)):
                with suppress(OSError):
                    sockets.add(os.readlink("/proc/{}/fd/{}".format(pid, name)))
    ports = set()
    for table in ("tcp", "tcp6", "udp", "udp6"):
        with suppress(OSError), open("/proc/{}/net/{}".format(caller, table)) as file:
            for fields in map(str.split, list(file)[1:]):
                if "socket:[{}]".format(fields[9]) in sockets:
                    ports.add(int(fields[1].rpartition(":")[2], 16))
    return ports
