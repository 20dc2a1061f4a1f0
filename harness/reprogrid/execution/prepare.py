"""Build, fetch and check a row's files, once per content."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reprogrid.environments import downloads
from reprogrid.formats.workload import Workload
from reprogrid.scenario.lab import Lab
from reprogrid.scenario.load import FILE_KEYS
from reprogrid.scenario.model import Download, Subject
from reprogrid.support import cache, variables
from reprogrid.support.errors import BadInput, Broken
from reprogrid.support.folders import copy_files
from reprogrid.support.text import one_line
from reprogrid.support.tool import run_tool
from reprogrid.workloads.registry import kind_of

BUILD_TIMEOUT = 900


def prepare(subject: Subject, folder: Path, digest: str, params: Mapping[str, Any], lab: Lab) -> Workload:
    """`digest` is the subject's content digest."""
    origin = folder
    if subject.build:
        digest = cache.digest(digest, params)
        built = cache.area("workloads") / f"build-{digest}"
        cache.entry(built, bool, lambda _: _build(str(subject.build), origin, built / "files", params))
        folder = built / "files"
    files = _files(subject, folder, origin, lab)
    return kind_of(subject).prepare(subject, origin, Workload(key=digest, folder=folder, files=files))


def _build(builder: str, origin: Path, target: Path, params: Mapping[str, Any]) -> bool:
    """The builder runs with reprogrid's own Python, so it has onnx and numpy, in a copy of the folder."""
    target.mkdir()
    copy_files(origin, target)
    script = target / builder if (target / builder).resolve().is_relative_to(target) else origin / builder
    env = variables.allowed() | variables.for_params(params) | {"HOME": str(target.parent)}
    result = run_tool([sys.executable, script], env=env, cwd=target, timeout=BUILD_TIMEOUT)
    if not result.ok:
        failed = Broken if "No space left" in result.stderr else BadInput
        raise failed(
            f"{origin.name}/{builder} failed: {one_line(result.complaint(4), 600)}", "Correct that and rerun."
        )
    return True


def _files(subject: Subject, folder: Path, origin: Path, lab: Lab) -> dict[str, str]:
    files = {}
    for key in FILE_KEYS:
        given = getattr(subject, key)
        if isinstance(given, Download):
            files[key] = str(downloads.fetch(given, lab))
        elif given:
            path = next((each for each in (folder / given, origin / given) if each.exists()), None)
            if path is None:
                raise BadInput(
                    f"{origin.name}/{subject.build} did not write '{given}'",
                    "Write it to the working folder.",
                )
            files[key] = str(path.parent.resolve() / path.name)
        elif subject.build and key in ("inputs", "expected") and (folder / f"{key}.npz").is_file():
            files[key] = str(folder / f"{key}.npz")
    return files
