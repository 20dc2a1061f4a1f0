"""From the packages that a customer's file names to those that can be installed here."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_version

from reprogrid.environments import exact, resolution, uv_tool
from reprogrid.environments.listings import Listings
from reprogrid.environments.wheel_tags import fitting_wheels, pythons_for
from reprogrid.scenario import lock_files
from reprogrid.scenario.freeze import Freeze
from reprogrid.scenario.package import Package, path_in
from reprogrid.scenario.sdk import Release, Sdk, SdkFile, Source
from reprogrid.support import cache, digests, versions
from reprogrid.support.concurrency import Once, workers
from reprogrid.support.errors import BadInput, Broken, NotOnIndex, Uninstallable
from reprogrid.support.folders import content_files, copy_files
from reprogrid.support.secrets import without_secrets
from reprogrid.support.text import one_line

PYTHON = "python"  # among the pins, as if it were a package
PYTHONS = tuple(f"3.{minor}" for minor in range(6, 16))
_LISTINGS_AT_ONCE = 8
_OTHER_HASH = "{} does not have the hash that the list gives"


@dataclass(frozen=True)
class Pin:
    name: str
    version: str
    url: str | None = field(default=None, repr=False)  # it may hold a password
    pythons: tuple[str, ...] = field(default=(), compare=False)  # with a wheel; empty if it needs none
    guessed: bool = field(default=False, compare=False)  # the file does not give this version
    address: str = field(default="", compare=False)  # `url` as the file has it, and safe to show
    own: bool = field(default=False, compare=False)  # the user's project

    @property
    def line(self) -> str:
        """=== since ==1.0 would also take 1.0+cu121, and prefer it."""
        return f"{self.name} @ {self.url}" if self.url else f"{self.name}==={self.version}"

    @property
    def requirement(self) -> str:
        """For the user to write."""
        return f"{self.name} @ {self.address}" if self.url else f"{self.name}=={self.version}"

    def stands_in_for(self, package: Package) -> bool:
        """The index's release, where the file names another build of it."""
        return self.guessed or bool(package.url and not self.url)

    def fits(self, python: str) -> bool:
        return not self.pythons or python in self.pythons


Pins = Mapping[str, Pin]  # a whole environment, by name


@dataclass(frozen=True)
class Pinned:
    pins: Pins
    lacking: Mapping[str, str]  # each package of the file that cannot be had here, with the reason
    date: str | None  # of its newest package: the environment is no older
    notes: tuple[str, ...]


def lines_of(pins: Pins) -> tuple[str, ...]:
    return tuple(pins[name].line for name in sorted(pins) if name != PYTHON)


def pin_of(name: str, release: Release, *, guessed: bool = False) -> Pin:
    return Pin(name, release.version, None, release.pythons, guessed)


def minor_of(python: str | None) -> str | None:
    return versions.minor(python) if python else None


def allowed_pythons(specifier: str) -> list[str]:
    """The preferred one first. All, if it allows none of them."""
    return resolution.by_preference(
        [each for each in PYTHONS if lock_files.allows(specifier, each)] or PYTHONS
    )


def asked_python(given: str | None) -> str | None:
    """What --python says."""
    if given and not (re.fullmatch(r"[\d.]+", given) and minor_of(given) in PYTHONS):
        raise BadInput(
            f"--python {given} is not one of {PYTHONS[0]} to {PYTHONS[-1]}", "Give one such as 3.11."
        )
    return minor_of(given)


class Pinner:
    def __init__(self, listings: Listings) -> None:
        self.listings, self._once = listings, Once()

    def releases(self, name: str, *, refresh: bool = False) -> list[Release]:
        """Of any package of the index, oldest first."""

        def listed() -> list[Release]:
            package = Sdk(name, Path(), SdkFile(sources=(Source(index=name),)))
            try:
                return self.listings.releases(package, refresh=refresh)
            except NotOnIndex:
                return []

        return self._once((name, refresh), listed)

    def misfits(self, freeze: Freeze) -> dict[str, int]:
        """For each Python, the preferred one first, how many of the file's packages have no wheel."""
        named = [each for each in freeze.packages.values() if not each.url]
        with workers(_LISTINGS_AT_ONCE) as pool:
            found = [pin_of("", each) for each in pool.map(self._release, named) if each]
        return {py: sum(not pin.fits(py) for pin in found) for py in allowed_pythons(freeze.pythons)}

    def pin(self, freeze: Freeze, python: str) -> Pinned:
        """The packages whose version the file gives. `complete` adds the others."""
        pins, lacking, notes = {PYTHON: Pin(PYTHON, python)}, {}, []
        with workers(_LISTINGS_AT_ONCE) as pool:
            answers = list(pool.map(lambda each: self._pin(each, python, freeze), freeze.packages.values()))
        for package, found in zip(freeze.packages.values(), answers, strict=True):
            if isinstance(found, str):
                lacking[package.name] = found
                notes.append(f"{package.where}: left out {package}, since {found}.")
            elif found:
                pins[package.name] = found
                if found.stands_in_for(package):
                    notes.append(
                        f"{package.where}: {package} cannot be had; taking the index's {found.version}."
                    )
        if any(each.conda for each in freeze.packages.values()):
            notes.append(f"{freeze}: the index's wheels stand in for the packages that conda built.")
        listed = [self._release(each) for each in freeze.packages.values() if not each.url]
        date = max((each.published for each in listed if each and each.published), default=None)
        return Pinned(pins, lacking, date, tuple(notes))

    def complete(self, freeze: Freeze, known: Pinned, extra: Sequence[str] = ()) -> Pinned:
        """With what the file leaves open or leaves out, as it was when its newest package came out."""
        if freeze.is_lock and not extra:
            return known
        named = [each for each in freeze.packages.values() if each.name not in known.lacking]
        loose = [each.requirement for each in named if each.name not in known.pins]
        with_extras = {each.name: each.requirement.removesuffix(each.specifier) for each in named}
        lines = [
            with_extras.get(name, name) + pin.line.removeprefix(name)
            for name, pin in known.pins.items()
            if name != PYTHON
        ]
        python, problems = known.pins[PYTHON].version, []
        # No other file may stand in for one whose hash the list gives.
        excluded = [it for it in known.lacking if freeze.packages[it].hashes or not self._has_any(it, python)]
        for date in dict.fromkeys([known.date, None]):
            try:
                lock = exact.solve(
                    str(freeze),
                    [*lines, *loose, *extra],
                    python,
                    self.listings.indexes,
                    exact.as_of(date, known.pins),
                    overrides=lines,
                    excluded=excluded,
                    constraints=[each.name + each.specifier for each in freeze.constraints],
                )
            except Uninstallable as problem:
                problems.append(problem)
                continue
            found = self.pins_in(lock, known.pins)
            added = [f"{name} {pin.version}" for name, pin in found.items() if name not in known.pins]
            when = f"as of {date[:10]}, its newest package's day" if date else "today's"
            note = f"{freeze} does not pin all that is needed. Added, {when}: {', '.join(added)}."
            return replace(known, pins=found | dict(known.pins), notes=(*known.notes, *[note][: len(added)]))
        if loose or extra:
            raise problems[0]
        note = f"{freeze} may lack packages that its own require: {problems[0].cause}"
        return replace(known, notes=(*known.notes, note))

    def pins_in(self, lock: resolution.Lock, known: Pins) -> dict[str, Pin]:
        found = {PYTHON: Pin(PYTHON, lock.python)}
        for name, package in lock.packages.items():
            version = package.get("version", "")
            if name in known and (known[name].url or _is_same(known[name].version, version)):
                found[name] = known[name]
            else:
                release = self._release(Package(name, version))
                found[name] = Pin(name, version, None, release.pythons if release else (), guessed=True)
        return found

    def newest(self, name: str, python: str, allowed: str = "", date: str | None = None) -> Pin | None:
        fitting = [
            each
            for each in self.releases(name)
            if not each.by_name_only
            and python in each.pythons
            and SpecifierSet(allowed).contains(each.version)
            and (each.published or "") <= (date or "9")
        ]
        return pin_of(name, fitting[-1], guessed=True) if fitting else None

    def _has_any(self, name: str, python: str) -> bool:
        return any(python in each.pythons for each in self.releases(name))

    def _release(self, package: Package) -> Release | None:
        """That version, or failing that its public one: 2.1.0 for 2.1.0+cu121."""
        if not package.version or not self.releases(package.name):
            return None
        for refresh in (False, True):
            for version in dict.fromkeys([package.version, package.version.partition("+")[0]]):
                for release in self.releases(package.name, refresh=refresh):
                    if _is_same(release.version, version):
                        return release
            if self.listings.is_offline:
                break
        return None

    def _pin(self, package: Package, python: str, freeze: Freeze) -> Pin | str | None:
        """Text says why it cannot be had. None leaves its version to be chosen."""
        if package.name in resolution.TELEMETRY:
            return "it reports to its maker"
        if package.url:
            if not _has_hash(_on_disk(package.url, freeze), package.hashes):
                return _OTHER_HASH.format("that file")
            if pin := self._from_address(package, python, freeze):
                return pin
            # An index's package of that name would be a stranger's, unless a wheel's name vouches for it.
            if package.editable or freeze.is_lock or not package.version:
                return "it cannot be installed from there"
        release = self._release(package)
        wheels = [each for each in package.wheels if python in pythons_for(each.name)]
        locked = {each.sha256 for each in wheels if each.sha256}.union(package.hashes)
        fitting = fitting_wheels(release, [python]) if release else {}
        # Anyone may publish a package under the name and version of a private one.
        is_another = bool(fitting and locked and locked.isdisjoint(fitting.values()))
        is_listed = release and _is_same(release.version, str(package.version))
        for wheel in (each for each in wheels if each.address):
            is_here = (path := _on_disk(wheel.address, freeze)) is not None
            if not _has_hash(path, [wheel.sha256] if wheel.sha256 else ()):
                return _OTHER_HASH.format(wheel.name)
            url = wheel.address + f"#sha256={wheel.sha256}" * bool(wheel.sha256 and not is_here)
            if (is_here or is_another or not is_listed) and (
                pin := self._from_address(replace(package, url=url), python, freeze)
            ):
                return pin
        if is_another:
            return _OTHER_HASH.format(f"the index's wheel of {'that version' if is_listed else 'it'}")
        if not self.releases(package.name):
            return "the index has no such package"
        if not package.version:
            is_usable = self._has_any(package.name, python) or self._resolves([package.requirement], python)
            return None if is_usable else "it has no build for this platform"
        if not release:
            return "the index does not have that version"
        pin = pin_of(package.name, release, guessed=not _is_same(release.version, package.version))
        if not pin.fits(python):
            return f"it has wheels for Python {', '.join(pin.pythons)}, and none for {python}"
        return (
            pin if pin.pythons or self._resolves([pin.line], python) else "it has no build for this platform"
        )

    def _from_address(self, package: Package, python: str, freeze: Freeze) -> Pin | str | None:
        url = str(package.url)
        if path := _on_disk(url, freeze):
            if not path.exists():
                return None
            url = (_copy_of(path) if path.is_dir() else path.resolve()).as_uri()
        # uv's cache may hold an earlier file from that address.
        for options in ([], uv_tool.refresh(self.listings.indexes, package.name)):
            try:
                found = self._solve([f"{package.name} @ {url}"], python, *options).packages[package.name]
            except Broken:
                return None
            if path or not (package.hashes and "archive" in found):
                break
            if (sha256 := found["archive"].get("hashes", {}).get("sha256")) in package.hashes:
                # uv checks this when it installs, by when the address may give another file.
                url += "" if f"sha256={sha256}" in url else f"{'&' if '#' in url else '#'}sha256={sha256}"
                break
        else:
            return _OTHER_HASH.format("that file")
        version = found.get("version") or package.version
        address = without_secrets(str(package.url))
        return Pin(package.name, version or one_line(address, 120), url, address=address)

    def _resolves(self, lines: Iterable[str], python: str) -> bool:
        try:
            return bool(self._solve(lines, python))
        except Uninstallable:
            return False

    def _solve(self, lines: Iterable[str], python: str, *options: str) -> resolution.Lock:
        return exact.solve("a package", lines, python, self.listings.indexes, ["--no-deps", *options])


def _on_disk(address: str, freeze: Freeze) -> Path | None:
    """None for an address on a network."""
    path = path_in(address)
    return None if path is None else freeze.revision.on_disk(freeze.path.parent / path)


def _has_hash(path: Path | None, allowed: Sequence[str]) -> bool:
    return not (allowed and path and path.is_file()) or digests.sha256(path) in allowed


def _is_same(one: str, other: str) -> bool:
    return canonicalize_version(one) == canonicalize_version(other)


def _copy_of(project: Path) -> Path:
    """Building a project writes into its folder."""
    files = {str(name): project / name for name in content_files(project)}
    return cache.files(f"project-{digests.of_files(files, project)}", lambda it: copy_files(project, it))
