"""The builds in a folder or a list, in order. Nothing is installed, pulled or imported."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, Literal

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from reprogrid.environments import images, interpreters, provenance, resolution
from reprogrid.environments.customer import sdk_package
from reprogrid.environments.wheel_tags import pythons_for
from reprogrid.execution.host import Host
from reprogrid.runners.engine import engine
from reprogrid.scenario.cell import Cell
from reprogrid.support import versions
from reprogrid.support.encoding import decode
from reprogrid.support.errors import BadInput, Broken
from reprogrid.support.pasted import without_surroundings
from reprogrid.support.secrets import without_secrets
from reprogrid.support.text import count, one_line

Order = Literal["version", "date", "list"]

_MAX_BYTES = 1 << 20
_IMAGE = re.compile(r"(?:[\w.-]+(?::\d+)?/)?[a-z0-9][\w./-]*(?::\w[\w.-]*)(?:@sha256:\w+)?|\S+@sha256:\w+")
_FORMS = "Give a folder of wheels, or a file with a wheel, a Python or an image (NAME:TAG) on each line."


@dataclass(frozen=True)
class ListedBuild:
    kind: Literal["wheel", "interpreter", "image", "release"]
    location: str  # a full path, an image or a version
    written: str  # as in the list, or within the folder
    version: str | None = None
    package: str = ""
    number: tuple[()] | tuple[int, str] = ()  # a wheel's build tag
    pythons: frozenset[str] = frozenset()
    name: str = ""  # the shortest that tells it from the others
    after_gap: bool = False  # a build for other machines only comes just before it


def read(source: Path, order: Order | None, cell: Cell, host: Host) -> tuple[list[ListedBuild], Order]:
    if source.is_dir() and order == "list":
        raise BadInput(f"{source} is a folder, so it has no order of its own", "Use --order version or date.")
    found = _in_folder(source, cell, host) if source.is_dir() else _in_list(source)
    if not (order or source.is_dir()):
        found = _oldest_first(found, source, cell, host)
    order = order or ("version" if source.is_dir() else "list")
    if order == "version":
        found = [replace(each, version=each.version or installed_version(each, cell)) for each in found]
    ordered = found if order == "list" else (_by_version if order == "version" else _by_date)(found, host)
    usable = _for_this_machine(ordered, cell, host.observer.warn)
    if len(usable) < 2:
        raise BadInput(
            f"{source} has {count(len(usable), 'build')} of {cell.sdk.name} for this machine", _FORMS
        )
    shared = Counter(each.version for each in usable)
    unique = [each.version if each.kind == "wheel" and shared[each.version] == 1 else None for each in usable]
    return [
        replace(each, name=name or each.written) for each, name in zip(usable, unique, strict=True)
    ], order


def installed_version(build: ListedBuild, cell: Cell) -> str | None:
    if build.kind != "interpreter":
        return build.version
    try:
        packages = interpreters.describe(build.location).packages
    except (Broken, OSError):
        return None
    return packages.get(sdk_package(cell.sdk, list(packages)) or "")


def image_facts(name: str, host: Host) -> dict[str, Any]:
    """What the engine knows of an image; nothing if it does not have it."""
    if not (found := images.present(name, host.lab)):
        return {}
    with engine() as api:
        return dict(api.inspect_image(found))


def _in_folder(folder: Path, cell: Cell, host: Host) -> list[ListedBuild]:
    files = [each for each in folder.rglob("*.whl") if each.is_file() and not each.name.startswith("._")]
    wheels = {file: _wheel(file, str(file.relative_to(folder))) for file in sorted(files, key=_naturally)}
    packages = sorted({each.package for each in wheels.values() if each})
    like = [name for name in packages if name.startswith(cell.sdk.name) or name.endswith("-nightly")]
    own = sdk_package(cell.sdk, packages, cell.row.need.kind) or (like[0] if len(like) == 1 else None)
    if others := [name for name in packages if name != own]:
        host.observer.warn(
            f"left out the wheels of {', '.join(others)}, which is not {own or cell.sdk.name}."
        )
    if misnamed := [file.name for file, each in wheels.items() if not each]:
        host.observer.warn(f"left out what is not named as a wheel: {one_line(', '.join(misnamed))}.")
    return [each for each in wheels.values() if each and each.package == own]


def _wheel(file: Path, written: str) -> ListedBuild | None:
    try:
        package, version, number, _ = parse_wheel_filename(file.name)
    except InvalidWheelFilename:
        return None
    pythons = frozenset(pythons_for(file.name))
    return ListedBuild("wheel", os.path.abspath(file), written, str(version), package, number, pythons)


def _in_list(file: Path) -> list[ListedBuild]:
    try:
        if file.suffix == ".whl" or file.stat().st_size > _MAX_BYTES:
            raise BadInput(f"{file} is not a list of builds", _FORMS)
        text = without_surroundings(decode(file.read_bytes(), str(file)))
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}", _FORMS) from None
    found: dict[str, ListedBuild] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if entry := re.sub(r"(?:^|\s)#.*", "", line).strip().strip("'\""):
            build = _entry(entry, file.parent, f"{file}:{number}")
            if found.setdefault(build.location, build) is not build:
                raise BadInput(f"{file}:{number}: {build.written} is listed twice", "Keep one.")
    return list(found.values())


def _entry(entry: str, folder: Path, where: str) -> ListedBuild:
    """A path is relative to the list, or failing that to the working folder."""
    shown, given = one_line(without_secrets(entry), 200), os.path.expanduser(entry.replace("\\", "/"))
    path = next((each for each in (folder / given, Path(given)) if os.path.exists(each)), None)
    if path and path.suffix == ".whl":
        if wheel := _wheel(path, entry):
            return wheel
        raise BadInput(f"{where}: {shown} is not a wheel's name", "Keep the name that its build gave it.")
    if path and os.access(python := path / "bin/python" if path.is_dir() else path, os.X_OK):
        return ListedBuild("interpreter", os.path.abspath(python), entry)
    if versions.is_version(entry) and not entry.endswith(".whl"):
        return ListedBuild("release", entry, entry, entry)
    if not path and _IMAGE.fullmatch(entry) and not entry.endswith(".whl"):
        tag = entry.partition("@")[0].rpartition(":")[2]
        return ListedBuild("image", entry, entry, tag if versions.is_version(tag) else None)
    problem = "is neither a wheel nor a Python" if path else "is no file here, and no image's NAME:TAG"
    raise BadInput(f"{where}: {shown} {problem}", _FORMS)


def _oldest_first(builds: list[ListedBuild], source: Path, cell: Cell, host: Host) -> list[ListedBuild]:
    """`ls -t` and `git log` list the newest first, which would turn a break into a fix."""
    known = [replace(each, version=each.version or installed_version(each, cell)) for each in builds]
    # An image's tag need not be the SDK's version.
    alike = [each for each in known if each.kind != "image"] or known
    clocks: list[Iterable[Any]] = [
        (_version_order(each) for each in alike if each.version),
        map(_named_date, known),
        (provenance.packed_at(Path(each.location)) for each in known if each.kind == "wheel"),
    ]
    for clock in clocks:
        times = [time for time, _ in groupby(filter(None, clock))]
        if len(times) < 2:
            continue
        if all(before > after for before, after in pairwise(times)):
            host.observer.warn(f"{source} has the newest build first, so it is read from the end.")
            return builds[::-1]
        if times[0] > times[-1]:
            raise BadInput(
                f"{source} starts with a later build than it ends with, and is not sorted",
                "Give --order version or date, or --order list if the oldest does come first.",
            )
        break
    return builds


def _by_version(builds: list[ListedBuild], host: Host) -> list[ListedBuild]:
    """Builds of one version go by their dates."""
    if unknown := [each.written for each in builds if not each.version]:
        raise BadInput(f"the version of {unknown[0]} is not known", "Use --order list or date.")
    groups = [list(same) for _, same in groupby(sorted(builds, key=_version_order), _version_order)]
    return [each for same in groups for each in (_by_date(same, host) if len(same) > 1 else same)]


def _version_order(build: ListedBuild) -> tuple[Any, ...]:
    version = str(build.version)
    return _version_key(version.partition("+")[0]), build.number, provenance.counters(version)


def _named_date(build: ListedBuild) -> Any:
    return provenance.date_in(build.version or "") or provenance.date_in(build.written)


def _version_key(version: str) -> tuple[Any, ...]:
    try:
        parsed = Version(version)
    except InvalidVersion:  # an image's tag, such as 24.01-py3
        parsed = Version(".".join(map(str, versions.split(version)[0])))
    return parsed, versions.sort_key(version)[:3]


def _by_date(builds: list[ListedBuild], host: Host) -> list[ListedBuild]:
    """By the best clock that tells them apart. Copying resets a file's time, and some tools fix a wheel's."""

    def made(build: ListedBuild) -> Any:
        if build.kind == "image":
            return image_facts(build.location, host).get("Created")
        return provenance.packed_at(Path(build.location)) if build.kind == "wheel" else None

    def saved(build: ListedBuild) -> Any:
        stat = os.lstat if build.kind == "interpreter" else os.stat  # a venv's Python is a link
        return stat(build.location).st_mtime_ns if build.kind in ("wheel", "interpreter") else None

    read = {clock: [clock(each) for each in builds] for clock in (_named_date, made, saved)}
    clocks = {clock: times for clock, times in read.items() if all(times) and len(set(map(type, times))) == 1}
    if not clocks and len({each.version for each in builds}) > 1:
        raise BadInput("these builds have no dates that can be compared", "Use --order list or version.")
    # The wheels of one build for several Pythons may share a time.
    distinct = len({(each.version, each.number, Path(each.written).parent) for each in builds})
    if saved in clocks and len(set(read[made])) < distinct <= len(set(read[saved])):
        clocks.pop(made, None)
    places = sorted(range(len(builds)), key=lambda n: [times[n] for times in clocks.values()])
    return [builds[n] for n in places]


def _for_this_machine(
    builds: Sequence[ListedBuild], cell: Cell, warn: Callable[[str], None]
) -> list[ListedBuild]:
    """One wheel of each build, and all for one Python as far as they can be."""
    fitting = Counter(py for *_, py in {(b.version, b.number, py) for b in builds for py in b.pythons})
    asked = cell.python or cell.release.source.python
    python = asked or max(resolution.by_preference(list(fitting)), key=fitting.__getitem__, default="")
    alike = defaultdict(list)
    for each in builds:
        alike[each.version, each.number].append(each)
    usable: list[ListedBuild] = []
    gaps, is_after_gap, taken = [], False, set()
    for each in builds:
        same = alike[each.version, each.number]
        offered = {py for other in same for py in other.pythons}
        chosen = (
            python if asked or python in offered else next(iter(resolution.by_preference(list(offered))), "")
        )
        place = (each.version, each.number, Path(each.location).parent)
        if each.kind != "wheel" or (chosen in each.pythons and place not in taken):
            taken.add(place)
            usable.append(replace(each, pythons=each.pythons & {chosen}, after_gap=is_after_gap))
            is_after_gap = False
        elif chosen not in offered:
            gaps.append(str(each.version))
            is_after_gap = True
    if gaps:
        lacking = f"Python {asked} on this machine" if asked else "this machine"
        warn(f"left out the builds with no wheel for {lacking}: {one_line(', '.join(dict.fromkeys(gaps)))}.")
    return usable


def _naturally(file: Path) -> list[Any]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(file))]
