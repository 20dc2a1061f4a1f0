"""Commits as releases. A Python project's is its wheel, and any other's is what a command builds."""

import os
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace
from packaging.utils import canonicalize_name, parse_wheel_filename

from reprogrid.environments import resolution, uv_tool
from reprogrid.environments.catalogue import Catalogue
from reprogrid.environments.customer import release_of
from reprogrid.environments.environment import Announce
from reprogrid.environments.pins import PYTHON, PYTHONS, Pin, Pinner
from reprogrid.environments.project_lists import Listed, ProjectLists
from reprogrid.environments.repository import Commit, Repository
from reprogrid.scenario import freeze as freezes
from reprogrid.scenario.sdk import Checkout, Release, Sdk
from reprogrid.support import cache, digests
from reprogrid.support.concurrency import Once
from reprogrid.support.errors import BadInput, Broken, Uninstallable
from reprogrid.support.folders import first_bytes
from reprogrid.support.tool import PATIENCE, ToolResult

_SCRIPTS = (".sh", ".py", ".cmake", ".mk", ".patch", ".diff")
_TOOLS = {"pip": r"\bpip3?\b", "setuptools": r"setup\.py|no-build-isolation"}  # no environment has them


@dataclass(kw_only=True)
class Commits:
    """Every commit gets the Python and the dependencies of one day, so that only the commits differ."""

    repository: Repository
    newest: Commit
    catalogue: Catalogue
    get_python: Callable[[str], Path]
    announce: Announce
    build: str | None = None
    python: str | None = None
    needed: Sequence[str] = ()  # requirements besides the project's
    runs_its_tests: bool = False  # so it gets all that the project lists, and not only what it depends on
    _once: Once = field(default_factory=Once)

    def commit(self, commit: str) -> Commit:
        """From now on, the catalogue finds it by its name."""
        found = self._once(commit, lambda: self.repository.commit(commit))
        self.catalogue.named[found.name] = lambda sdk: self.release(commit, sdk)
        return found

    def release(self, commit: str, sdk: Sdk) -> Release:
        """A commit that does not build becomes a release that says so."""
        found, (listed, name) = self.commit(commit), self._prepared(commit)
        release = release_of(listed.pins, sdk).failing_with(listed.problem)
        scripts = {name: file for name, file in self._scripts().items() if self._is_foreign(name, commit)}
        recipe = commit, self.repository.project, self.build, digests.of_files(scripts, "build")
        return replace(
            release,
            version=found.name,
            built=datetime.fromisoformat(found.date).astimezone(UTC).isoformat(),
            digest=cache.digest(release.digest, recipe),
            checkout=Checkout(str(self.repository.folder), commit, name, self.build, scripts),
        )

    def package(self, commit: str) -> str:
        return self._prepared(commit)[1]

    def dependencies(self, commit: str) -> dict[str, Pin]:
        return {name: pin for name, pin in self._prepared(commit)[0].pins.items() if not pin.own}

    def failure_note(self, commit: str) -> Path:
        """Exists if the commit did not build when it was last tried."""
        key = cache.digest(commit, self.repository.project, self.build, self.python)
        return cache.area("notes") / f"unbuilt-{key}"

    def _prepared(self, commit: str) -> tuple[Listed, str]:
        """Its environment's packages, and the project's name."""

        def prepare() -> tuple[Listed, str]:
            name = str(
                canonicalize_name(re.sub(r"[\W_]+", "-", self.repository.name).strip("-") or "project")
            )
            if not self.python and commit != self.newest.hash:
                self._prepared(self.newest.hash)
            with tempfile.TemporaryDirectory(prefix="reprogrid-build-") as scratch:
                try:
                    root = self.repository.check_out(
                        commit, Path(scratch).resolve(), self.catalogue.warn_once
                    )
                    return self._listed(self.commit(commit), root, name)
                except (Broken, BadInput) as error:  # a list of its own may be at fault
                    problem = error if isinstance(error, Broken) else Uninstallable(error.cause, error.remedy)
                    return Listed({PYTHON: Pin(PYTHON, self.python or "3.11")}, problem=problem), name

        return self._once(("prepared", commit), prepare)

    def _listed(self, commit: Commit, root: Path, name: str) -> tuple[Listed, str]:
        if not root.is_dir():
            raise Uninstallable(f"{commit.name} has no {self.repository.project}")

        def wheel_of(folder: Path, python: str) -> Path | None:
            return None if self.build else self._wheel(commit, root, folder, python)

        pinner, settings = Pinner(self.catalogue), freezes.pyproject(root)
        lists = ProjectLists(root, pinner, self.get_python, wheel_of)
        # Each Python has come out a year after the last, and wheels for it in the year after that.
        newest = min(max(int(self.newest.date[:4]) - 2012, 6), resolution.PREFERRED_PYTHON[1])
        python = self.python = self.python or lists.python(PYTHONS[: newest - 5])
        name, own = str(canonicalize_name(str(settings.get("project", {}).get("name", name)))), {}
        if ("build-system" in settings or (root / "setup.py").is_file()) and (
            wheel := wheel_of(root, python)
        ):
            name, version, _, _ = parse_wheel_filename(wheel.name)
            own[str(name)] = Pin(name, str(version), wheel.as_uri(), own=True)
        tools = [tool for tool, sign in _TOOLS.items() if re.search(sign, self.build or "")]
        needed = [each for each in self.needed if resolution.name_in(each) != name]
        needed += [tool for tool in tools if pinner.newest(tool, python)]
        if "setuptools" in tools:
            needed += settings.get("build-system", {}).get("requires", ())
        date = resolution.period_end(self.newest.date)
        listed = lists.of_project(python, own, needed, date, with_tests=self.runs_its_tests)
        # If another package needs this one, the index's build of it would run in place of the commit.
        pins = {each: pin for each, pin in listed.pins.items() if each != name or pin.own or each == PYTHON}
        return Listed(pins, problem=listed.problem), name

    def _wheel(self, commit: Commit, root: Path, folder: Path, python: str) -> Path:
        inside = os.path.normpath(self.repository.project / folder.relative_to(root))
        place = cache.area("workloads") / f"commit-{cache.digest(commit.hash, commit.name, inside, python)}"

        def build(_: Path) -> str:
            command = ["build", "--wheel", "--python", str(self.get_python(python)), "-o", ".", str(folder)]
            with self.announce(f"building {commit}"):
                result = uv_tool.uv(command, place, self.catalogue.indexes, quiet=False, timeout=PATIENCE)
            if not result.ok:
                remedy = "If `pip wheel .` is not how to build it, give --build."
                # A compiler's first error says most, and long tracebacks follow it.
                said = re.findall(r"(?m)^(?:.*(?:error|Error|ERROR)\b:|  cause:).*", result.stderr)
                told = "\n".join(dict.fromkeys([*said[:2], *said[-1:]])) or result.stderr
                raise uv_tool.failure(
                    f"cannot build {commit.name}", ToolResult(result.status, "", told), remedy
                )
            return next(place.glob("*.whl")).name

        name = self._once(place, lambda: cache.entry(place, str, build, lambda it: (place / it).is_file()))
        return place / name

    def _scripts(self) -> dict[str, str]:
        """The files of this machine that the build command runs, each by the name that it is given there."""
        words = re.findall(r"[^\s'\";&|()=<>]+", self.build or "")
        files = {word: os.path.abspath(os.path.expanduser(word)) for word in words}
        top, folder = self.repository.top, self.repository.folder
        return {
            os.path.relpath(file, folder) if top and Path(word).is_relative_to(top) else word: file
            for word, file in files.items()
            if os.path.isfile(file)
            and (file.endswith(_SCRIPTS) or (word[0] in "./~" and first_bytes(file, 2) == b"#!"))
        }

    def _is_foreign(self, script: str, commit: str) -> bool:
        return not self.repository.has(commit, os.path.normpath(Path(self.repository.project, script)))
