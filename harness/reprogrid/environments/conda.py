"""Releases, environments and Pythons from conda-forge."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from reprogrid.environments.environment import Environment, is_intact, write_manifest
from reprogrid.scenario.model import many
from reprogrid.scenario.sdk import Release, Source
from reprogrid.support import cache, ownership, versions
from reprogrid.support.errors import Blocked, Broken
from reprogrid.support.text import one_line
from reprogrid.support.tool import run_tool

_UNSOLVABLE = 3


def list_releases(source: Source) -> list[Release]:
    builds = defaultdict(list)
    for version, published, file in _rattler(action="list", package=source.conda):
        if versions.is_version(version):
            builds[version].append((published or "", file))
    if not builds:
        raise Broken(f"conda-forge has no '{source.conda}' for this platform", "Check sdk.yaml.")
    return [
        Release(
            version=version,
            source=source,
            published=max(files)[0] or None,
            digest=cache.digest(sorted(files)),
            by_name_only=versions.is_pre_release(version),
        )
        for version, files in builds.items()
    ]


def install(specs: Sequence[str], prefix: Path, as_of: str | None = None) -> dict[str, str]:
    """Returns each installed package's version and build. Raises Blocked if the specs have no solution."""
    return dict(_rattler(action="install", specs=specs, prefix=str(prefix), as_of=as_of))


def interpreter(version: str) -> Path:
    """A Python that needs nothing of the host but glibc, so that it also runs in any container."""

    def build(folder: Path) -> dict[str, str]:
        packages = install([f"python={version}"], folder / "prefix")
        write_manifest(folder)
        return packages

    folder = ownership.claim("pythons", version)
    cache.entry(folder, dict[str, str], build, lambda _: is_intact(folder))
    return folder / "prefix/bin/python"


def build_environment(
    folder: Path, label: str, release: Release, python: str | None, requires: Sequence[str], as_of: str | None
) -> Environment:
    source, prefix = release.source, folder / "prefix"
    specs = [f"{source.conda}=={release.version}", f"python={python}" if python else "python>=3.5", "numpy"]
    specs += [*many(source.requires), *requires]
    try:
        packages = install(specs, prefix, as_of)
    except Blocked:
        # A channel drops old builds, and some of those that it keeps carry no date.
        packages, as_of = install(specs, prefix), None
    built = Environment(
        id=folder.name,
        label=label,
        python=str(prefix / "bin/python"),
        python_version=packages["python"].split()[0],
        packages=packages,
        as_of=as_of,
        folders=(str(folder),),
    )
    return with_libraries(built, folder, source)


def with_libraries(built: Environment, folder: Path, source: Source) -> Environment:
    """Add shared libraries that the SDK's package links but does not ask for.

    They get a prefix of their own, as the solver may need another version of the same package.
    """
    if not (source.libraries or source.libpython):
        return built
    prefix, specs = folder / "libraries", many(source.libraries)
    added = dict(_rattler(action="unpack", specs=specs, prefix=str(prefix))) if specs else {}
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
    request["channel"] = os.environ.get("REPROGRID_CONDA_CHANNEL") or "conda-forge"
    request["cache"] = str(ownership.claim("packages", "conda"))
    result = run_tool(
        [sys.executable, "-P", Path(__file__).with_name("rattler_tool.py"), json.dumps(request)]
    )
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
