"""A git repository whose commits are to be built. It is only read: each checkout is a clone of its own."""

import os
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from reprogrid.support import cache
from reprogrid.support.concurrency import Once
from reprogrid.support.errors import BadInput, Broken, ReprogridError
from reprogrid.support.git import commit_named, git
from reprogrid.support.secrets import without_secrets
from reprogrid.support.text import one_line, plain
from reprogrid.support.tool import PATIENCE

_ADDRESS = re.compile(r"[\w+]+://|(?:[\w.-]+@[\w.-]+|[\w-]+\.[\w.-]+):")
_REFS = ("+refs/heads/*:refs/heads/*", "+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*")
_DEEPEN = "Run `git fetch --unshallow --tags` in it. In GitHub Actions, check out with `fetch-depth: 0`."
_git = partial(git, may_fetch=False)


class Commit(Struct, frozen=True):
    hash: str
    name: str  # a version for the ledger, which git takes as a revision too: 1.1+15-g1a2b3c4d5e
    date: str
    author: str
    subject: str

    def __str__(self) -> str:
        return f"{self.hash[:10]} {self.subject}"


class Repository:
    """`given` is a folder or an address. A folder inside a working tree stands for the project in it."""

    def __init__(self, given: str, wanted: str = "") -> None:
        """An address is not asked again if the one commit that is `wanted` has been fetched."""
        if not shutil.which("git"):
            raise BadInput("git is not installed", "Install it.")
        self._once = Once()
        self.shown, folder = without_secrets(given), Path(os.path.expanduser(given))
        self._address = given if _ADDRESS.match(given) and not os.path.isdir(folder) else None
        self.folder = _fetched(given, wanted) if self._address else folder.resolve()
        if not os.path.isdir(self.folder):
            raise BadInput(f"{given}: no such folder", "Give a repository's folder, or its address.")
        if not (found := _git(self.folder, "rev-parse", "--is-inside-work-tree", "--show-prefix")).ok:
            raise BadInput(f"{given}: {_said(found.stderr)}", "Give a repository's folder, or its address.")
        has_tree, self.project, *_ = found.stdout.split("\n")
        self.top = Path(self._ask("rev-parse", "--show-toplevel")) if has_tree == "true" else None
        self.name = Path(self._address or self.folder).name.rpartition(":")[2].removesuffix(".git")

    def resolve(self, revision: str) -> str:
        known = partial(commit_named, self.folder)
        if not (found := known(revision)) and self._address:  # such as a pull request's
            kept = f"refs/asked/{cache.digest(revision)}"
            with suppress(Broken):
                _transfer(self.folder, "fetch", "--", self._address, f"+{revision}:{kept}")
                found = known(kept)
        if found := found or known(f"origin/{revision}"):
            return found
        remedy = _DEEPEN if self._cut_off() else "Check its name, or fetch it."
        raise BadInput(f"{self.shown} has no revision '{revision}'", remedy)

    def commit(self, commit: str) -> Commit:
        told = self._ask("log", "-1", "--no-show-signature", "--format=%cI%n%an%n%s.", commit, "--")
        date, author, subject = (plain(each) for each in told[:-1].split("\n", 2))
        described = _git(self.folder, "describe", "--tags", "--long", "--match=*[0-9]*", commit).stdout
        if tag := re.match(r".*?(\d{1,18}(?:\.\d{1,18})*(?:\.?(?:a|b|rc|dev)\d+)?).*-(\d+)-g\w+$", described):
            version, distance = tag.groups()
        else:
            version, distance = "0", self._ask("rev-list", "--count", commit, "--")
        return Commit(commit, f"{version}+{distance}-g{commit[:10]}", date, author, one_line(subject, 200))

    def between(self, bad: str, goods: Iterable[str]) -> dict[str, int]:
        """What `bad` has and no good commit does, oldest first, with how well git finds each to halve it."""
        span = (bad, *(f"^{each}" for each in goods), "--")
        ranked = dict(re.findall(r"(?m)^(\w+) .*dist=(\d+)\)$", self._ask("rev-list", "--bisect-all", *span)))
        ordered = self._ask("rev-list", "--topo-order", "--reverse", *span).split()
        if self._cut_off().intersection(ordered):
            raise BadInput(f"{self.shown} is a shallow clone, and lacks some of these commits", _DEEPEN)
        return {each: int(ranked[each]) for each in ordered}

    def parents(self, commit: str) -> list[str]:
        return self._ask("rev-parse", f"{commit}^@").split()

    def merge_bases(self, one: str, other: str) -> list[str]:
        return _git(self.folder, "merge-base", "--all", one, other).stdout.split()

    def is_ancestor(self, older: str, newer: str) -> bool:
        return _git(self.folder, "merge-base", "--is-ancestor", older, newer).ok

    def has(self, commit: str, path: str) -> bool:
        """`path` is from the top."""
        return _git(self.folder, "rev-parse", "--verify", "--quiet", f"{commit}:{path}").ok

    def changes_version(self, commit: str) -> bool:
        """Whether it edits a line that gives one, or it or its parent has a tag that a build may read."""
        given = r"""-Gversion[a-z_]*["' =:(]+v?[0-9]"""
        edited = _git(self.folder, "diff-tree", "-r", "--name-only", "-i", given, commit).stdout
        tags = self._ask("tag", *(f"--points-at={each}" for each in [commit, *self.parents(commit)]))
        return bool(edited or tags)

    def uncommitted(self) -> list[str]:
        """The tracked files that have been changed, from the top."""
        status = ("status", "--porcelain", "-z", "--no-renames", "-uno", "--ignore-submodules")
        return [each[3:] for each in self._ask(*status).split("\0") if each] if self.top else []

    def check_out(self, commit: str, target: Path, warn: Callable[[str], None] = lambda _: None) -> Path:
        """With its submodules, and the tags from which a build may take its version. Gives the project."""
        target.mkdir(parents=True, exist_ok=True)
        kind = "sha1" if len(commit) == 40 else "sha256"
        _transfer(target, "init", "--template=", f"--object-format={kind}")
        # `git clone --shared` would copy a shallow repository, and only its branches.
        (target / ".git/objects/info/alternates").write_bytes(os.fsencode(self._own("objects")))
        if cut_off := self._cut_off():
            (target / ".git/shallow").write_text("".join(f"{each}\n" for each in cut_off))
        (target / ".git/packed-refs").write_bytes(os.fsencode(_git(self.folder, "show-ref", "--tags").stdout))
        # Git LFS fetches from there, and so does a partial clone.
        is_partial = self._setting("remote.origin.promisor") == "true"
        origin = ["-c", f"remote.origin.url={self._origin}", "-c", f"remote.origin.promisor={is_partial}"]
        _transfer(target, *origin, "checkout", "--force", "--detach", commit)
        if (target / ".gitmodules").is_file():
            self._add_submodules(target, warn)
        return target / self.project

    def _add_submodules(self, target: Path, warn: Callable[[str], None]) -> None:
        listed = _git(target, "config", "--file=.gitmodules", "--null", "--list").stdout.split("\0")
        settings = dict(each.partition("\n")[::2] for each in listed)
        names = {
            path: key[len("submodule.") : -len(".path")]
            for key, path in settings.items()
            if key.endswith(".path")
        }
        for commit, path in re.findall(
            r"(?:^|\0)160000 (\w+) 0\t([^\0]*)", _git(target, "ls-files", "-sz").stdout
        ):
            if (name := names.get(path)) is None:
                continue
            address = self._setting(f"submodule.{name}.url") or settings.get(f"submodule.{name}.url", "")
            try:
                found = self._holding(commit, name, path) or Repository(
                    _joined(self._origin, address), commit
                )
                found.check_out(found.resolve(commit), target / path, warn)
            except ReprogridError as error:  # many a build does without some
                warn(f"the submodule {path} is left empty: {error.cause}.")

    def _holding(self, commit: str, name: str, path: str) -> "Repository | None":
        """The user's own clone of a submodule, which needs no network."""
        for place in (self._own(f"modules/{name}"), *([self.top / path / ".git"] if self.top else [])):
            if place.is_dir() and _git(place, "cat-file", "-e", commit).ok:
                return Repository(str(place))
        return None

    @property
    def _origin(self) -> str:
        return self._address or self._setting("remote.origin.url") or str(self.top or self.folder)

    def _cut_off(self) -> set[str]:
        """The commits whose parents a shallow clone lacks."""
        return set(file.read_text().split()) if (file := self._own("shallow")).is_file() else set()

    def _own(self, name: str) -> Path:
        return self._once(name, lambda: (self.folder / self._ask("rev-parse", "--git-path", name)).resolve())

    def _setting(self, key: str) -> str:
        return _git(self.folder, "config", "--get", key).stdout.strip()

    def _ask(self, *arguments: str) -> str:
        if not (done := _git(self.folder, *arguments)).ok:
            raise Broken(f"git cannot read {self.shown}: {_said(done.stderr)}")
        return done.stdout.removesuffix("\n")


def _fetched(address: str, wanted: str) -> Path:
    """A bare clone in the cache, brought up to date. The address may hold a password, so it is not kept."""
    folder = cache.area("workloads") / f"repository-{cache.digest(without_secrets(address))}"

    def clone(_: Path) -> bool:
        _transfer(folder, "clone", "--bare", "--template=", "--", address, "git")
        _transfer(folder / "git", "config", "remote.origin.url", without_secrets(address))
        return True

    cache.entry(folder, bool, clone)
    if wanted and _git(folder / "git", "cat-file", "-e", wanted).ok:
        return folder / "git"
    with cache.locked(f"fetch-{folder.name}"):
        cache.note_growth()
        _transfer(folder / "git", "-c", "gc.auto=0", "fetch", "--prune", "--", address, *_REFS)
    return folder / "git"


def _joined(origin: str, address: str) -> str:
    """A submodule's address may be relative to its parent's."""
    if not address.startswith(("./", "../")):
        return address
    host = found[0] if (found := re.match(r"[\w+]+://[^/]*|[^/]*:", origin)) else ""
    return host + os.path.normpath(os.path.join(origin[len(host) :], address))


def _transfer(folder: Path, *arguments: str) -> None:
    """For what may take long, and may need the network."""
    if not (result := git(folder, *arguments, timeout=PATIENCE)).ok:
        raise Broken(f"git failed: {_said(result.complaint(4))}", "Check the address, and your access to it.")


def _said(complaint: str) -> str:
    return one_line(plain(complaint).replace("fatal: ", ""), 400)
