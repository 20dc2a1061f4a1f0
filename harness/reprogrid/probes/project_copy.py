"""An attempt's own copy of a project, which costs next to nothing however large the project is.

It is an overlay mount where the kernel allows one. Elsewhere small files are copied and large ones linked.
Either way some links lead out of it, so sandbox.py holds each call that would change a file, and such a link
is first replaced by a copy of what it leads to.
"""

import ctypes
import errno
import filecmp
import os
import re
import shutil
import sys
from contextlib import suppress

from .prefix import is_an_environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator, List, Mapping, Set, Tuple

TREE, CHANGES = "tree", "changes"  # in the attempt's folder. runners/observed.py looks there
_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_BIND, _ALL_PRIVATE, _DETACH = 0x1000, 0x44000, 2
_ALWAYS_COPIED = (
    ".py",
    ".pyi",
    ".sh",
    ".toml",
    ".cfg",
    ".ini",
    ".so",
)  # these find others from their real place
_LARGEST_COPIED, _MOST_COPIED = 16 << 20, 128 << 20
_MOST_UNLINKED = 4 << 30
_MOST_NEIGHBOURS = 2000
_TOOLS = (".git", ".hg", "node_modules", ".tox", ".nox")
_CREDENTIALS = re.compile(r"\.(netrc|pypirc|git-credentials|ssh|aws|docker|kube|gnupg|azure|config|local)")


class ProjectCopy:
    """Made by the supervisor before it forks. It lies under TREE at the project's own path."""

    def __init__(self, job: "Mapping[str, Any]") -> None:
        self._folder, self._project = os.path.realpath(job["folder"]), job["project"]
        self.root = os.path.join(self._folder, TREE) + self._project
        self._home, self._is_staged = job["home"], job.get("is_staged")
        self._mounted = []  # type: List[str]
        self._kept = []  # type: List[str]  # the user's, which nothing may change
        self._neighbours = []  # type: List[str]
        self._links = []  # type: List[str]  # one to each of those
        self._copied = 0
        os.makedirs(self.root)
        self._link_neighbours()
        if job["overlay"] and _can_mount(self._mount):
            self._mount()
        else:
            self._kept.append(self._project)
            self._mirror(self._project, self.root)
        for link, target in list(self._links_out()):
            self._kept.append(target)
            if os.readlink(link) != target:  # from the copy, a relative one would lead elsewhere
                with suppress(PermissionError):
                    os.unlink(link)
                    os.symlink(target, link)
        if is_an_environment(sys.prefix):
            self._kept.append(os.path.realpath(sys.prefix))
        self._kept += _repositories(self._project)
        self._replace_environments()
        for folder in job["laid_over"]:
            self._lay_over(folder)
        script = "" if job["command"] else job["script"]
        self._start = self._link_starts(os.path.join(self.root, os.path.dirname(script)), script)

    def enter(self) -> None:
        os.chdir(self._start)
        os.environ.update(PWD=self._start, REPROGRID_PROJECT=self.root)
        if self._home:
            os.environ["HOME"] = os.path.join(self._folder, "home")

    def close(self) -> None:
        for place in reversed(self._mounted):
            ctypes.CDLL(None).umount2(os.fsencode(place), _DETACH)

    def before_change(self, start: str, name: str, follows: bool) -> int:
        """Of the file `name`, as seen from the folder `start`. 0 lets the call go on; an errno fails it."""
        steps = [each for each in name.split(os.sep) if each not in ("", ".")]
        path = os.sep if os.path.isabs(name) else start
        is_from_a_neighbour = self._may_be_through_a_link(path)
        for number, step in enumerate(steps, 1):
            path = os.path.normpath(os.path.join(path, step))
            if os.path.islink(path) and (follows or number < len(steps)):
                if self._is_own(path) and not self._is_own(os.path.realpath(path)):
                    _unlink(path)
                path = os.path.realpath(path)
        if self._is_own(path) or (_is_within(path, [sys.prefix]) and "__pycache__" in steps):
            return 0
        kept = self._kept + (self._neighbours if is_from_a_neighbour else [])
        return errno.EROFS if _is_within(path, kept) and not path.startswith("/dev/") else 0

    def do_without_links(self) -> bool:
        """Where no call can be held. False if copying what they lead to would take too long."""
        shutil.rmtree(os.path.join(self._folder, "home"), ignore_errors=True)
        os.mkdir(os.path.join(self._folder, "home"))
        for path in self._neighbours:
            with suppress(OSError):
                os.unlink(os.path.join(self._folder, TREE) + path)
        size = 0
        while True:
            links = list(self._links_out(with_mirrored=True))
            size += sum(os.path.getsize(target) for _, target in links if os.path.exists(target))
            if not links or size > _MOST_UNLINKED:
                return not links
            for link, _ in links:
                _unlink(link)

    def _may_be_through_a_link(self, folder: str) -> bool:
        """An open folder shows only its real path, but following a link sets that link's time of access."""
        return _is_within(folder, self._neighbours) and not (
            _shows_access(self._folder)
            and all(
                os.path.islink(link) and not os.lstat(link).st_atime
                for real, link in zip(self._neighbours, self._links)
                if _is_within(folder, [real])
            )
        )

    def _is_own(self, path: str) -> bool:
        return _is_within(path, [self._folder] + self._mounted)

    def _lay_over(self, folder: str) -> None:
        """Its links stand for the project's own files."""
        for parent, _, names in os.walk(folder):
            for file in (os.path.join(parent, each) for each in names):
                name = os.path.relpath(file, folder)
                copy = os.path.join(self.root, name)
                is_there = os.path.isfile(copy) and filecmp.cmp(file, copy)
                if is_there or os.path.islink(file) or self.before_change(self.root, name, False):
                    continue
                os.makedirs(os.path.dirname(copy), exist_ok=True)
                os.chmod(os.path.dirname(copy), 0o755)
                with suppress(FileNotFoundError):
                    os.unlink(copy)
                shutil.copy2(file, copy)

    def _link_starts(self, beside: str, script: str) -> str:
        """A script may name its files from the root or from its own folder. Returns where it starts."""
        start, other = (beside, self.root) if script.endswith("_notebook.py") else (self.root, beside)
        for entry in _entries(other) if os.path.dirname(script) else ():
            is_code = entry.name.endswith((".py", ".ipynb", "__pycache__"))
            if not (is_code or _is_within(start, [entry.path])):
                with suppress(OSError):  # it has one of that name
                    os.symlink(entry.path, os.path.join(start, entry.name))
        return os.path.normpath(start)

    def _link_neighbours(self) -> None:
        """What lies beside the project, up to its repository's root; and the home, for its caches."""
        above = list(_parents(self._project))
        tops = [n for n, each in enumerate(above) if os.path.exists(os.path.join(each, ".git"))]
        is_top = self._is_staged or os.path.exists(os.path.join(self._project, ".git"))
        tree = os.path.join(self._folder, TREE)
        places = [(each, tree + each) for each in above[: 1 + (tops[0] if tops and not is_top else 0)]]
        places += [(self._home, os.path.join(self._folder, "home"))] if self._home else []
        for real, own in places:
            os.makedirs(own, exist_ok=True)
            with suppress(OSError):
                names = [each for each in os.listdir(real) if not _CREDENTIALS.fullmatch(each)]
                for name in names if len(names) <= _MOST_NEIGHBOURS else ():
                    if not os.path.lexists(os.path.join(own, name)):
                        os.symlink(os.path.join(real, name), os.path.join(own, name))
                        self._neighbours.append(os.path.join(real, name))
                        self._links.append(os.path.join(own, name))
                        os.utime(self._links[-1], (0, 0), follow_symlinks=False)

    def _mount(self) -> None:
        """Also over the project itself, for this attempt alone, so that its full path leads to the copy."""
        with open("/proc/self/mountinfo", "rb") as file:
            inside = os.fsencode(self._project).replace(b" ", b"\\040") + b"/"
            if any(line.split()[4].startswith(inside) for line in file):
                raise OSError("an overlay would hide what is mounted in the project")
        status = os.stat(self._project)
        if os.getuid() and (status.st_uid, status.st_gid) != (os.getuid(), os.getgid()):
            raise OSError("in a user namespace, nothing of another owner's could be changed")
        if _is_within(self._folder, [self._project]):
            raise OSError("the copy would hold itself")
        changes, spare = (os.path.join(self._folder, name) for name in (CHANGES, "overlay"))
        for each in (changes, spare):
            os.makedirs(each, exist_ok=True)
        is_privileged = _unshare()
        layers = [re.sub(r"[,:\\]", r"\\\g<0>", each) for each in (self._project, changes, spare)]
        options = "lowerdir={},upperdir={},workdir={}".format(*layers)
        try:
            _mount("overlay", self.root, 0, options + (",redirect_dir=on" if is_privileged else ",userxattr"))
        finally:
            with suppress(OSError):  # the kernel leaves it unreadable, and so not to be removed
                os.chmod(os.path.join(spare, "work"), 0o700)
        _mount(self.root, self._project, _BIND)
        self._mounted = [self.root, self._project]

    def _mirror(self, real: str, own: str) -> None:
        entries = sorted(_entries(real), key=lambda each: each.name)
        split = _split_models([each.name for each in entries])
        for entry in entries:
            copy = os.path.join(own, entry.name)
            if entry.is_symlink():
                target = os.path.realpath(entry.path)
                is_inside = _is_within(target, [self._project])
                os.symlink(self.root + target[len(self._project) :] if is_inside else target, copy)
            elif entry.name == "__pycache__" or entry.name.startswith("reprogrid-attempt-"):
                continue
            elif entry.is_dir() and not _is_a_tools(entry):
                os.mkdir(copy)
                self._mirror(entry.path, copy)
            elif entry.is_file() and self._is_copied(entry, entry.name in split):
                shutil.copy2(entry.path, copy)
                os.chmod(copy, entry.stat().st_mode | 0o200)
            else:
                os.symlink(entry.path, copy)

    def _is_copied(self, entry: "Any", is_split_model: bool) -> bool:
        size = entry.stat().st_size
        fits = size <= _LARGEST_COPIED and self._copied + size <= _MOST_COPIED
        fits = fits or (is_split_model and self._copied + size <= _MOST_UNLINKED)
        if not (os.access(entry.path, os.R_OK) and (fits or entry.name.endswith(_ALWAYS_COPIED))):
            return False
        self._copied += max(size, 1 << 15)  # even an empty file takes its time
        return True

    def _links_out(self, with_mirrored: bool = False) -> "Iterator[Tuple[str, str]]":
        """Each with where it leads. `with_mirrored` adds those to the project's own files."""
        waiting = [self._project if self._mounted else self.root]  # there `..` is what it really is
        while waiting:
            for entry in _entries(waiting.pop()):
                if entry.is_symlink():
                    is_mirrored = not self._mounted and _is_within(os.readlink(entry.path), [self._project])
                    if is_mirrored and not with_mirrored:
                        continue
                    target = os.path.realpath(entry.path)
                    is_stored = os.path.isfile(target) or os.path.isdir(target) or not os.path.exists(target)
                    if is_stored and not self._is_own(target):
                        yield entry.path, target
                elif entry.is_dir() and not _is_a_tools(entry):
                    waiting.append(entry.path)

    def _replace_environments(self) -> None:
        """A makefile that runs .venv/bin/python must get the build's, or both builds would be the same."""
        for entry in _entries(self.root):
            if os.path.exists(os.path.join(entry.path, "pyvenv.cfg")):
                own = os.path.join(self._folder, "observed")  # watching.py fills its bin/
                os.makedirs(os.path.join(own, "bin"), exist_ok=True)
                with open(os.path.join(own, "bin/activate"), "w") as file:
                    file.write("deactivate() { :; }\n")
                if entry.is_symlink():
                    os.unlink(entry.path)
                    os.symlink(own, entry.path)
                else:
                    _mount(own, entry.path, _BIND)


def _entries(folder: str) -> "List[Any]":
    with suppress(OSError):
        return list(os.scandir(folder))
    return []


def _repositories(project: str) -> "Iterator[str]":
    """Git's own files, which lie elsewhere for a subfolder, a worktree or a submodule."""
    for place in (os.path.join(each, ".git") for each in [project] + list(_parents(project))):
        yield place
        with suppress(OSError), open(place, errors="surrogateescape") as file:
            own = os.path.join(os.path.dirname(place), file.readline().partition("gitdir:")[2].strip())
            yield os.path.realpath(own).partition("/worktrees/")[0]


def _split_models(names: "List[str]") -> "Set[str]":
    """ONNX models with their external data. Only newer releases refuse data that is a link."""
    models = {name[: -len(".onnx")]: name for name in names if name.endswith(".onnx")}
    stems = {name: re.sub(r"(\.onnx)?[._](data|bin|weights)(_\d+)?$", "", name) for name in names}
    return {
        each
        for name, stem in stems.items()
        if stem != name and stem in models
        for each in (name, models[stem])
    }


def _is_a_tools(folder: "Any") -> bool:
    marks = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
    return folder.name in _TOOLS or any(os.path.exists(os.path.join(folder.path, each)) for each in marks)


def _unlink(link: str) -> None:
    """Put a copy of a file in its link's place; or for a folder, a folder of links."""
    target = os.path.realpath(link)
    if os.path.isdir(target):
        entries = _entries(target)
        os.unlink(link)
        os.mkdir(link)
        for entry in entries:
            os.symlink(entry.path, os.path.join(link, entry.name))
    elif os.path.isfile(target):
        shutil.copy2(target, link + ".copying")
        os.rename(link + ".copying", link)
    elif not os.path.exists(target) and not target.startswith(("/proc/", "/dev/")):
        os.unlink(link)


def _is_within(path: str, folders: "List[str]") -> bool:
    return (path + os.sep).startswith(tuple(each.rstrip(os.sep) + os.sep for each in folders))


def _parents(path: str) -> "Iterator[str]":
    while path != os.path.dirname(path):
        path = os.path.dirname(path)
        yield path


def _can_mount(mount: "Any") -> bool:
    """Tried in a child, since there is no way back from a namespace in which it has failed."""
    child = os.fork()
    if not child:
        status = 1
        try:
            mount()
            status = 0
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0


def _unshare() -> bool:
    """Give this process mounts of its own. Returns whether it had the right to, without a user namespace."""
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.getuid(), os.getgid()
    is_privileged = bool(libc.unshare(_NEW_MOUNTS) == 0)
    if not is_privileged:
        if libc.unshare(_NEW_MOUNTS | _NEW_USER):
            raise OSError(ctypes.get_errno(), "unshare")
        maps = [("uid_map", "{0} {0} 1".format(user)), ("gid_map", "{0} {0} 1".format(group))]
        for name, text in [("setgroups", "deny")] + maps:
            with open("/proc/self/" + name, "w") as file:
                file.write(text)
    _mount("none", os.sep, _ALL_PRIVATE)
    return is_privileged


def _mount(source: str, place: str, flags: int, options: str = "") -> None:
    names = os.fsencode(source), os.fsencode(place), b"overlay" if options else None
    if ctypes.CDLL(None, use_errno=True).mount(*names, ctypes.c_ulong(flags), os.fsencode(options)):
        raise OSError(ctypes.get_errno(), "mount")


def _shows_access(folder: str) -> bool:
    """Some file systems keep no times of access."""
    link = os.path.join(folder, "followed")
    if not os.path.lexists(link):
        os.symlink(".", link)
        os.utime(link, (0, 0), follow_symlinks=False)
        os.stat(link)
    return bool(os.lstat(link).st_atime)
