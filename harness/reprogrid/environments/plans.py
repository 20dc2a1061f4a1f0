"""What an environment will hold, found out before anything is installed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments import conda, resolution, wheels
from reprogrid.environments.environment import Environment
from reprogrid.environments.indexes import Indexes
from reprogrid.scenario.model import many
from reprogrid.scenario.sdk import Release
from reprogrid.support import cache
from reprogrid.support.errors import Blocked


@dataclass(frozen=True)
class Plan:
    content: str  # a digest of every file to be installed
    as_of: str | None
    install: Callable[[Path], Environment]
    undated: tuple[str, ...] = ()
    local: bool = False  # it takes in files on this machine, which may change at any time


def from_index(
    label: str,
    release: Release,
    python: str | None,
    requires: Sequence[str],
    indexes: Indexes,
    get_python: Callable[[str], Path],
    *,
    fresh: bool,
) -> Plan:
    lock = resolution.Resolver(release, indexes, get_python, fresh=fresh).resolve(label, python, requires)
    libraries = conda.newest(many(release.source.libraries))

    def install(folder: Path) -> Environment:
        built = wheels.install(folder, label, lock, get_python(lock.python), indexes)
        return conda.with_libraries(built, folder, release.source, libraries)

    return Plan(
        cache.digest(lock.content, libraries),
        resolution.period_end(release.published),
        install,
        lock.undated,
        lock.uses_local_files(str(release.source.index)),
    )


def from_channel(label: str, release: Release, python: str | None, requires: Sequence[str]) -> Plan:
    source, as_of = release.source, resolution.period_end(release.published)
    specs = [f"{source.conda}=={release.version}", f"python={python}" if python else "python>=3.5", "numpy"]
    specs += [*many(source.requires), *requires]
    try:
        packages = conda.solve(specs, as_of)
    except Blocked:
        # A pin may be newer. Also, a channel drops old builds, and some of those that it keeps carry no date.
        packages, as_of = conda.solve(specs), None
    libraries = conda.newest(many(source.libraries))

    def install(folder: Path) -> Environment:
        installed = conda.link(packages, folder / "prefix")
        built = Environment(
            id=folder.name,
            label=label,
            python=str(folder / "prefix/bin/python"),
            python_version=installed["python"].split()[0],
            folders=(str(folder),),
        )
        return conda.with_libraries(replace(built, packages=installed), folder, source, libraries)

    return Plan(cache.digest(packages, libraries), as_of, install)
