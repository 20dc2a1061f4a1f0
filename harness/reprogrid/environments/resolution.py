"""Choose the files of an environment: the release, and its dependencies as they stood when it came out."""

import re
import sys
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name, canonicalize_version

from reprogrid.environments import uv_tool
from reprogrid.environments.indexes import Indexes
from reprogrid.scenario.model import many
from reprogrid.scenario.package import parse_requirement, pin
from reprogrid.scenario.sdk import Release, Source
from reprogrid.support import cache, digests, versions
from reprogrid.support.errors import Blocked
from reprogrid.support.folders import content_files
from reprogrid.support.tool import ToolResult

# Tried first, then older ones, then newer: the fewer Pythons differ, the more a grid says of the SDK.
PREFERRED_PYTHON = (3, 11)
# Never installed, whatever asks for it.
TELEMETRY = ("openvino-telemetry",)
_NO_CUTOFF = "false"

Package = dict[str, Any]  # as in pylock.toml


@dataclass(frozen=True)
class Lock:
    python: str
    text: str  # a pylock.toml. It holds addresses, so it is never kept
    cutoff: tuple[str, ...]  # uv's options, which a source package's build needs too
    undated: tuple[str, ...] = ()  # neither pinned nor known to be of the release's period

    @cached_property
    def packages(self) -> dict[str, Package]:
        return {each["name"]: each for each in tomllib.loads(self.text).get("packages", [])}

    def edited(self, edit: Callable[[str, str], str]) -> str:
        """Its text, with what `edit` makes of each package's name and table."""
        head, *tables = re.split(r"(?m)^(?=\[\[packages\]\]$)", self.text)
        return head + "".join(edit(name, table) for name, table in zip(self.packages, tables, strict=True))

    @property
    def content(self) -> str:
        """The same wherever the same files are offered."""
        return cache.digest(self.python, {name: _content(each) for name, each in self.packages.items()})

    @property
    def downloads(self) -> dict[str, str]:
        """For each package that comes from an index over the network, a digest of its files."""
        return {
            name: cache.digest(name, _content(each))
            for name, each in self.packages.items()
            if "archive" not in each and any(file.get("url", "").startswith("http") for file in _files(each))
        }

    def size(self, name: str) -> int:
        """Of a package's download, or 0 if the index does not say."""
        return max((file.get("size", 0) for file in _files(self.packages[name])), default=0)

    def uses_local_files(self, sdk: str) -> bool:
        sources = [each for name, each in self.packages.items() if name != canonicalize_name(sdk)]
        return any("directory" in each or "path" in each.get("archive", {}) for each in sources)


@dataclass(frozen=True)
class ResolutionRequest:
    """A release, what must be installed with it, and where that comes from."""

    label: str
    release: Release
    python: str | None
    requires: Sequence[str]
    indexes: Indexes
    get_python: Callable[[str], Path]
    fresh: bool


@dataclass(frozen=True)
class _Question:
    wanted: tuple[str, ...]
    python: str
    binary: tuple[str, ...]
    as_of: str | None
    exempt: Mapping[str, str]  # package -> its own cutoff

    @property
    def cutoff(self) -> tuple[str, ...]:
        own = [f"--exclude-newer-package={name}={date}" for name, date in self.exempt.items()]
        return (f"--exclude-newer={self.as_of}", *own) if self.as_of else ()


def period_end(published: str | None) -> str | None:
    """Dependencies are resolved as of a week after the release's last upload."""
    return (datetime.fromisoformat(published) + timedelta(days=7)).isoformat() if published else None


def wanted(release: Release, requires: Sequence[str]) -> tuple[str, ...]:
    source = release.source
    if release.wheel:
        sdk = f"{source.index} @ {Path(release.wheel).as_uri()}"
    else:  # ==1.0 would also take 1.0+cu121, and prefer it
        local = f"+{source.variant}" if source.variant else ""
        sdk = f"{source.index}==={canonicalize_version(release.version + local, strip_trailing_zero=False)}"
    return (sdk, "numpy", *many(source.requires), *without_excluded(requires, source))


def name_in(line: str) -> str:
    """The package that a requirement names; nothing for a path."""
    return found.name if (found := parse_requirement(line)) else ""


def without_excluded(lines: Iterable[str], source: Source) -> list[str]:
    patterns = [canonicalize_name(each) for each in many(source.exclude)]
    return [line for line in lines if not any(fnmatchcase(name_in(line), each) for each in patterns)]


class Resolver:
    def __init__(self, request: ResolutionRequest, constraints: Sequence[str] = ()) -> None:
        self._constraints = constraints  # on packages that need not be installed
        self._request, self._release, source = request, request.release, request.release.source
        self._excluded = {*TELEMETRY, *(each for each in many(source.exclude) if "*" not in each)}
        self._sdk = str(canonicalize_name(str(source.index)))
        self._refresh = uv_tool.refresh(request.indexes, None if request.fresh else self._sdk)
        self._last = ToolResult(0, "", "")

    def resolve(self) -> Lock:
        """For the first Python for which the period offers everything; failing that, nearly everything."""
        lines, as_of = wanted(self._release, self._request.requires), period_end(self._release.published)
        asked = filter(None, map(parse_requirement, lines[1:]))
        pins = {each.name: version for each in asked if (version := pin(each.specifier))}
        exempt = dict.fromkeys([self._sdk, *pins], _NO_CUTOFF)
        # Small pure-Python dependencies of old releases often had no wheel. The SDK itself always must.
        questions = [
            _Question(lines, candidate, binary, as_of, exempt)
            for binary in ((":all:",), (self._sdk, "numpy"))
            for candidate in _candidates(self._request)
        ]
        for solve in (self._solve, self._solve_beyond_period) if as_of else (self._solve,):
            for question in questions:
                if lock := solve(question):
                    return self._with_undated(self._without_local_builds(lock, pins), as_of, exempt)
        raise uv_tool.failure(
            f"the dependencies of {self._request.label} cannot be met",
            self._last,
            "Check 'requires' and 'python' in the scenario and in sdk.yaml.",
        )

    def _solve(self, question: _Question) -> Lock | None:
        options = ["--format=pylock.toml", "--python-version", question.python, *question.cutoff]
        options += [*self._refresh, *(f"--only-binary={name}" for name in question.binary)]
        files = {"excludes": self._excluded, "constraints": self._constraints}

        def compiled(python: str | Path) -> ToolResult:
            given = [*options, f"--python={python}"]
            return uv_tool.pip_compile(question.wanted, given, self._request.indexes, files)

        result = compiled(sys.executable)
        if "Failed to build" in result.stderr:  # the period's setuptools needs the period's Python
            result = compiled(self._request.get_python(question.python))
        if result.ok:
            self._solved, lock = question, Lock(question.python, result.stdout, question.cutoff)
            # uv takes no patterns, so the names that fit one are known only now.
            unwanted = set(lock.packages) - set(without_excluded(lock.packages, self._release.source))
            if not unwanted - self._excluded:
                return lock
            self._excluded |= unwanted
            return self._solve(question)
        if not re.search("No solution found|Failed to build", result.stderr):
            raise uv_tool.failure(f"cannot resolve {self._request.label}", result)
        self._last = result
        return None

    def _solve_beyond_period(self, question: _Question) -> Lock | None:
        """A pin may need newer packages, and an index may date none. All others stay in the period."""
        if not (lock := self._solve(replace(question, as_of=None))):
            return None
        uploads = [_uploaded(lock.packages[name]) for name in question.exempt if name in lock.packages]
        pins_period = period_end(max(filter(None, uploads), default=None))
        exempt = dict.fromkeys(lock.packages, _NO_CUTOFF)
        for name in sorted(set(exempt) - set(question.exempt)):
            for cutoff in dict.fromkeys(filter(None, (question.as_of, pins_period))):
                if found := self._solve(replace(question, exempt=exempt | {name: cutoff})):
                    lock, exempt[name] = found, cutoff
                    break
        return lock

    def _without_local_builds(self, lock: Lock, pins: Mapping[str, str]) -> Lock:
        """A pin of 1.0 gets 1.0+cu121 only where there is no plain 1.0."""
        for name, package in lock.packages.items():
            public, plus, local = package.get("version", "").partition("+")
            if plus and "+" not in pins.get(name, "+") and local != self._release.source.variant:
                exact = replace(self._solved, wanted=(*self._solved.wanted, f"{name}==={public}"))
                lock = self._solve(exact) or lock
        return lock

    def _with_undated(self, lock: Lock, as_of: str | None, chosen: Mapping[str, str]) -> Lock:
        if self._release.wheel and not as_of:
            return lock  # a new build, whose period is now
        end = datetime.fromisoformat(as_of) if as_of else None

        def is_of_period(package: Package) -> bool:
            uploaded = _uploaded(package)
            return bool(end and uploaded and datetime.fromisoformat(uploaded) <= end)

        indexed = {name: each for name, each in lock.packages.items() if "wheels" in each or "sdist" in each}
        late = [name for name, each in indexed.items() if name not in chosen and not is_of_period(each)]
        return replace(lock, undated=tuple(late))


def _files(package: Package) -> list[dict[str, Any]]:
    return package.get("wheels") or [package[key] for key in ("sdist", "archive") if key in package]


def _uploaded(package: Package) -> str | None:
    times = [file["upload-time"] for file in _files(package) if "upload-time" in file]
    return min(times).isoformat() if times else None


def _content(package: Package) -> object:
    if "directory" in package:
        folder = Path(package["directory"]["path"])
        return digests.of_files({str(name): folder / name for name in content_files(folder)}, folder)
    hashes = [file.get("hashes", {}) for file in _files(package)]
    known = {each.get("sha256") or min(each.values(), default="") for each in hashes}
    return package.get("version"), sorted(known), package.get("vcs", {}).get("commit-id")


def _candidates(request: ResolutionRequest) -> list[str]:
    label, release, python = request.label, request.release, request.python
    if not release.pythons:
        raise Blocked(
            f"{label} has no wheel for this platform", "Choose another release, or another machine."
        )
    if python and python not in release.pythons:
        raise Blocked(
            f"{label} has no wheel for Python {python}", f"Choose from: {', '.join(release.pythons)}."
        )
    return [python] if python else by_preference(release.pythons)


def by_preference(pythons: Sequence[str]) -> list[str]:
    def distance(version: str) -> tuple[bool, int]:
        minor = versions.split(version)[0][1]
        return minor > PREFERRED_PYTHON[1], abs(minor - PREFERRED_PYTHON[1])

    return sorted(pythons, key=distance)
