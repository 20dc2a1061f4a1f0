"""From two names of releases to pairs of cells that differ only in release."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from reprogrid.devices.device import fits
from reprogrid.environments.catalogue import Catalogue, is_path, unlisted
from reprogrid.execution.current import Installation, base_image_of, installation_of
from reprogrid.execution.fingerprint import fingerprint
from reprogrid.execution.host import Host
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Scenario
from reprogrid.scenario.project import Project
from reprogrid.scenario.sdk import Release, Sdk
from reprogrid.schedule.plan import Devices, row_cells
from reprogrid.support import cache, versions
from reprogrid.support.errors import BadInput, Blocked, Broken
from reprogrid.support.remedies import typed

Builds = dict[str, Release]  # what one name stands for on each kind of device


@dataclass(frozen=True)
class Pair:
    candidate: Cell
    baseline: Cell
    hash: str
    runner: str  # the one that this sign-off is about
    models: tuple[str, ...] = ()  # of this machine's devices that fit
    installations: tuple[Installation, Installation] = (Installation(), Installation())
    image_id: str | None = None  # of the base image that this machine would run both in
    path: str | None = None  # of a model or script that has no scenario file
    is_watched: bool = False  # by a waiver, which needs closer figures than a screening's

    @property
    def brings_image(self) -> bool:
        """Whether a release is an image, so that runner and image are part of the release."""
        sources = (self.candidate.release.source, self.baseline.release.source)
        return any(source.image or source.dockerfile for source in sources)


def resolve(catalogue: Catalogue, sdk: Sdk, wanted: str, kinds: Sequence[str]) -> Builds:
    """The one release that is meant. Where a kind of device lacks it, a release that says why."""
    if not is_path(wanted) and not versions.is_version(wanted):
        raise BadInput(f"'{wanted}' is not one release", "Give a version, a wheel file or a Python's path.")
    offered: dict[str, list[Release]] = {}
    unknown: dict[str, Blocked | Broken] = {}
    for kind in kinds:
        try:
            offered[kind] = catalogue.find(sdk, wanted, kind)
        except (Blocked, Broken) as error:
            unknown[kind] = error
    names = sorted({each.version for found in offered.values() for each in found}, key=versions.sort_key)
    if len(names) > 1:
        exact = [name for name in names if versions.split(name) == versions.split(wanted)]
        if len(exact) != 1:
            raise BadInput(f"{sdk.name} {wanted} is ambiguous", f"Choose from: {', '.join(names)}.")
        names = exact
    if not names and not unknown:
        if is_path(wanted):
            raise BadInput(f"{wanted} is not a wheel of {sdk.name}", "Check the file and the SDK.")
        raise BadInput(f"{sdk.name} has no release '{wanted}'", catalogue.nearest(sdk, wanted, kinds[0]))
    # A path has no place in a record, yet two that end in "python" must not be taken for one.
    stand_in = f"{wanted.rpartition('/')[2]}+{cache.digest(wanted)[:8]}" if is_path(wanted) else wanted
    name = names[0] if names else stand_in
    builds = {}
    for kind in kinds:
        fitting = [
            each for each in offered.get(kind, ()) if each.version == name and _is_for(kind, each, sdk)
        ]
        lack = Blocked(f"{sdk.name} {name} has no build for a {kind} device", "Sign off one that has.")
        builds[kind] = (fitting or unlisted([name], unknown.get(kind, lack)))[0]
    return builds


def pairs_of(
    project: Project,
    scenario: Scenario,
    sdk: Sdk,
    sides: tuple[Builds, Builds],
    host: Host,
    repeat: int,
    devices: Devices,
) -> list[Pair]:
    """Every row of the SDK counts, whichever releases it lists or makes expectations about."""
    file, found = scenario.document.path, []
    path = None if file.suffix in (".yaml", ".yml") else typed(file)
    for number, row in enumerate(scenario.rows, 1):
        if row.sdk != sdk.name:
            continue
        need = row.need
        releases = [builds[need.kind] for builds in sides]
        cells = row_cells(project, scenario, number, releases, host.catalogue, lambda _: [])
        cells = [replace(cell, row=replace(row, repeat=max(row.repeat, repeat))) for cell in cells]
        both = zip(cells[::2], cells[1::2], strict=True)
        found += [pair_of(candidate, baseline, host, devices, path) for candidate, baseline in both]
    return found


def pair_of(candidate: Cell, baseline: Cell, host: Host, devices: Devices, path: str | None = None) -> Pair:
    need = candidate.row.need
    models = {each.model for each in devices(need.kind) if each.kind == need.kind and fits(each, need)}
    return Pair(
        candidate,
        baseline,
        fingerprint(candidate, host),
        "docker" if host.in_container(candidate) else "local",
        tuple(sorted(models)),
        (installation_of(candidate, host), installation_of(baseline, host)),
        base_image_of(candidate, host),
        path,
    )


def _is_for(kind: str, release: Release, sdk: Sdk) -> bool:
    """A wheel of the CPU's package is not the GPU's build. The reverse does run."""
    if not release.wheel or kind == "cpu":
        return True
    names = [(source, (source.index or "").lower().replace("_", "-")) for source in sdk.recipe.sources]
    same = [source for source, name in names if name == release.source.index]
    return not same or any(source.serves(kind) for source in same)
