"""The two builds on which a project's command is run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from reprogrid.environments import project_build, resolution
from reprogrid.environments.catalogue import is_list
from reprogrid.environments.customer import release_of, sdk_package
from reprogrid.environments.pins import PYTHON, PYTHONS, Pinner, Pins, asked_python, minor_of
from reprogrid.environments.project_lists import Listed, ProjectLists
from reprogrid.execution.commits import TIMEOUT, OnCommits
from reprogrid.execution.host import Host
from reprogrid.scenario.any_package import package_sdk
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row
from reprogrid.scenario.project import Project
from reprogrid.scenario.sdk import BuildCommand, Release, Sdk, Source
from reprogrid.support import versions
from reprogrid.support.errors import BadInput


class PackageChange(NamedTuple):
    package: str
    baseline: str | None  # None where that build lacks it
    candidate: str | None


@dataclass(frozen=True)
class Builds:
    cells: tuple[Cell, Cell]  # the baseline's, and the candidate's
    changes: tuple[PackageChange, ...]
    pins: tuple[Pins, Pins] | None = None  # None for an SDK that comes from no index
    notes: tuple[str, ...] = ()
    on_commits: OnCommits | None = None  # if the builds are two commits

    def cell_with(self, pins: Pins) -> Cell:
        """A further build, such as a mix of the two."""
        cell = self.cells[1]
        if self.pins and pins in self.pins:
            return self.cells[self.pins.index(pins)]
        return replace(cell, release=release_of(pins, cell.sdk).with_build(cell.release.build))


def command_builds(
    command: Sequence[str],
    root: Path,
    baseline: str,
    candidate: str,
    host: Host,
    project: Project,
    *,
    sdk: str | None = None,
    build: str | None = None,
    python: str | None = None,
    timeout: float | None = None,
) -> Builds:
    """A build that cannot be installed gets its cell too, for which `host.setup` raises Uninstallable."""
    given, root, python = (baseline, candidate), root.resolve(), asked_python(python)
    recipe = project.sdk(sdk or PYTHON)
    row = Row(sdk=recipe.name, command=tuple(command), timeout=timeout or TIMEOUT)
    step = BuildCommand(build, str(root), project_build.state(root)) if build else None
    lists = ProjectLists(root, Pinner(host.catalogue), host.store.python)
    needed = ["pytest"] if "pytest" in command else []

    def cells(releases: Sequence[Release], row: Row = row, python: str | None = None) -> tuple[Cell, Cell]:
        one, other = (
            Cell(
                scenario=root.name or "project",
                folder=root,
                number=1,
                row=row,
                sdk=recipe,
                release=each,
                python=python,
            )
            for each in (each.with_build(step) for each in releases)
        )
        return one, other

    with host.observer.doing(f"looking up the packages of {baseline} and {candidate}"):
        if sdk is None or all(map(is_list, given)):
            listed = lists.of_files(given, python)
        elif recipe.name == PYTHON and all(minor_of(each) in PYTHONS for each in given):
            listed = lists.of_releases(
                PYTHON, [Release(version=it, source=Source()) for it in given], None, needed
            )
        else:
            releases = [_release(recipe, each, host) for each in given]
            names = {resolution.name_in(each.source.index or "") for each in releases}
            if "" in names or len(names) > 1 or any(each.pins for each in releases):
                if build and not all(each.source.index or each.source.conda for each in releases):
                    raise BadInput("--build needs environments that reprogrid installs", "Build beforehand.")
                if all(each.source.index or each.source.channel_names for each in releases):
                    others = [it for it in lists.requirements(python, needed) if not _is_sdk(it, recipe)]
                    row = replace(row, requires=tuple(others) or None)
                change = PackageChange(_distribution(recipe), releases[0].version, releases[1].version)
                return Builds(cells(releases, row, python), (change,))
            name, used = names.pop(), list(map(resolution.name_in, lists.requirements(python)))
            flavour = sdk_package(recipe, used)  # such as opencv-python, whose files are the headless one's
            if flavour and name not in used and not any(each.wheel for each in releases):
                index = package_sdk(flavour)
                name, releases = flavour, [_release(index, each.version, host) for each in releases]
            listed = lists.of_releases(name, releases, python, needed)
    notes = tuple(dict.fromkeys(note for each in listed for note in each.notes))
    for note in notes:
        host.observer.warn(note)
    pins = (listed[0].pins, listed[1].pins)
    return Builds(cells([_release_of(each, recipe) for each in listed]), changes(*pins), pins, notes)


def changes(baseline: Pins, candidate: Pins) -> tuple[PackageChange, ...]:
    """The project itself is the same on both."""
    found = []
    for name in sorted({*baseline, *candidate}):
        pins = baseline.get(name), candidate.get(name)
        if pins[0] != pins[1] and not any(each and each.own for each in pins):
            is_rebuilt = pins[0] and pins[1] and pins[0].version == pins[1].version
            before, after = (
                each.version + f" ({each.address})" * bool(is_rebuilt and each.url) if each else None
                for each in pins
            )
            found.append(PackageChange(name, before, after))
    return tuple(found)


def _release(sdk: Sdk, given: str, host: Host) -> Release:
    found = host.catalogue.select(sdk, given)
    if len(found) > 1 and not versions.named_version(given):
        raise BadInput(f"'{given}' takes in {len(found)} releases of {sdk.name}", "Name one.")
    return found[-1]


def _is_sdk(line: str, sdk: Sdk) -> bool:
    return bool(sdk_package(sdk, [resolution.name_in(line)]))


def _distribution(sdk: Sdk) -> str:
    return next((resolution.name_in(each.index) for each in sdk.recipe.sources if each.index), sdk.name)


def _release_of(listed: Listed, sdk: Sdk) -> Release:
    release, problem = release_of(listed.pins, sdk), listed.problem
    return replace(release, unlisted=problem and (type(problem).__name__, problem.cause, problem.remedy))
