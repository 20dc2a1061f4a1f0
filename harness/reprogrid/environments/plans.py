"""What an environment will hold, found out before anything is installed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments import conda, exact, interpreters, library_path, overlay, resolution, wheels
from reprogrid.environments.environment import Environment
from reprogrid.environments.resolution import Lock, ResolutionRequest
from reprogrid.scenario.model import many
from reprogrid.scenario.package import from_pip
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


def plan(request: ResolutionRequest) -> InstallPlan:
    release, source = request.release, request.release.source
    if release.pins is not None:
        return _of_wheels(request, _exactly(request, release.pins), sdk="")
    if not source.conda:
        lock = resolution.Resolver(request).resolve()
        return _of_wheels(request, lock, str(source.index), resolution.period_end(release.published))
    if source.channel_names and request.requires:
        return _from_both(request)
    return _linked(request.label, source, *_solve(release, request.python, request.requires))


def _exactly(request: ResolutionRequest, pins: Sequence[str]) -> Lock:
    """Of a row's `requires`, only the packages that the pins lack are added."""

    def name(line: str) -> str:
        return package.name if (package := from_pip(line)) else line

    named = set(map(name, pins))
    added = [line for line in request.requires if name(line) not in named]
    python = request.python or request.release.pythons[0]
    if not added:
        return exact.solve(request.label, pins, python, request.indexes, ["--no-deps"])
    return exact.solve(request.label, [*pins, *added], python, request.indexes, overrides=pins)


def _of_wheels(request: ResolutionRequest, lock: Lock, sdk: str, as_of: str | None = None) -> InstallPlan:
    source = request.release.source
    libraries = conda.newest(many(source.libraries))

    def install(folder: Path) -> Environment:
        built = wheels.install(folder, request.label, lock, request.get_python(lock.python), request.indexes)
        built = conda.with_libraries(built, folder, source, libraries)
        return library_path.with_nvidia_wheels(built) if source.nvidia_wheels else built

    content = cache.digest(lock.content, libraries)
    return InstallPlan(content, as_of, install, lock.undated, lock.uses_local_files(sdk))


def _from_both(request: ResolutionRequest) -> InstallPlan:
    """The SDK and what links it from the channel, and the rest of a row's requirements from the index."""
    label, release, python, source = request.label, request.release, request.python, request.release.source
    likeliest = python or next(iter(resolution.by_preference(release.pythons)), "3.11")
    specs, lines = overlay.split(source, request.requires, likeliest)
    while True:
        packages, as_of = _solve(release, python, specs)
        base = _linked(label, source, packages, as_of)
        if not lines:
            return base
        lock = overlay.resolve(request, packages, lines)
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
        wheels.add(Path(built.python), folder, label, lock, request.indexes)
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
                return conda.solve([*specs, wanted], as_of, cpu_only=release.source.cpu_only), as_of
            except Blocked as problem:
                problems.append(problem)
    raise problems[-max(1, len(pythons))]
