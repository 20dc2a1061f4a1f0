"""Releases, environments and Pythons from conda-forge."""

import json
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from reprogrid.environments.environment import Environment, installed_once
from reprogrid.scenario.sdk import Release, Source
from reprogrid.support import cache, eviction, ownership, versions
from reprogrid.support.errors import Blocked, Broken, NotOnIndex
from reprogrid.support.text import one_line
from reprogrid.support.tool import run_tool
from reprogrid.support.unpacked import installer_cache

_UNSOLVABLE = 3
_NO_ROOM = 4
_NOT_FOR_GPUS = '[build="^(?!.*(cuda|gpu|rocm|hip|vulkan|sycl)).*$"]'


class CondaPackage(NamedTuple):
    name: str
    file: str
    sha256: str  # or its MD5, on a channel that gives no other

    @property
    def version(self) -> str:
        return self.file.rsplit("-", 2)[1]


def spec(source: Source, version: str | None = None) -> str:
    """Matches the source's builds: of one release, or of all."""
    build = f" {source.variant}*" if source.variant else _NOT_FOR_GPUS if source.cpu_only else ""
    return f"{source.conda} {f'=={version}' if version else '*'}{build}"


def list_releases(source: Source, *, fresh: bool = False) -> list[Release]:
    builds = defaultdict(list)
    pythons: dict[str, set[str]] = defaultdict(set)
    for version, published, python, *file in _rattler(action="list", package=spec(source), fresh=fresh):
        if versions.is_version(version):
            builds[version].append((published or "", CondaPackage(*file)))
            pythons[version] |= {python} if python else set()
    if not builds:
        where = "this platform's CPU" if source.cpu_only else "this platform"
        raise NotOnIndex(f"conda-forge has no '{source.conda}' for {where}", "Check sdk.yaml.")
    return [
        Release(
            version=version,
            source=source,
            pythons=tuple(sorted(pythons[version], key=versions.sort_key)),
            published=max(files)[0] or None,
            digest=cache.digest(sorted(file for _, file in files)),
            by_name_only=versions.is_pre_release(version),
        )
        for version, files in builds.items()
    ]


def refresh() -> None:
    """Fetch the channel's list of packages, however new the cached one is."""
    _rattler(action="list", package="python", fresh=True)


def solve(specs: Sequence[str], as_of: str | None = None, *, cpu_only: bool = False) -> list[CondaPackage]:
    """Raises Blocked if the specs have no solution."""
    found = _rattler(action="solve", specs=specs, as_of=as_of, cpu_only=cpu_only)
    return sorted(CondaPackage(*each) for each in found)


def newest(specs: Sequence[str]) -> list[CondaPackage]:
    """The newest build that fits each spec, and nothing that it depends on."""
    return [CondaPackage(*each) for each in _rattler(action="newest", specs=specs)] if specs else []


def link(packages: Sequence[CondaPackage], prefix: Path) -> dict[str, str]:
    """Install these very files. Returns each package's version and build."""
    return dict(_rattler(action="link", packages=packages, prefix=str(prefix))) if packages else {}


def install(specs: Sequence[str], prefix: Path) -> dict[str, str]:
    return dict(_rattler(action="install", specs=specs, as_of=None, prefix=str(prefix)))


def interpreter(version: str) -> Path:
    """A Python that needs nothing of the host but glibc, so that it also runs in any container."""

    folder = ownership.claim("pythons", version)
    installed_once(folder, dict[str, str], lambda _: install([f"python={version}"], folder / "prefix"))
    return folder / "prefix/bin/python"


def with_libraries(
    built: Environment, folder: Path, source: Source, libraries: Sequence[CondaPackage]
) -> Environment:
    """Add shared libraries that the SDK's package links but does not ask for.

    They get a prefix of their own, as the solver may need another version of the same package.
    """
    if not (source.libraries or source.libpython):
        return built
    prefix = folder / "libraries"
    added = link(libraries, prefix)
    (prefix / "lib").mkdir(parents=True, exist_ok=True)
    if source.libpython:  # this file alone: its neighbours would displace the wheel's own libraries
        for library in Path(built.python).resolve().parent.parent.glob("lib/libpython3*.so*"):
            (prefix / "lib" / library.name).symlink_to(library)
    return replace(
        built,
        packages=built.packages | {f"libraries/{name}": build for name, build in added.items()},
        env=built.env | {"LD_LIBRARY_PATH": str(prefix / "lib")},
    )


def _rattler(**request: object) -> Any:
    with installer_cache("conda") as folder:
        request = {"cache": str(folder), "room": eviction.spare_room()} | request
        result = run_tool(
            [sys.executable, "-P", Path(__file__).with_name("rattler_tool.py"), json.dumps(request)]
        )
    if result.status == _NO_ROOM:
        with eviction.room_for(int(result.stdout)):
            return _rattler(**request | {"room": None})
    if result.ok:
        return json.loads(result.stdout)
    complaint = one_line(result.complaint(), 500)
    if result.status == _UNSOLVABLE:
        raise Blocked(
            f"conda-forge cannot satisfy the request: {complaint}", "Choose another release or Python."
        )
    raise Broken(
        f"cannot get packages from conda-forge: {complaint}",
        "Check the network and free space, or name a mirror in REPROGRID_CONDA_CHANNEL.",
    )
