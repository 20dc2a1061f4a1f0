"""Environments that exist already: some Python with the SDK installed in it."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from reprogrid.environments import installation, toolkits
from reprogrid.environments.environment import Environment
from reprogrid.scenario.any_package import CONDA
from reprogrid.scenario.sdk import PROBES, Release, Sdk, Source
from reprogrid.support import cache, variables, versions
from reprogrid.support.errors import BadInput, Blocked, Broken, Unstartable
from reprogrid.support.text import one_line
from reprogrid.support.tool import run_tool

_IMPORT_EACH = """
import contextlib, importlib, sys
for name in sys.argv[1:]:
    with contextlib.suppress(Exception):
        importlib.import_module(name)
"""


class Description(Struct, frozen=True):
    python: str
    packages: dict[str, str]
    prefixes: tuple[str, str]  # the environment's, and its base Python's
    paths: tuple[str, ...] = ()
    module: tuple[str, ...] = ()  # its file or folders
    version: str = ""
    libraries: tuple[str, ...] = ()  # those that importing it loaded


def describe(
    python: str, module: str | None = None, env: dict[str, str] | None = None, *, imported: bool = True
) -> Description:
    asked = ["import" if imported else "find", module] if module else []
    command: list[str | Path] = [python, "-s", PROBES / "describe.py", *asked]
    with tempfile.TemporaryDirectory(prefix="reprogrid-describe-") as empty:
        result = run_tool(command, env=variables.allowed() | (env or {}), cwd=Path(empty), timeout=300)
    module = module if imported else None
    try:
        return msgspec.json.decode(result.stdout.strip().rpartition("\n")[2], type=Description)
    except msgspec.DecodeError:
        failed = f"cannot import {module}" if module else "does not start"
        kind = Unstartable if module and not result.blames_machine(lines=1) else Broken
        raise kind(
            f"{python} {failed}: {one_line(result.complaint(1))}", "Repair that environment."
        ) from None


def compile_bytecode(python: str, modules: Sequence[str], env: dict[str, str]) -> None:
    """Importing compiles just what attempts need, in a fraction of the time that compiling everything takes.

    A container cannot write it later. Whether the imports work is for the smoke test to say.
    """
    if not modules:
        return
    with tempfile.TemporaryDirectory(prefix="reprogrid-describe-") as empty, suppress(Broken):
        env = variables.allowed() | {"HOME": empty, "TMPDIR": empty} | env
        run_tool([python, "-s", "-c", _IMPORT_EACH, *modules], env=env, cwd=Path(empty), timeout=300)


def located(source: Source, sdk: Sdk) -> Source:
    """The source with its interpreter's full path. Links stay as they are: a venv's Python is one."""
    import shutil

    given = os.path.expanduser(os.path.expandvars(str(source.interpreter)))
    path = os.path.abspath(sdk.folder / given) if "/" in given else shutil.which(given) or given
    return replace(source, interpreter=path)


def installed_release(source: Source, sdk: Sdk) -> Release:
    """The release that an interpreter holds, with a digest of all that it has installed."""
    if source.toolkit:
        return toolkits.release(source)
    python = str(source.interpreter)
    _require(python)
    found = describe(python, sdk.recipe.module, sdk.recipe.env | source.env, imported=not sdk.is_package)
    names = [(each.index or "").lower().replace("_", "-") for each in sdk.recipe.sources]
    if sdk.is_package:
        names = [sdk.name.removeprefix(CONDA)]
        for file in Path(found.prefixes[0]).glob("conda-meta/*-*-*.json"):
            found.packages.setdefault(*file.name.rsplit("-", 2)[:2])
        if names[0] not in found.packages:
            raise BadInput(f"{python} has no {names[0]} installed", "Name a Python that has, or a version.")
    texts = [*(found.packages.get(name, "") for name in names), found.version.partition("-")[0], found.python]
    return Release(
        version=next(filter(versions.is_version, texts)), source=source, digest=_digest(found, source, sdk)
    )


def environment(sdk: Sdk, release: Release) -> Environment:
    source, python = release.source, str(release.source.interpreter)
    _require(python)
    # A release that sdk.yaml names is not imported here: its import may be the failure under test.
    found = describe(python, sdk.recipe.module, sdk.recipe.env | source.env, imported=False)
    content = release.digest or _digest(found, source, sdk)
    return Environment(
        id=cache.digest(python, content),
        label=sdk.name,
        python=python,
        python_version=found.python,
        packages=found.packages,
        content=content,
        folders=found.prefixes,
        portable=Path(found.prefixes[1], "conda-meta").is_dir(),
        env=toolkits.environment_variables(source),
    )


def _digest(found: Description, source: Source, sdk: Sdk) -> str:
    with open(str(source.interpreter), "rb") as program:
        wrapper = program.read() if program.read(2) == b"#!" else b""
    return cache.digest(
        found.python,
        found.version,
        wrapper,
        installation.digest(found.prefixes, found.paths, found.module, found.libraries),
        installation.of_settings([sdk.recipe.env | source.env]),
    )


def _require(python: str) -> None:
    if not (os.path.isfile(python) and os.access(python, os.X_OK)):
        raise Blocked(f"there is no interpreter at {python}", "Install it, or correct the path.")
