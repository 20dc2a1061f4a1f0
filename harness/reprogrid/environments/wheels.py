"""Build an environment from wheels with uv, resolved as they stood when the release came out."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from reprogrid.environments.conda import with_libraries
from reprogrid.environments.environment import Environment
from reprogrid.environments.index_settings import Indexes
from reprogrid.environments.interpreters import describe
from reprogrid.scenario.model import many
from reprogrid.scenario.sdk import Release
from reprogrid.support import cache, ownership, versions
from reprogrid.support.errors import Blocked, Broken, Uninstallable
from reprogrid.support.text import one_line
from reprogrid.support.tool import ToolResult, run_tool

# Tried first, then older ones, then newer: the fewer Pythons differ, the more a grid says of the SDK.
PREFERRED_PYTHON = (3, 11)
# Never installed, whatever asks for it.
TELEMETRY = ("openvino-telemetry",)


def build_environment(
    folder: Path,
    label: str,
    release: Release,
    python: str | None,
    requires: Sequence[str],
    as_of: str | None,
    indexes: Indexes,
    get_python: Callable[[str], Path],
) -> Environment:
    source = release.source
    wanted = (
        f"{source.index} @ {Path(release.wheel).as_uri()}"
        if release.wheel
        else f"{source.index}=={release.version}"
    )
    (folder / "wanted.txt").write_text("\n".join([wanted, "numpy", *many(source.requires), *requires]))
    (folder / "excluded.txt").write_text("\n".join([*TELEMETRY, *many(source.exclude)]))
    period = ["--exclude-newer", as_of] if as_of else []
    pythons = _candidates(label, release, python)
    chosen = _resolve(folder, label, release, pythons, period, indexes, get_python)
    base = get_python(chosen)
    executable = folder / "venv/bin/python"
    for step in (
        ["venv", "--no-project", "--python", str(base), "venv"],
        ["pip", "install", "--python", str(executable), "--no-deps", "-r", "resolved.txt", *period],
    ):
        if not (result := uv(step, folder, indexes)).ok:
            raise _failure(f"cannot install {label}", result, _NETWORK_REMEDY)
    described = describe(str(executable))
    built = Environment(
        id=folder.name,
        label=label,
        python=str(executable),
        python_version=described.python,
        packages=described.packages,
        as_of=as_of,
        folders=(str(folder), described.prefixes[1]),
        portable=base.is_relative_to(cache.root()),
    )
    return with_libraries(built, folder, source)


_NETWORK_REMEDY = "Check the network, free space, and the index that pip or uv is set up with."


def uv(arguments: Sequence[str], folder: Path, indexes: Indexes) -> ToolResult:
    from uv import find_uv_bin

    dropped = (
        "VIRTUAL_ENV",
        "UV_INDEX_URL",
        "UV_EXTRA_INDEX_URL",
        "UV_PYTHON",
        "UV_CONSTRAINT",
        "UV_OVERRIDE",
    )
    env = {name: value for name, value in os.environ.items() if name not in dropped}
    env |= indexes.for_uv() | {
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_CACHE_DIR": str(ownership.claim("packages", "uv")),
    }
    return run_tool([find_uv_bin(), "--quiet", "--color", "never", *arguments], env=env, cwd=folder)


def _failure(what: str, result: ToolResult, remedy: str) -> Broken:
    kind = Broken if result.blames_machine() else Uninstallable
    return kind(f"{what}: {one_line(result.complaint(), 600)}", remedy)


def _candidates(label: str, release: Release, python: str | None) -> list[str]:
    if not release.pythons:
        raise Blocked(
            f"{label} has no wheel for this platform", "Choose another release, or another machine."
        )
    if python and python not in release.pythons:
        raise Blocked(
            f"{label} has no wheel for Python {python}", f"Choose from: {', '.join(release.pythons)}."
        )

    def distance(version: str) -> tuple[bool, int]:
        minor = versions.split(version)[0][1]
        return minor > PREFERRED_PYTHON[1], abs(minor - PREFERRED_PYTHON[1])

    return [python] if python else sorted(release.pythons, key=distance)


def _resolve(
    folder: Path,
    label: str,
    release: Release,
    pythons: list[str],
    period: list[str],
    indexes: Indexes,
    get_python: Callable[[str], Path],
) -> str:
    """Write resolved.txt for the first Python for which the period offers everything, and return it."""
    # Small pure-Python dependencies of old releases often had no wheel. The SDK itself always must.
    for binary in ([":all:"], [str(release.source.index), "numpy"]):
        for python in pythons:
            arguments = ["pip", "compile", "wanted.txt", "--excludes", "excluded.txt", *period]
            arguments += ["--no-header", "--no-annotate", "--python-version", python]
            arguments += [f"--only-binary={name}" for name in binary]
            result = uv([*arguments, "--python", sys.executable], folder, indexes)
            if "Failed to build" in result.stderr:  # the period's setuptools needs the period's Python
                result = uv([*arguments, "--python", str(get_python(python))], folder, indexes)
            if result.ok:
                (folder / "resolved.txt").write_text(result.stdout)
                return python
            if not re.search("No solution found|Failed to build", result.stderr):
                raise _failure(f"cannot resolve {label}", result, _NETWORK_REMEDY)
    raise _failure(
        f"the dependencies of {label} cannot be met",
        result,
        "Check 'requires' and 'python' in the scenario and in sdk.yaml.",
    )
