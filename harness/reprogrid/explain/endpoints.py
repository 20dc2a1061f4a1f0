"""The good and the bad environment of `blame`: from two files to two sets of pins that pass and fail."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from reprogrid.environments import customer
from reprogrid.environments.customer import SETUPTOOLS
from reprogrid.environments.environment import Environment
from reprogrid.environments.pins import PYTHON, Pin, Pinned, Pinner, Pins
from reprogrid.scenario import freeze as freezes
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.freeze import Freeze
from reprogrid.scenario.model import many
from reprogrid.scenario.package import from_pip, parse_requirement
from reprogrid.support.errors import BadInput
from reprogrid.workloads.registry import kind_of

_WITH_VENV = "<=65.5.0"  # the setuptools that `python -m venv` installs, up to Python 3.11

Reading = tuple[Pins, str]  # what a file may stand for, and what to say if that one is taken


@dataclass(frozen=True)
class Endpoints:
    """A file does not tell everything, so each comes as its likeliest reading, and others to fall back on."""

    good: list[Reading]
    bad: list[Reading]
    reinstalled: list[Reading]  # the bad file's pins as they would be installed today
    lacking: tuple[str, ...]  # packages of the good file that cannot be had here
    untested: Mapping[str, str]  # packages that differ and cannot be had here, with the reason


def read(paths: tuple[str, str], python: str | None, cell: Cell, pinner: Pinner) -> Endpoints:
    files = [freezes.read(path, python) for path in paths]
    names = [name for each in files for name in each.packages]
    is_on_index = cell.sdk.recipe.module and any(source.index for source in cell.sdk.recipe.sources)
    if is_on_index and not customer.sdk_package(cell.sdk, names):
        cause = f"neither {paths[0]} nor {paths[1]} lists {cell.sdk.name}"
        raise BadInput(cause, "Check the files, or choose the scenario's row with --sdk.")
    pythons = [python, python] if python else customer.pythons_for(files, pinner)
    files = [freezes.read(path, each) for path, each in zip(paths, pythons, strict=True)]
    wanted = [*many(cell.row.requires), *kind_of(cell.row).requires]
    needed = [line for line in wanted if not ((package := from_pip(line)) and package.name in names)]
    good, bad = (
        customer.read(freeze, each, pinner, pinner.listings.warn, needed)
        for freeze, each in zip(files, pythons, strict=True)
    )
    lacking = {**good.lacking, **bad.lacking}
    untested = {name: why for name, why in lacking.items() if len({_told(each, name) for each in files}) > 1}
    # What only one side can have would look added or removed, so it stays as that side has it.
    held = {
        name: pin
        for name in lacking
        if all(name in each.packages for each in files) and (pin := _own(name, good) or _own(name, bad))
    }
    return Endpoints(
        good=list(_goods({**good.pins, **held}, files[0], pinner)),
        bad=list(_bads({**bad.pins, **held}, files[1], files[0])),
        reinstalled=list(_reinstalled({**bad.pins, **held}, files[1], pinner)),
        lacking=tuple(good.lacking),
        untested=untested,
    )


def _told(freeze: Freeze, name: str) -> tuple[str, str | None] | None:
    package = freeze.packages.get(name)
    return (package.specifier, package.url) if package else None


def _own(name: str, pinned: Pinned) -> Pin | None:
    return None if name in pinned.lacking else pinned.pins.get(name)


def _goods(pins: Pins, freeze: Freeze, pinner: Pinner) -> Iterator[Reading]:
    yield pins, ""
    python = pins[PYTHON].version
    if customer.hides_setuptools(freeze, python) and SETUPTOOLS in pins:
        oldest = next(each.version for each in pinner.releases(SETUPTOOLS) if python in each.pythons)
        old = pinner.newest(SETUPTOOLS, python, _WITH_VENV) or pinner.newest(
            SETUPTOOLS, python, f"=={oldest}"
        )
        if old and old != pins[SETUPTOOLS]:
            yield (
                {**pins, SETUPTOOLS: old},
                f"{freeze} passes only with an older setuptools: {old.version}.",
            )


def _bads(pins: Pins, freeze: Freeze, good: Freeze) -> Iterator[Reading]:
    """A package that the good file lists may be missing in earnest, even if another requires it."""
    yield pins, ""
    if added := [name for name in pins if name in good.packages and name not in freeze.packages]:
        fewer = {name: pin for name, pin in pins.items() if name not in added}
        yield fewer, f"{freeze} fails only as it is written, without {', '.join(added)}."


def _reinstalled(pins: Pins, freeze: Freeze, pinner: Pinner) -> Iterator[Reading]:
    python = pins[PYTHON].version
    newest = pinner.newest(SETUPTOOLS, python) if customer.hides_setuptools(freeze, python) else None
    if newest and newest != pins.get(SETUPTOOLS):
        note = f"{freeze} fails only with today's setuptools, {newest.version}. Check that it has that."
        yield {**pins, SETUPTOOLS: newest}, note


def requirements(pins: Pins, environment: Environment) -> dict[Pin, list[Requirement]]:
    """What each package of an installed environment declares that it needs."""
    folders = Path(environment.python).parents[1].glob("lib/python*/site-packages")
    python = pins[PYTHON].version
    markers = {
        "python_version": python,
        "python_full_version": environment.python_version or python,
        "extra": "",
    }
    found = {}
    for installed in distributions(path=list(map(str, folders))):
        if (pin := pins.get(canonicalize_name(installed.name or ""))) and not pin.own:
            declared = filter(None, map(parse_requirement, installed.requires or ()))
            found[pin] = [each for each in declared if not each.marker or each.marker.evaluate(markers)]
    return found
