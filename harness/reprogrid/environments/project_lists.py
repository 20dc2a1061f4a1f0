"""The two environments of a project's upgrade: from two lists of packages, or from two releases of one."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name, parse_wheel_filename

from reprogrid.environments import customer, editable, exact, resolution
from reprogrid.environments.pins import (
    PYTHON,
    PYTHONS,
    Pin,
    Pinned,
    Pinner,
    Pins,
    allowed_pythons,
    minor_of,
    pin_of,
)
from reprogrid.scenario import freeze as freezes
from reprogrid.scenario import lock_files
from reprogrid.scenario.freeze import Freeze
from reprogrid.scenario.package import Package, from_pip, path_in
from reprogrid.scenario.sdk import Release
from reprogrid.support.concurrency import workers
from reprogrid.support.encoding import read_text
from reprogrid.support.errors import BadInput, Broken, Uninstallable

_OWN_LISTS = ("uv.lock", "pylock.toml", "poetry.lock", "requirements.txt")
_MORE_LISTS = (
    "requirements-dev.txt",
    "requirements-test.txt",
    "dev-requirements.txt",
    "requirements_dev.txt",
)


@dataclass(frozen=True)
class Listed:
    """One environment. With a `problem` it cannot be installed, and `pins` has what was asked for."""

    pins: Pins
    notes: tuple[str, ...] = ()
    problem: Broken | None = None


class ProjectLists:
    def __init__(
        self,
        root: Path,
        pinner: Pinner,
        get_python: Callable[[str], Path],
        wheel_of: Callable[[Path, str], Path | None] | None = None,
    ) -> None:
        """`wheel_of` gives what installs a folder of the project on a Python. Default: an editable wheel."""
        self._wheel_of = wheel_of or self._editable
        self._root, self._pinner, self._get_python = root.resolve(), pinner, get_python
        self._settings = freezes.pyproject(self._root)
        table = self._settings.get("project") or self._settings.get("tool", {}).get("poetry", {})
        self._name = canonicalize_name(str(table.get("name", "")))
        self._required = str(self._settings.get("project", {}).get("requires-python", ""))
        self._allowed = allowed_pythons(self._required)

    def of_files(self, given: Sequence[str], python: str | None) -> list[Listed]:
        files = [freezes.read(each, python, strict=True) for each in given]
        pythons = [python] * len(files) if python else self._pythons(files)
        for freeze, each in zip(files, pythons, strict=True):
            if not lock_files.allows(freeze.pythons, each):
                raise BadInput(f"{freeze} is for Python {freeze.pythons}, not {each}", "Change --python.")
        files = [freezes.read(name, each) for name, each in zip(given, pythons, strict=True)]
        # The project is the same on both sides, so it is installed on both if either lists it.
        own = {folder: package for each in files for folder, package in self._own(each, files)}
        files = [self._with_own(freeze, own, each) for freeze, each in zip(files, pythons, strict=True)]
        with workers(len(files) + 1) as pool:
            fetching = pool.submit(self._get_python, pythons[0])
            known = list(pool.map(self._pinner.pin, files, pythons))
            listed = list(pool.map(lambda each, its: self._listed(each, its, files), files, known))
            fetching.exception()  # only waits: the install reports a failure
            return listed

    def of_releases(
        self, name: str, releases: Sequence[Release], python: str | None, needed: Sequence[str] = ()
    ) -> list[Listed]:
        """What the project asks for, with each release. Another package differs only where it must."""
        fitting = [each for each in self._allowed if all(each in its.pythons for its in releases)]
        if name == PYTHON:
            pythons = [str(minor_of(each.version)) for each in releases]
        else:
            told = self._told()
            shared = python or (told if told in fitting else next(iter(fitting), None))
            pythons = [shared or resolution.by_preference(each.pythons or PYTHONS)[0] for each in releases]
        wanted, preferred, known = self._wanted(pythons[0], needed)
        date = resolution.period_end(
            min((each.published for each in releases if each.published), default=None)
        )

        def solved(side: int, preferred: Sequence[str], dates: Sequence[str | None]) -> Listed:
            pin = Pin(PYTHON, pythons[side]) if name == PYTHON else _pin_of(name, releases[side])
            fixed = {each: its for each, its in known.items() if its.url} | {name: pin}
            return self._solved(wanted, fixed, pythons[side], preferred, dates)

        first = solved(0, preferred, [None] if preferred else [date, None])
        second = solved(1, _as_preferred(first.pins) or preferred, [None])
        if not (first.problem or second.problem) and _moved(first.pins, second.pins, name):
            again = solved(0, _as_preferred(second.pins), [None])
            first = first if again.problem or _moved(again.pins, second.pins, name) else again
        if not (first.problem or second.problem) and (moved := _moved(first.pins, second.pins, name)):
            note = f"No one version of {', '.join(moved)} suits both releases of {name}, so that changes too."
            second = replace(second, notes=(note,))
        return [first, second]

    def of_project(
        self, python: str, own: Pins, needed: Sequence[str], date: str | None, *, with_tests: bool
    ) -> Listed:
        """What it pins, or else that day's packages. `with_tests` adds what it lists for those."""
        wanted, preferred, known = self._wanted(python, needed)
        if not with_tests:
            wanted = [*self._settings.get("project", {}).get("dependencies", ()), *needed]
        fixed = {name: pin for name, pin in known.items() if pin.url and (with_tests or pin.own)}
        return self._solved(
            wanted, {**fixed, **own}, python, preferred, [None] if preferred else [date, None]
        )

    def python(self, suitable: Sequence[str]) -> str:
        """The one that the project tells, or one that it allows, and if possible a suitable one."""
        return self._told() or next((each for each in self._allowed if each in suitable), self._allowed[0])

    def requirements(self, python: str | None, needed: Sequence[str] = ()) -> list[str]:
        """For an environment that another installer makes."""
        wanted, preferred, known = self._wanted(python or self._allowed[0], needed)
        pinned = {resolution.name_in(each) for each in preferred}
        rest = [each for each in wanted if resolution.name_in(each) not in {*pinned, *known}]
        return [*rest, *preferred, *(each.line for each in known.values() if each.url)]

    def _solved(
        self,
        wanted: Sequence[str],
        fixed: Pins,
        python: str,
        preferred: Sequence[str],
        dates: Sequence[str | None],
    ) -> Listed:
        lines = [each.line for name, each in fixed.items() if name != PYTHON]
        for date in dates:
            try:
                lock = exact.solve(
                    ", ".join(f"{each.name} {each.version}" for each in fixed.values()) or "the project",
                    [*wanted, *lines],
                    python,
                    self._pinner.listings.indexes,
                    exact.as_of(date, fixed),
                    overrides=lines,
                    preferred=[each for each in preferred if resolution.name_in(each) not in fixed],
                )
                return Listed(self._pinner.pins_in(lock, fixed))
            except Uninstallable as error:
                problem = error
        return Listed({**fixed, PYTHON: Pin(PYTHON, python)}, problem=problem)

    def _wanted(self, python: str, needed: Sequence[str]) -> tuple[list[str], list[str], Pins]:
        """Requirements, the versions that the project has pinned, and the packages that have an address."""
        names = [name for name in _OWN_LISTS if (self._root / name).is_file()][:1]
        files = [freezes.read(self._root / name, python, strict=True) for name in names]
        if not any(each.is_lock for each in files):
            more = [self._root / name for name in _MORE_LISTS if (self._root / name).is_file()]
            files += [freezes.read(path, python, strict=True) for path in more]
        is_locked = any(each.is_lock for each in files)
        own = {folder: package for each in files for folder, package in self._own(each, files)}
        if not is_locked and ("build-system" in self._settings or (self._root / "setup.py").is_file()):
            own.setdefault(self._root, Package(self._name, implied=True))
        files = [self._with_own(each, own, python) for each in files or [Freeze(self._root, {})]]
        listed = [each for freeze in files for each in freeze.packages.values()]
        at_address = [
            replace(each, packages={n: p for n, p in each.packages.items() if p.url}) for each in files
        ]
        pinned = [self._pinner.pin(each, python) for each in at_address]
        for note in (note for each in pinned for note in each.notes):
            self._pinner.listings.warn_once(note)
        known = _marked({n: pin for each in pinned for n, pin in each.pins.items() if n != PYTHON}, listed)
        wanted = [replace(each, specifier="") if each.version else each for each in listed if not each.url]
        lines = [*(each.requirement for each in wanted), *needed]
        lines += [] if is_locked else _declared(self._settings, self._name)
        return lines, [f"{each.name}=={each.version}" for each in wanted if each.version], known

    def _editable(self, folder: Path, python: str) -> Path:
        return editable.wheel_of(self._root, folder, self._get_python(python), self._pinner.listings.indexes)

    def _told(self) -> str | None:
        """By the file that uv and pyenv read."""
        file = self._root / ".python-version"
        words = read_text(file, 1 << 20, "Give --python.").split() if file.is_file() else []
        return next((minor for each in words if (minor := minor_of(each)) in PYTHONS), None)

    def _pythons(self, files: Sequence[Freeze]) -> list[str]:
        told = self._told()
        files = [
            replace(each, python=each.python or told)
            if told and lock_files.allows(each.pythons, told)
            else each
            for each in files
        ]
        return customer.pythons_for(
            [replace(it, pythons=it.pythons or self._required) for it in files], self._pinner
        )

    def _own(self, freeze: Freeze, files: Sequence[Freeze]) -> Iterator[tuple[Path, Package]]:
        """The folders of the project that a list names, by their path or by the project's name."""
        for package in (*freeze.packages.values(), *freeze.unnamed):
            if package.name and package.name == self._name:
                # Two releases of it from an index are an upgrade like any other.
                others = [each.packages.get(package.name) or package for each in files]
                is_release = all(not each.url or each.url.endswith(".whl") for each in others)
                if not (is_release and len({(each.version, each.url) for each in others}) > 1):
                    yield self._root, package
            elif (folder := self._folder(package, freeze)) and folder.is_relative_to(self._root):
                yield folder, package

    def _folder(self, package: Package, freeze: Freeze) -> Path | None:
        if not package.url or (path := path_in(package.url)) is None:
            return None
        # pip starts from the current folder, and a lock from its own, unless it is a copy kept elsewhere.
        starts = [freeze.path.parent, self._root][:: 1 if freeze.is_lock else -1]
        found = (Path(os.path.realpath(start / path)) for start in starts)
        return next(
            (it for it in found if (it / "pyproject.toml").is_file() or (it / "setup.py").is_file()), None
        )

    def _with_own(self, freeze: Freeze, own: Mapping[Path, Package], python: str) -> Freeze:
        """With a wheel in the place of each of those folders."""
        packages, notes = dict(freeze.packages), list(freeze.notes)
        for folder, package in own.items():
            packages.pop(package.name, None)
            try:
                if not (wheel := self._wheel_of(folder, python)):
                    continue
            except Uninstallable as error:
                if not package.implied:
                    raise
                notes.append(f"The project itself is not installed: {error.cause}")
                continue
            name, version, _, _ = parse_wheel_filename(wheel.name)
            packages[name] = Package(name, str(version), extras=package.extras, url=wheel.as_uri(), own=True)
        unnamed = tuple(each for each in freeze.unnamed if self._folder(each, freeze) not in own)
        return replace(freeze, packages=packages, unnamed=unnamed, notes=tuple(notes))

    def _listed(self, freeze: Freeze, known: Pinned, files: Sequence[Freeze]) -> Listed:
        """A package that cannot be had here is left out or replaced only if the upgrade is still tried."""
        hidden = {
            name: "the index has only another build of it"
            for name, it in freeze.packages.items()
            if name in known.pins
            and known.pins[name].stands_in_for(it)
            and any(_is_another_build(it, each.packages.get(name, it)) for each in files)
        }
        known = replace(known, lacking={**known.lacking, **hidden})
        asked = [freeze.packages[name] for name in known.lacking if name not in resolution.TELEMETRY]
        changed = [it for it in asked if any(each.packages.get(it.name) != it for each in files)]
        notes = (*freeze.all_notes, *known.notes)
        if changed:
            first = changed[0]
            cause = f"{first.where}: {first} cannot be installed, since {known.lacking[first.name]}"
            problem = Uninstallable(
                cause, "Add an index that has it to your pip or uv settings, or give --python."
            )
            pins = {each.name: Pin(each.name, each.version or str(each)) for each in changed}
            return Listed({**known.pins, **pins}, freeze.all_notes, problem)
        try:
            pinned = self._pinner.complete(freeze, known)
        except Uninstallable as error:
            return Listed(known.pins, notes, error)
        return Listed(
            _marked(pinned.pins, list(freeze.packages.values())), (*freeze.all_notes, *pinned.notes)
        )


def _is_another_build(one: Package, other: Package) -> bool:
    """They differ in more than the release: in a label such as +cu121, or only in their address."""
    (release, _, label), (other_release, _, other_label) = (
        str(it.version).partition("+") for it in (one, other)
    )
    return label != other_label or (release == other_release and one.url != other.url)


def _marked(pins: Pins, packages: Sequence[Package]) -> dict[str, Pin]:
    own = {each.name for each in packages if each.own}
    return {name: replace(pin, own=name in own) for name, pin in pins.items()}


def _pin_of(name: str, release: Release) -> Pin:
    if release.wheel:
        return Pin(name, release.version, Path(release.wheel).as_uri(), address=release.wheel)
    return pin_of(name, release)


def _as_preferred(pins: Pins) -> list[str]:
    return [f"{name}=={pin.version}" for name, pin in pins.items() if name != PYTHON and not pin.url]


def _moved(one: Pins, other: Pins, name: str) -> list[str]:
    return sorted(each for each in one.keys() & other.keys() - {name} if one[each] != other[each])


def _declared(settings: Mapping[str, Any], name: str) -> list[str]:
    """Its dependencies, and the extras and groups that tests usually need."""
    project = settings.get("project", {})
    lines = list(project.get("dependencies", ()))
    tables = [project.get("optional-dependencies", {}), settings.get("dependency-groups", {})]
    wanted = ["dev", "test", "tests", "testing"]
    for key in wanted:  # which grows
        for each in (each for table in tables for each in table.get(key, ())):
            package = from_pip(each) if isinstance(each, str) else None
            if package and package.name != name:
                lines.append(each)
            else:
                more = package.extras if package else each.values() if isinstance(each, dict) else ()
                wanted += [its for its in more if its not in wanted]
    return lines
