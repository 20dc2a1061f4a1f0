"""Environments that exist already: some Python with the SDK installed in it."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from reprogrid.environments.environment import Environment
from reprogrid.scenario.model import many
from reprogrid.scenario.sdk import PROBES, Release, Sdk, Source
from reprogrid.support import cache, variables, versions
from reprogrid.support.errors import Blocked, Broken, Unstartable
from reprogrid.support.text import one_line
from reprogrid.support.tool import run_tool


class Description(Struct, frozen=True):
    python: str
    packages: dict[str, str]
    prefixes: tuple[str, str]  # the environment's, and its base Python's
    version: str = ""
    file: str = ""


def describe(python: str, module: str | None = None, env: dict[str, str] | None = None) -> Description:
    command: list[str | Path] = [python, "-I", PROBES / "describe.py", *many(module)]
    result = run_tool(command, env=variables.allowed() | (env or {}), timeout=300)
    try:
        return msgspec.json.decode(result.stdout.strip().rpartition("\n")[2], type=Description)
    except msgspec.DecodeError:
        failed = f"cannot import {module}" if module else "does not start"
        kind = Unstartable if module and not result.blames_machine(lines=1) else Broken
        raise kind(
            f"{python} {failed}: {one_line(result.complaint(1))}", "Repair that environment."
        ) from None


def located(source: Source, sdk: Sdk) -> Source:
    """The source with its interpreter's full path. Links stay as they are: a venv's Python is one."""
    import shutil

    given = os.path.expanduser(os.path.expandvars(str(source.interpreter)))
    path = os.path.abspath(sdk.folder / given) if "/" in given else shutil.which(given) or given
    return replace(source, interpreter=path)


def installed_release(source: Source, sdk: Sdk) -> Release:
    """The release that an interpreter holds, with a digest that changes when it is reinstalled."""
    python = str(source.interpreter)
    _require(python)
    found = describe(python, sdk.recipe.module, sdk.recipe.env | source.env)
    names = [(each.index or "").lower().replace("_", "-") for each in sdk.recipe.sources]
    texts = [*(found.packages.get(name, "") for name in names), found.version.partition("-")[0], found.python]
    files = (
        sorted(Path(found.file).parent.rglob("*"))
        if found.file.endswith("__init__.py")
        else [Path(found.file)]
    )
    stamps = [(each.name, each.stat().st_mtime) for each in files if each.is_file() and each.suffix != ".pyc"]
    return Release(
        version=next(filter(versions.is_version, texts)), source=source, digest=cache.digest(found, stamps)
    )


def environment(label: str, release: Release) -> Environment:
    python = str(release.source.interpreter)
    _require(python)
    found = describe(python)
    return Environment(
        id=cache.digest(python, found, release.digest),
        label=label,
        python=python,
        python_version=found.python,
        packages=found.packages,
        folders=found.prefixes,
        portable=Path(found.prefixes[1], "conda-meta").is_dir(),
    )


def _require(python: str) -> None:
    if not (os.path.isfile(python) and os.access(python, os.X_OK)):
        raise Blocked(f"there is no interpreter at {python}", "Install it, or correct the path.")
