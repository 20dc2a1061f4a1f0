"""A workload on the commits of a repository."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments.commits import Commits
from reprogrid.environments.pins import PYTHON, asked_python
from reprogrid.environments.repository import Repository
from reprogrid.execution.host import Host
from reprogrid.runners.scratch import scratch
from reprogrid.scenario import freeze as freezes
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row
from reprogrid.scenario.project import Project
from reprogrid.scenario.sdk import Release, Sdk, Source
from reprogrid.support.text import one_line
from reprogrid.workloads import checkout_files
from reprogrid.workloads.command import runnable
from reprogrid.workloads.imports import imports_in, needs_of

_PYTHON = re.compile(r"python[\d.]*|pytest|\b(?:pip|uv|tox|nox)\b")
TIMEOUT = 3600  # of one run of a command


@dataclass(frozen=True)
class TwoCommits:
    """What the user has asked for."""

    repository: Repository
    good: str
    bad: str
    build: str | None = None
    python: str | None = None
    packages: Sequence[str] = ()  # to install beside each commit

    @classmethod
    def of(
        cls,
        given: str,
        good: str,
        bad: str,
        build: str | None,
        python: str | None,
        packages: Sequence[str] = (),
    ) -> "TwoCommits":
        repository = Repository(given)
        return cls(
            repository,
            repository.resolve(good),
            repository.resolve(bad),
            build,
            asked_python(python),
            packages,
        )

    def commits(
        self, host: Host, needed: Sequence[str] = (), python: str | None = None, *, with_tests: bool = False
    ) -> Commits:
        return Commits(
            repository=self.repository,
            newest=self.repository.commit(self.bad),
            catalogue=host.catalogue,
            get_python=host.store.python,
            announce=host.observer.doing,
            build=self.build,
            python=self.python or python,
            needed=[*needed, *self.packages],
            runs_its_tests=with_tests,
        )


@dataclass(frozen=True)
class OnCommits:
    cell: Cell  # for any commit
    commits: Commits
    good: str
    bad: str
    runs_its_files: bool = False  # so the commit has a hand in the result, whatever is imported

    def cell_of(self, commit: str) -> Cell:
        return replace(self.cell, release=self.commits.release(commit, self.cell.sdk))


@contextmanager
def command_on_commits(
    asked: TwoCommits,
    command: Sequence[str],
    host: Host,
    project: Project,
    timeout: float | None = None,
    *,
    takes_edits: bool,
) -> Iterator[OnCommits]:
    """With `takes_edits`, the user's version of a file that the command names replaces the commit's."""
    repository, here, sdk = asked.repository, Path.cwd().resolve(), project.sdk(PYTHON)
    words, runs_its_files, with_tests = runnable(tuple(command), here), False, False
    with scratch() as brought:
        if place := checkout_files.place_for(words, repository, asked.bad, here):
            words, files = checkout_files.from_checkout(words, repository.top, here, place)
            edited = repository.uncommitted()
            ends = asked.good, asked.bad
            names = checkout_files.bring(
                files, repository, ends, place, brought, edited if takes_edits else None
            )
            if names:
                host.observer.tell(f"every commit gets your own {one_line(', '.join(names))}")
            if left := [each for each in edited if os.path.relpath(each, place) not in names]:
                host.observer.warn(f"left out the uncommitted changes to {one_line(', '.join(left))}.")
            paths = (os.path.join(place, it) for it in checkout_files.words_in(words) if it not in names)
            runs_its_files = (
                not _PYTHON.fullmatch(words[0])
                or bool({"pytest", "unittest"} & {*words})
                or any(repository.has(asked.bad, os.path.normpath(each)) for each in paths)
            )
            # A C++ project may list gigabytes of packages for its side scripts.
            uses_python = _PYTHON.search(" ".join([*words, asked.build or "python"]))
            with_tests = bool(uses_python or "project" in freezes.pyproject(repository.folder))
        folder = brought if place else here
        cell = Cell(
            scenario=repository.name or "project",
            folder=folder,
            number=1,
            row=Row(sdk=sdk.name, command=words, timeout=timeout or TIMEOUT, env=_outside_of(repository.top)),
            sdk=sdk,
            release=Release(version="", source=Source()),
            in_checkout=place,
        )
        commits = asked.commits(host, _requirements(words, folder, sdk), with_tests=with_tests)
        yield OnCommits(cell, commits, asked.good, asked.bad, runs_its_files)


def _outside_of(top: Path | None) -> dict[str, str]:
    """The user's PYTHONPATH must not lead into their working tree."""
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    kept = [each for each in paths if not (top and Path(each).is_relative_to(top))]
    return {"PYTHONPATH": os.pathsep.join(kept)} if kept != paths else {}


def _requirements(command: Sequence[str], folder: Path, sdk: Sdk) -> list[str]:
    """Of the user's own scripts and their modules, which the project need not depend on."""
    words = checkout_files.words_in(command)
    sources = [code for option, code in pairwise(command) if option == "-c" and _PYTHON.fullmatch(command[0])]
    scripts = [folder / word for word in words if word.endswith(".py") and os.path.isfile(folder / word)]
    for script in scripts:  # which grows
        sources.append(script.read_text(encoding="utf-8", errors="replace"))
        beside = {script.parent / f"{each.top}.py" for each in imports_in(sources[-1])}
        scripts += [each for each in beside if each.is_file() and each not in scripts]
    named = {*words, *(each.top for source in sources for each in imports_in(source))}
    known = needs_of(sources, sdk, {each.stem for each in scripts}).requires
    return [*known, *(each for each in ("numpy", "pytest") if each in named)]
