"""The packages of a uv.lock, a pylock.toml or a poetry.lock, with every extra and group that it holds."""

import re
import tempfile
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Struct
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from reprogrid.scenario import package as lines
from reprogrid.scenario.package import NAME, LockedWheel, Package
from reprogrid.support import versions
from reprogrid.support.errors import BadInput
from reprogrid.support.text import one_line
from reprogrid.support.tool import run_tool

T = TypeVar("T")
Table = dict[str, Any]
REMEDY = "Restore the file from git, or lock again."
_ENTRY = re.compile(r"(?m)^\[\[packages?\]\]")
_SIGN = re.compile(rf"{_ENTRY.pattern}|^(?:lock-version|requires-python) = ")


@dataclass(frozen=True)
class Locked:
    packages: list[Package]  # only those for this machine and Python
    pythons: str = ""  # as a specifier
    notes: tuple[str, ...] = ()


class _File(Struct):
    url: str | None = None
    path: str | None = None
    file: str = ""  # Poetry gives a name, and no address
    hash: str = ""
    hashes: dict[str, str] = {}

    @property
    def sha256(self) -> str:
        return (self.hashes.get("sha256") or self.hash.partition("sha256:")[2]).lower()

    def address(self, folder: str = "") -> str:
        return self.url or str(Path(folder, self.path or ""))


_Files = Sequence[_File | None]


class _UvPackage(Struct):
    name: str
    source: dict[str, str]
    version: str | None = None
    sdist: _File | None = None
    wheels: list[_File] = []


class _UvLock(Struct, rename="kebab"):
    package: list[_UvPackage]
    requires_python: str = ""
    conflicts: list[list[dict[str, str]]] = []


class _Directory(Struct):
    path: str
    editable: bool = False


class _Vcs(Struct, rename="kebab"):
    type: str
    url: str
    commit_id: str
    subdirectory: str | None = None


class _PyPackage(Struct):
    name: str
    version: str | None = None
    marker: str = ""
    directory: _Directory | None = None
    vcs: _Vcs | None = None
    archive: _File | None = None
    wheels: list[_File] = []


class _PyLock(Struct, rename="kebab"):
    lock_version: str
    packages: list[_PyPackage]
    requires_python: str = ""
    extras: list[str] = []
    dependency_groups: list[str] = []
    default_groups: list[str] = []


class _PoetryPackage(Struct, rename="kebab"):
    name: str
    version: str
    python_versions: str = ""
    markers: str | dict[str, str] = ""
    groups: list[str] = []
    develop: bool = False
    files: list[_File] = []
    source: dict[str, str] = {}
    dependencies: dict[str, str | Table | list[Table]] = {}


class _PoetryLock(Struct):
    metadata: Table  # it comes last, so a file that was cut short lacks it
    package: list[_PoetryPackage]
    extras: dict[str, list[str]] = {}


def is_lock(text: str, name: str) -> bool:
    return name.endswith(".toml") or name in ("uv.lock", "poetry.lock") or bool(_SIGN.search(text))


def toml(text: str, shown: str, remedy: str = REMEDY) -> Table:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        found = re.search(r" \(at (?:line (\d+).*|end of document)\)", str(error))
        line = (found and found[1]) or text.rstrip("\n").count("\n") + 1
        raise BadInput(f"{shown}:{line}: {str(error)[: found.start() if found else None]}", remedy) from None


def read(text: str, shown: str, python: str | None, project: Callable[[], Table]) -> Locked:
    """`project` gives the pyproject.toml beside it. Without `python`, one that the lock allows is taken."""
    lock, data = _Text(text, shown), toml(text, shown)
    if "lock-version" in data:
        return _pylock(lock, lock.convert(data, _PyLock), python)
    if "version" in data and "package" in data:
        return _uv(lock, lock.convert(data, _UvLock), python)
    if "package" in data:
        return _poetry(lock, lock.convert(data, _PoetryLock), python, project())
    raise BadInput(f"{shown}:1: locks no packages", "Name a uv.lock, a pylock.toml or a poetry.lock.")


def allows(pythons: str, python: str) -> bool:
    """Whether any release of a Python such as 3.11 meets a specifier. Poetry's `||` and `^` are taken."""
    try:
        either = [SpecifierSet(each.strip().replace("^", ">=")) for each in pythons.split("||")]
    except InvalidSpecifier:
        return True
    return any(each.contains(f"{versions.minor(python)}.{patch}") for each in either for patch in range(30))


class _Text:
    def __init__(self, text: str, shown: str) -> None:
        self.text, self.shown = text, shown
        self._starts = [number for number, line in enumerate(text.split("\n"), 1) if _ENTRY.match(line)]

    def where(self, entry: int) -> str:
        return f"{self.shown}:{self._starts[entry] if entry < len(self._starts) else 1}"

    def convert(self, data: Table, shape: type[T]) -> T:
        try:
            return msgspec.convert(data, shape)
        except msgspec.ValidationError as error:
            entry = re.search(r"\$\.packages?\[(\d+)\]", str(error))
            last = self.text.rstrip("\n").count("\n") + 1
            where = self.where(int(entry[1])) if entry else f"{self.shown}:{last}"
            raise BadInput(f"{where}: {error}", REMEDY) from None

    def package(
        self,
        entry: int,
        name: str,
        version: str | None,
        url: str | None,
        files: _Files,
        **more: Any,
    ) -> Package:
        """The file at `url`, if there is one, must be among `files`."""
        where = self.where(entry)
        if not re.fullmatch(NAME, name) or not (url or (version and re.fullmatch(r"\d[\w.+!-]*", version))):
            raise BadInput(f"{where}: '{one_line(f'{name} {version}', 80)}' is no name and version", REMEDY)
        named = lines.pinned(name, version) if version else Package(canonicalize_name(name))
        hashes = tuple(sorted(each.sha256 for each in files if url and each and each.sha256))
        return replace(named, url=url, hashes=hashes, where=where, **more)


def _likeliest(pythons: str) -> str:
    return next((f"3.{n}" for n in (*range(11, 5, -1), *range(12, 30)) if allows(pythons, f"3.{n}")), "3.11")


def _wheels(files: list[_File], folder: str = "") -> tuple[LockedWheel, ...]:
    found = []
    for each in files:
        address = "" if each.file else each.address(folder)
        name = each.file or unquote(urlsplit(address).path).rpartition("/")[2]
        found.append(LockedWheel(name, address, each.sha256))
    return tuple(found)


def _uv(lock: _Text, data: _UvLock, python: str | None) -> Locked:
    left_out = _conflicting(data.conflicts)
    options = tuple(f"--no-{kind}={name}" for kind, name in left_out)
    python = python or _likeliest(data.requires_python)
    known: dict[tuple[str, str | None], Package] = {}
    for number, each in enumerate(data.package):
        path = each.source.get("editable") or each.source.get("directory") or each.source.get("path")
        url = path or each.source.get("virtual") or each.source.get("git") or each.source.get("url")
        more = {"editable": "editable" in each.source, "wheels": _wheels(each.wheels, _folder(each))}
        package = lock.package(number, each.name, each.version, url, [each.sdist, *each.wheels], **more)
        known[package.name, None if url else each.version] = package
        if path:
            known[str(Path(path)), None] = package
    packages = []
    for line in _exported(lock.text, lock.shown, options):
        given, _, marker = line.removeprefix("-e ").partition(" ; ")
        found = known.get((str(Path(given.removeprefix("file:"))), None))
        if not found:
            if not (named := lines.from_pip(given)) or not (
                listed := known.get((named.name, None if named.url else named.version))
            ):
                raise BadInput(f"{lock.shown}: cannot tell which package {one_line(given, 80)} is", REMEDY)
            found = replace(listed, url=named.url)
        if lines.applies(replace(found, marker=marker), python):
            packages.append(found)
    names = ", ".join(f"the {kind} '{name}'" for kind, name in left_out)
    notes = (f"{lock.shown}: left out {names}, which cannot be installed with the others.",)
    return Locked(packages, data.requires_python, notes if names else ())


def _folder(package: _UvPackage) -> str:
    """That its wheels' paths start from."""
    registry = package.source.get("registry", "")
    return "" if "://" in registry else registry


def _conflicting(conflicts: list[list[dict[str, str]]]) -> list[tuple[str, str]]:
    """Of the extras and groups that exclude each other, all but the first."""
    left_out: list[tuple[str, str]] = []
    for choices in conflicts:
        named = [(kind, each[kind]) for each in choices for kind in ("extra", "group") if kind in each]
        left_out += [each for each in named if each not in left_out][1:]
    return left_out


@cache
def _exported(text: str, shown: str, options: tuple[str, ...]) -> list[str]:
    """Only uv knows which platforms and extras each package of its graph is for."""
    from uv import find_uv_bin

    command = [find_uv_bin(), "export", "--quiet", "--frozen", "--offline", "--no-config", "--no-cache"]
    command += ["--all-packages", "--all-extras", "--all-groups", *options]
    command += ["--no-hashes", "--no-annotate", "--no-header", "--output-file=listed.txt"]
    with tempfile.TemporaryDirectory(prefix="reprogrid-uv-") as scratch:
        Path(scratch, "uv.lock").write_text(text, encoding="utf-8")
        # With no project beside the lock, uv would look for one in the folders above.
        Path(scratch, "pyproject.toml").write_text(_stand_in(text), encoding="utf-8")
        result = run_tool(command, env={"UV_PYTHON_DOWNLOADS": "never"}, cwd=Path(scratch))
        if result.ok:
            listed = Path(scratch, "listed.txt").read_text(encoding="utf-8").splitlines()
            return [line for line in listed if line and not line.startswith(("#", "--"))]
    said = result.complaint(20)
    line = re.search(r"at line (\d+)", said)
    named = [re.search(rf'name = "{re.escape(each)}"', text) for each in re.findall(rf"`({NAME})", said)]
    first = next((text.count("\n", 0, each.start()) + 1 for each in named if each), 1)
    number = line[1] if line and line[1] != "1" else first
    raise BadInput(f"{shown}:{number}: uv cannot read it: {one_line(said, 400)}", REMEDY)


def _stand_in(text: str) -> str:
    sources = {each["name"]: each["source"] for each in tomllib.loads(text)["package"]}
    root = next(
        (name for name, its in sources.items() if "." in (its.get("editable"), its.get("virtual"))), ""
    )
    return f'[project]\nname = "{root}"\nversion = "0"\n' if root else "[tool.uv.workspace]\nmembers = []\n"


def _pylock(lock: _Text, data: _PyLock, python: str | None) -> Locked:
    if data.lock_version.partition(".")[0] != "1":
        raise BadInput(f"{lock.shown}:1: lock-version {data.lock_version} is unknown", "Upgrade reprogrid.")
    python, listed = python or _likeliest(data.requires_python), []
    for number, each in enumerate(data.packages):
        url = each.directory.path if each.directory else each.archive.address() if each.archive else None
        if vcs := each.vcs:
            url = _in_repository(f"{vcs.type}+{vcs.url}", vcs.commit_id, vcs.subdirectory)
        editable = bool(each.directory and each.directory.editable)
        more = {"marker": each.marker, "editable": editable, "wheels": _wheels(each.wheels)}
        listed.append(lock.package(number, each.name, each.version, url, [each.archive], **more))

    def chosen(extras: list[str], groups: list[str]) -> list[Package]:
        sets = {"extras": frozenset(extras), "dependency_groups": frozenset(groups)}
        return [replace(each, marker="") for each in listed if lines.applies(each, python, sets)]

    packages = chosen(data.extras, [*data.dependency_groups, *data.default_groups])
    if len({each.name for each in packages}) == len(packages):
        return Locked(packages, data.requires_python)
    note = f"{lock.shown}: took only its default groups, since the others exclude each other."
    return Locked(chosen([], data.default_groups), data.requires_python, (note,))


def _in_repository(url: str, commit: str, subdirectory: str | None) -> str:
    return f"{url}@{commit}" + (f"#subdirectory={subdirectory}" if subdirectory else "")


def _poetry(lock: _Text, data: _PoetryLock, python: str | None, project: Table) -> Locked:
    pythons = str(data.metadata.get("python-versions", ""))
    python = python or _likeliest(pythons)

    def holds(marker: str, where: str) -> bool:
        extras = ["", *data.extras, *re.findall(r'extra == "([^"]*)"', marker)]
        package = Package("", marker=marker, where=where)
        return any(lines.applies(package, python, {"extra": extra}) for extra in extras)

    packages: dict[str, Package] = {}
    needs: dict[str, set[str]] = {}
    for number, each in enumerate(data.package):
        source, where = each.source, lock.where(number)
        url = source.get("url") if source.get("type") in ("directory", "file", "url", "git") else None
        if url and source["type"] == "git":
            commit = source.get("resolved_reference") or source.get("reference", "HEAD")
            url = _in_repository(f"git+{url}", commit, source.get("subdirectory"))
        more = {"editable": each.develop, "wheels": _wheels(each.files)}
        package = lock.package(number, each.name, each.version, url, each.files, **more)
        given = each.markers
        markers = [given] if isinstance(given, str) else [given.get(its, "") for its in each.groups or given]
        if not (allows(each.python_versions, python) and any(holds(its, where) for its in markers)):
            continue
        other = packages.get(package.name)
        if not other or versions.sort_key(str(other.version)) < versions.sort_key(each.version):
            packages[package.name] = package
            needs[package.name] = {name for name, marker in _edges(each) if holds(marker, where)}
    if not any(each.groups for each in data.package):
        # Before Poetry 2, only the dependencies on a package say which platforms it is for.
        required = {name for each in data.package for name, _ in _edges(each)}
        wanted = [name for name in packages if name not in required or name in _declared(project)]
        for name in wanted:  # which grows
            wanted += (needs[name] & packages.keys()).difference(wanted)
        packages = {name: each for name, each in packages.items() if name in wanted}
    settings = project.get("tool", {}).get("poetry", {})
    own = project.get("project", {}).get("name") or settings.get("name")
    if own and settings.get("package-mode", True):  # the lock leaves it out, and `poetry install` adds it
        name = canonicalize_name(own)
        packages[name] = Package(name, url=".", editable=True, implied=True, where=lock.shown)
    return Locked(list(packages.values()), pythons)


def _edges(package: _PoetryPackage) -> Iterator[tuple[str, str]]:
    for name, given in package.dependencies.items():
        for each in given if isinstance(given, list) else [given]:
            yield canonicalize_name(name), str(each.get("markers", "")) if isinstance(each, dict) else ""


def _declared(project: Mapping[str, Any]) -> set[str]:
    settings = project.get("tool", {}).get("poetry", {})
    tables = [settings.get("dependencies", {}), settings.get("dev-dependencies", {})]
    tables += [each.get("dependencies", {}) for each in settings.get("group", {}).values()]
    return {canonicalize_name(name) for table in tables for name in table}
