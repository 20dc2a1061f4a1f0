"""What an environment will hold, found out before anything is installed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments import conda, interpreters, library_path, overlay, resolution, wheels
from reprogrid.environments.environment import Environment
from reprogrid.environments.indexes import Indexes
from reprogrid.scenario.model import many
from reprogrid.scenario.sdk import Release, Source
from reprogrid.support import cache
from reprogrid.support.errors import Blocked


@dataclass(frozen=True)
class InstallPlan:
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
) -> InstallPlan:
    lock = resolution.Resolver(release, indexes, get_python, fresh=fresh).resolve(label, python, requires)
    libraries = conda.newest(many(release.source.libraries))

    def install(folder: Path) -> Environment:
        built = wheels.install(folder, label, lock, get_python(lock.python), indexes)
        built = conda.with_libraries(built, folder, release.source, libraries)
        return library_path.with_nvidia_wheels(built) if release.source.nvidia_wheels else built

    return InstallPlan(
        cache.digest(lock.content, libraries),
        resolution.period_end(release.published),
        install,
        lock.undated,
        lock.uses_local_files(str(release.source.index)),
    )


def from_channel(label: str, release: Release, python: str | None, requires: Sequence[str]) -> InstallPlan:
    return _linked(label, release.source, *_solve(release, python, requires))


def from_both(
    label: str,
    release: Release,
    python: str | None,
    requires: Sequence[str],
    indexes: Indexes,
    get_python: Callable[[str], Path],
    *,
    fresh: bool,
) -> InstallPlan:
    """The SDK and what links it from the channel, and the rest of a row's requirements from the index."""
    source = release.source
    likeliest = python or next(iter(resolution.by_preference(release.pythons)), "3.11")
    specs, lines = overlay.split(source, requires, likeliest)
    while True:
        packages, as_of = _solve(release, python, specs)
        base = _linked(label, source, packages, as_of)
        if not lines:
            return base
        lock = overlay.resolve(label, release, packages, lines, indexes, get_python, fresh=fresh)
        if not (more := overlay.specs_for(lock, source, packages)):
            break
        if set(more) <= set(specs):
            raise Blocked(
                f"conda-forge has no {more[0]} for {label} that suits the other requirements",
                "Change 'requires', or choose another release.",
            )
        specs += more
    if not lock.packages:
        return base

    def install(folder: Path) -> Environment:
        built = base.install(folder)
        wheels.add(Path(built.python), folder, label, lock, indexes)
        now = interpreters.describe(built.python).packages
        added = {
            name: f"{each.get('version') or now.get(name, '')} {overlay.BUILD}"
            for name, each in lock.packages.items()
        }
        left = {name: each for name, each in built.packages.items() if resolution.name_in(name) not in added}
        return replace(built, packages=left | added)

    content, local = cache.digest(base.content, lock.content), lock.uses_local_files("")
    return InstallPlan(content, as_of, install, lock.undated, local)


def _linked(
    label: str, source: Source, packages: Sequence[conda.CondaPackage], as_of: str | None
) -> InstallPlan:
    libraries = conda.newest(many(source.libraries))

    def install(folder: Path) -> Environment:
        installed = conda.link(packages, folder / "prefix")
        built = Environment(
            id=folder.name,
            label=label,
            python=str(folder / "prefix/bin/python"),
            python_version=installed["python"].split()[0],
            folders=(str(folder),),
            env={"CONDA_PREFIX": str(folder / "prefix")},  # some builds look there for their headers
        )
        return conda.with_libraries(replace(built, packages=installed), folder, source, libraries)

    return InstallPlan(cache.digest(packages, libraries), as_of, install)


def _solve(
    release: Release, python: str | None, requires: Sequence[str]
) -> tuple[list[conda.CondaPackage], str | None]:
    """For the first Python for which the period offers everything; failing that, with today's packages."""
    specs = [conda.spec(release.source, release.version), "numpy", *many(release.source.requires), *requires]
    pythons = [python] if python else resolution.by_preference(release.pythons)
    problems = []
    # A pin may be newer. Also, a channel drops old builds, and some of those that it keeps carry no date.
    for as_of in dict.fromkeys([resolution.period_end(release.published), None]):
        for wanted in [f"python={each}" for each in pythons] or ["python>=3.5"]:
            try:
                return conda.solve([*specs, wanted], as_of), as_of
            except Blocked as problem:
                problems.append(problem)
    raise problems[-max(1, len(pythons))]
