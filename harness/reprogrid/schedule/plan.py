"""Choose rows and releases, and expand them into cells."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from reprogrid.devices.device import Device, fits
from reprogrid.environments.catalogue import Catalogue, is_path, unlisted
from reprogrid.scenario.cell import MAX_CELLS, Cell, expand
from reprogrid.scenario.model import Row, Scenario, many
from reprogrid.scenario.project import Project
from reprogrid.scenario.sdk import Release, Sdk
from reprogrid.support import versions
from reprogrid.support.errors import BadInput, Blocked, Broken, did_you_mean

Devices = Callable[[str], Sequence[Device]]  # those of one kind


class NoSuchRelease(BadInput):
    """A release that was asked for belongs to no SDK of the chosen rows."""


@dataclass(frozen=True, kw_only=True)
class Selection:
    """What the user asked for. Empty means all."""

    scenarios: Sequence[str] = ()
    sdks: Sequence[str] = ()
    rows: Sequence[str] = ()  # numbers, names or roles
    devices: Sequence[str] = ()
    releases: Sequence[str] = ()
    repeat: int | None = None
    sanitize: bool = False


@dataclass(frozen=True)
class Plan:
    cells: list[Cell]
    problems: list[BadInput]


def plan(project: Project, selection: Selection, catalogue: Catalogue, devices: Devices) -> Plan:
    scenarios, problems = project.scenarios(selection.scenarios)
    selection = dataclasses.replace(selection, sdks=_by_own_names(project, selection.sdks, scenarios))
    cells: list[Cell] = []
    unused = set(selection.releases)
    rows = [(scenario, chosen_rows(scenario, selection)) for scenario in scenarios]
    if not problems and not any(numbers for _, numbers in rows):
        raise no_such_row(project, scenarios, selection)
    for scenario, numbers in rows:
        try:
            for number, releases in _releases(
                project, scenario, numbers, selection.releases, catalogue, unused
            ):
                cells += row_cells(project, scenario, number, releases, catalogue, devices)
        except BadInput as problem:
            problems.append(problem)
        if len(cells) > MAX_CELLS:
            raise BadInput(f"more than {MAX_CELLS:,} cells", "Choose fewer scenarios, rows or releases.")
    if unused and not problems:
        scenario, numbers = next(each for each in rows if each[1])
        raise _no_such_release(project, scenario, scenario.rows[numbers[0] - 1], min(unused), catalogue)
    if selection.repeat:
        cells = [replace(cell, row=replace(cell.row, repeat=selection.repeat)) for cell in cells]
    if selection.sanitize:
        cells = [_sanitized(cell) for cell in cells]
    return Plan(cells, list({str(problem): problem for problem in problems}.values()))


def _by_own_names(project: Project, sdks: Sequence[str], scenarios: Sequence[Scenario]) -> list[str]:
    in_rows = {row.sdk for scenario in scenarios for row in scenario.rows}
    return [name if name.lower() in in_rows else project.sdk(name).name for name in sdks]


def _sanitized(cell: Cell) -> Cell:
    """Any other cell keeps its fingerprint."""
    row = replace(cell.row, sanitize=True)
    return replace(cell, row=row) if row.is_sanitized and not cell.row.is_sanitized else cell


def chosen_rows(scenario: Scenario, selection: Selection) -> list[int]:
    def among(wanted: Sequence[str], *names: str | None) -> bool:
        return not wanted or bool(
            {each.lower() for each in wanted} & {name.lower() for name in names if name}
        )

    return [
        number
        for number, row in enumerate(scenario.rows, 1)
        if among(selection.sdks, row.sdk)
        and among(selection.devices, row.need.kind)
        and among(selection.rows, str(number), row.name, row.role)
    ]


def row_cells(
    project: Project,
    scenario: Scenario,
    number: int,
    releases: Sequence[Release],
    catalogue: Catalogue,
    devices: Devices,
) -> list[Cell]:
    """One row's cells for the given releases, whatever the row's own `releases` says."""
    row = scenario.rows[number - 1]
    sdk = project.sdk(row.sdk, scenario.folder)
    compilers = _listed(scenario, number, "compiled_with", sdk, catalogue) if row.compiled_with else []
    models = (
        {device.model for device in devices(row.need.kind) if fits(device, row.need)}
        if row.need.each
        else set()
    )
    return list(expand(scenario, number, sdk, releases, compilers, sorted(models)))


def no_such_row(project: Project, scenarios: Sequence[Scenario], selection: Selection) -> BadInput:
    for sdk in (project.sdk(name, scenarios[0].folder) for name in selection.sdks):
        if sdk.is_package and all(row.sdk != sdk.name for each in scenarios for row in each.rows):
            used = {row.sdk for each in scenarios for row in each.rows}
            return BadInput(f"no row is for the SDK '{sdk.name}'", did_you_mean(sdk.name, used))
    rows = [f"{n} ({row.role}, {row.sdk}, {row.need.kind})" for n, row in enumerate(scenarios[0].rows, 1)]
    hint = (
        f"{scenarios[0].name} has: {', '.join(rows)}."
        if len(scenarios) == 1
        else "`reprogrid list` shows them."
    )
    return BadInput("no row fits --sdk, --row and --device", hint)


def _releases(
    project: Project,
    scenario: Scenario,
    numbers: list[int],
    asked: Sequence[str],
    catalogue: Catalogue,
    unused: set[str],
) -> Iterator[tuple[int, list[Release]]]:
    """A release that is asked for goes to the rows that list it, or if none does, to all of its SDK."""
    rows = {number: scenario.rows[number - 1] for number in numbers}
    for number, row in rows.items():
        sdk = project.sdk(row.sdk, scenario.folder)
        if not asked:
            yield number, _listed(scenario, number, "releases", sdk, catalogue)
            continue
        chosen: dict[str, Release] = {}
        for wanted in asked:
            try:
                found = catalogue.find(sdk, wanted, row.need.kind)
            except (Blocked, Broken) as error:
                found = unlisted([wanted.rpartition("/")[2]], error)
            for release in found:
                unused.discard(wanted)
                listing = [
                    n
                    for n, each in rows.items()
                    if each.sdk == row.sdk and versions.matches(each.releases, release.version)
                ]
                if number in listing or not listing:
                    chosen[release.version] = release
        yield number, sorted(chosen.values(), key=lambda release: versions.sort_key(release.version))


def _listed(scenario: Scenario, number: int, key: str, sdk: Sdk, catalogue: Catalogue) -> list[Release]:
    row = scenario.rows[number - 1]
    specifier = many(getattr(row, key))
    try:
        return catalogue.select(sdk, specifier, row.need.kind)
    except BadInput as error:
        scenario.document.fail(("matrix", number - 1, key), error.cause, error.remedy)
    except (Blocked, Broken) as error:
        return unlisted(specifier, error)


def _no_such_release(
    project: Project, scenario: Scenario, row: Row, wanted: str, catalogue: Catalogue
) -> BadInput:
    if is_path(wanted):
        return NoSuchRelease(
            f"{wanted} is not a wheel of any SDK in the chosen rows, nor lists one",
            "Check the file, or --sdk.",
        )
    hint = catalogue.nearest(project.sdk(row.sdk, scenario.folder), wanted, row.need.kind)
    return NoSuchRelease(f"{row.sdk} has no release '{wanted}'", hint)
