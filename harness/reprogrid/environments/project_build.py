"""Build the user's project in a copy of it, and keep what the build made."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments import interpreters
from reprogrid.environments.environment import BUILT, Environment
from reprogrid.scenario.sdk import BuildCommand
from reprogrid.support import cache, variables
from reprogrid.support.errors import Broken, Uninstallable
from reprogrid.support.folders import is_ledger, is_tool_folder
from reprogrid.support.text import one_line
from reprogrid.support.tool import run_tool

Stamp = tuple[int, int]  # size, and time of the last change
_LARGEST_COPIED = 16 << 20  # a build reads larger files through a link
_SEARCH_PATHS = {
    "PATH": "bin",
    "LD_LIBRARY_PATH": "lib",
    "LIBRARY_PATH": "lib",
    "CPATH": "include",
    "PKG_CONFIG_PATH": "lib/pkgconfig",
    "CMAKE_PREFIX_PATH": "",
}


def state(root: Path) -> str:
    """Changes with any of its files."""
    return cache.digest(sorted((ascii(name), stamp) for name, stamp in _files(root)))


def has_git(root: Path) -> bool:
    return (root / ".git").exists() and bool(shutil.which("git"))


def copy(root: Path, target: Path) -> dict[str, Stamp]:
    """Gives what the copy holds, for `made`."""
    target.mkdir()
    if has_git(root):  # for a version that is taken from its tags
        for command in (["clone", "-q", "--shared", "--no-checkout", str(root), "."], ["reset", "-q"]):
            env = variables.allowed()
            if subprocess.run(["git", *command], cwd=target, env=env, capture_output=True).returncode:
                break
    for name, (size, _) in _files(root):
        source, file = root / name, target / name
        file.parent.mkdir(parents=True, exist_ok=True)
        real = source.resolve()
        if source.is_symlink() and real.is_relative_to(root):
            file.symlink_to(os.path.relpath(target / real.relative_to(root), file.parent))
        elif size > _LARGEST_COPIED or not source.is_file():
            file.symlink_to(real)
        else:
            with suppress(PermissionError):
                shutil.copy2(source, file)
                file.chmod(file.stat().st_mode | 0o200)
    return dict(_files(target))


def made(folder: Path, before: Mapping[str, Stamp]) -> list[str]:
    return [name for name, stamp in _files(folder) if before.get(name) != stamp and (folder / name).is_file()]


def run(build: BuildCommand, environment: Environment, folder: Path) -> Environment:
    """The copy stays in the environment's `folder`, since programs remember where they were built."""
    prefix, place = Path(environment.python).parents[1], folder / "project"
    before = copy(Path(build.root), place)
    env = {name: each for name, each in os.environ.items() if name not in ("PYTHONHOME", "PYTHONPATH")}
    env |= variables.NO_TELEMETRY | environment.env
    for name, inside in _SEARCH_PATHS.items():
        env[name] = os.pathsep.join(filter(None, [str(prefix / inside), env.get(name)]))
    # Any pip or uv that the command finds installs here, and not into the user's own environment.
    env |= dict.fromkeys(("PREFIX", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), str(prefix))
    env |= {"PIP_PYTHON": environment.python, "UV_PYTHON": environment.python}
    result = run_tool(["sh", "-c", build.command], env=env | {"REPROGRID_PROJECT": str(place)}, cwd=place)
    if not result.ok:
        raise (Broken if result.blames_machine(3) else Uninstallable)(
            f"`{build.command}` failed for {environment.label}: {one_line(result.complaint(12), 900)}",
            "Correct the command of --build.",
        )
    for name in made(place, before):
        kept = next(prefix.glob("lib/python3*/site-packages")) / BUILT / name
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(place / name, kept)
    libraries = os.pathsep.join(filter(None, [str(prefix / "lib"), environment.env.get("LD_LIBRARY_PATH")]))
    has_libraries = any(prefix.glob("lib/*.so*"))
    return replace(
        environment,
        packages=interpreters.describe(environment.python).packages | environment.packages,
        env=environment.env | ({"LD_LIBRARY_PATH": libraries} if has_libraries else {}),
    )


def _files(root: Path) -> Iterator[tuple[str, Stamp]]:
    """With links to folders, which are not followed, and without what belongs to tools."""
    for parent, folders, names in os.walk(root):
        links = [name for name in folders if os.path.islink(f"{parent}/{name}")]
        folders[:] = [name for name in folders if name not in links and not _is_foreign(Path(parent, name))]
        for name in (*names, *links):
            with suppress(OSError):
                status = os.stat(path := f"{parent}/{name}")
                if name != ".git":
                    yield os.path.relpath(path, root), (status.st_size, status.st_mtime_ns)


def _is_foreign(folder: Path) -> bool:
    if folder.name in (".git", ".hg", ".tox", ".nox") or folder == cache.root() or is_tool_folder(folder):
        return True
    with suppress(OSError):
        return "CACHEDIR.TAG" in (names := os.listdir(folder)) or is_ledger(names)
    return True
