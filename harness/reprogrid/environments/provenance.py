"""What a build tells of itself: the commit that it was made from, and its date."""

import io
import re
import zipfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO

_HASH = r"([0-9a-f]{7,40})"
# As setuptools-scm, versioneer, PyTorch and OpenVINO write it. Without a label, digits alone are a date.
_IN_VERSION = re.compile(rf"[+.-](?:git\.?|g|commit\.?|sha\.?|(?=\d*[a-f])(?!d\d{{8}}\b)){_HASH}(?![0-9a-z])")
_IN_TEXT = re.compile(
    r"(?:git[_ -]?(?:version|hash|revision|sha|commit)|commit(?:[_ -]?(?:id|hash|sha))?|revisionid|vcs-ref)"
    rf"""_*["']?(?:\s*:\s*[\w| \[\]]+(?==))?(?:\s*=\s*\w*commit\w*)?\s*[:=,/ ]\s*["']?g?{_HASH}\b""",
    re.IGNORECASE,
)
_IN_LIBRARY = re.compile(rf"git-commit-id={_HASH}".encode())  # onnxruntime's get_build_info()
_VERSION_FILE = re.compile(r"(?:[^/]+/){0,2}(?:_*version_*|_*build\w*|_*git\w*|__init__)\.py")
_LIBRARY_FILE = re.compile(r".*onnxruntime_pybind11_state.*\.so")
_LABELS = ("org.opencontainers.image.revision", "org.label-schema.vcs-ref", "vcs-ref")
_DATE = re.compile(
    r"(?<![0-9])(20\d\d)[-_.]?([01]\d)[-_.]?([0-3]\d)(?:[T_-]?([0-2]\d[0-5]\d(?:[0-5]\d)?)\b)?"
)
_NO_DATES = ((), (1980, 1, 1), (2016, 1, 1), (2020, 2, 2))  # as reproducible builds, Poetry and Hatch set it
_CHUNK = 1 << 22

Files = Mapping[str, Callable[[], IO[bytes]]]  # how to open each, by its path in site-packages


def commit_in_version(version: str) -> str | None:
    found = _IN_VERSION.search(version.lower())
    return found[1] if found and not (found[1].isdigit() and date_in(found[1])) else None


def counters(version: str) -> list[int]:
    """The numbers after its +, such as the commits since a tag. The commit itself says nothing of order."""
    local = version.partition("+")[2]
    commit = commit_in_version(f"+{local}")
    return [int(each) for each in re.findall(r"\d{1,18}", local.partition(commit)[0] if commit else local)]


def date_in(text: str) -> datetime | None:
    """The last in a version, a tag or a path, such as 2.3.0.dev20240105."""
    for year, month, day, time in reversed(_DATE.findall(text)):
        with suppress(ValueError):
            return datetime.strptime(f"{year}{month}{day}{time:0<6}", "%Y%m%d%H%M%S")
    return None


def packed_at(wheel: Path) -> tuple[int, ...]:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(wheel) as archive:
        return max((each.date_time for each in archive.infolist()), default=())
    return ()


def built_at(wheel: Path) -> str | None:
    """By its name, its folder's or its files. Copying resets the time of the wheel itself."""
    if named := date_in(wheel.name) or date_in(wheel.parent.name):
        return named.isoformat()
    packed = packed_at(wheel)
    return "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}".format(*packed) if packed[:3] not in _NO_DATES else None


def commit_of_wheel(wheel: Path) -> str | None:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(wheel) as archive:
        return _commit_in({name: partial(archive.open, name) for name in archive.namelist()})
    return None


def commit_of_module(places: Iterable[str]) -> str | None:
    """`places` are an installed module's file or folders."""
    files: dict[str, Callable[[], IO[bytes]]] = {}
    for place in map(Path, places):
        for file in [*place.glob("*"), *place.glob("*/*")] if place.is_dir() else [place]:
            files[str(file.relative_to(place.parent))] = partial(io.FileIO, file)
    with suppress(OSError):
        return _commit_in(files)
    return None


def commit_in_labels(labels: Mapping[str, str]) -> str | None:
    names = [
        *_LABELS,
        *(name for name in labels if re.search(r"commit|revision|git.?sha", name, re.IGNORECASE)),
    ]
    return next((labels[name] for name in names if re.fullmatch(_HASH, labels.get(name, ""))), None)


def _commit_in(files: Files) -> str | None:
    """A package's own files come before those of what it vendors, which lie deeper."""
    modules = sorted(filter(_VERSION_FILE.fullmatch, files), key=lambda name: (name.count("/"), name))
    lone = [name for name in files if name.endswith(".py") and "/" not in name]
    for name in [*(each for each in files if each.endswith(".dist-info/METADATA")), *modules, *lone]:
        with files[name]() as file:
            text = file.read(_CHUNK).decode(errors="replace")
        # A README's change log, or a comment, speaks of other commits.
        text = text.partition("\n\n")[0] if name.endswith("METADATA") else re.sub(r"(?m)#.*", "", text)
        text = text if name.endswith("METADATA") else re.sub(r"https?://\S+", "", text)
        if found := _IN_TEXT.search(text):
            return found[1]
    for name in filter(_LIBRARY_FILE.fullmatch, files):
        with files[name]() as file:
            tail = b""
            while chunk := file.read(_CHUNK):
                if (built := _IN_LIBRARY.search(tail + chunk)) and built.end() < len(tail + chunk):
                    return built[1].decode()
                tail = chunk[-100:]
    return None
