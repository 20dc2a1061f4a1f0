"""Build the user's project in a copy of it, and keep what the build made."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments import interpreters
from reprogrid.environments.environment import BUILT, Environment
from reprogrid.scenario.sdk import BuildCommand
from reprogrid.support import cache, variables
from reprogrid.support.errors import Broken, Uninstallable
from reprogrid.support.folders import is_compiled, is_ledger, is_tool_folder
from reprogrid.support.git import git, without_repository
from reprogrid.support.text import one_line
from reprogrid.support.tool import PATIENCE, run_tool

Stamp = tuple[int, int]  # size, and time of the last change
_MOST_FILES, _MOST_BYTES = 5000, 256 << 20  # of data in one folder
_SOURCE = re.compile(
    r"(?:\.(?:pyi?|pyx|pxd|cc?|cpp|cxx|cu|cuh|h|hpp|rs|go|f90|sh|toml|cmake)|Makefile|CMakeLists\.txt)$"
)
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
    return cache.digest(sorted((ascii(name), stamp) for name, stamp in _files(root).items()))


def has_git(root: Path) -> bool:
    return (root / ".git").exists() and bool(shutil.which("git"))


def copy(root: Path, target: Path) -> dict[str, Stamp]:
    """Gives what the copy holds, for `made`."""
    target.mkdir()
    if has_git(root):  # for a version that is taken from its tags
        clone = ("clone", "--shared", "--no-checkout", "--template=", str(root), ".")
        if git(target, *clone, timeout=PATIENCE).ok:
            git(target, "reset", "--quiet")
    for name in _files(root):
        source, file = root / name, target / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink() and (real := source.resolve()).is_relative_to(root):
            file.symlink_to(os.path.relpath(target / real.relative_to(root), file.parent))
            continue
        with suppress(PermissionError):
            shutil.copy2(source, file)
            file.chmod(file.stat().st_mode | 0o200)
            if is_compiled(file):  # against other libraries, so make must not take it as done
                os.utime(file, (1, 1))
    return _stamps(target)


def made(folder: Path, before: Mapping[str, Stamp]) -> list[str]:
    return [name for name, stamp in _stamps(folder).items() if before.get(name) != stamp]


def run(build: BuildCommand, environment: Environment, folder: Path) -> Environment:
    """The copy stays in the environment's `folder`, since programs remember where they were built."""
    prefix, place = Path(environment.python).parents[1], folder / "project"
    before = copy(Path(build.root), place)
    remedy = "Correct the command of --build. Its copy of the project lacks bulk data."
    told = replace(environment, env=environment.env | build.env)
    built = execute(build.command, told, place, (build.root, str(place)), remedy)
    for name in made(place, before):
        kept = next(prefix.glob("lib/python3*/site-packages")) / BUILT / name
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(place / name, kept)
    return built


def execute(
    command: str, environment: Environment, place: Path, copied: tuple[str, str], remedy: str = ""
) -> Environment:
    """In `place`. `copied` is the user's folder and its copy: their shell has made "$PWD/app" a full path."""
    _unshare(prefix := Path(environment.python).parents[1])
    env = {
        name: each for name, each in without_repository().items() if name not in ("PYTHONHOME", "PYTHONPATH")
    }
    env |= variables.NO_TELEMETRY | environment.env | {"REPROGRID_PROJECT": str(place)}
    for name, inside in _SEARCH_PATHS.items():
        env[name] = os.pathsep.join(filter(None, [str(prefix / inside), env.get(name)]))
    # Any pip or uv that the command finds installs here, and not into the user's own environment.
    env |= dict.fromkeys(("PREFIX", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), str(prefix))
    env |= {"PIP_PYTHON": environment.python, "UV_PYTHON": environment.python}
    result = run_tool(["sh", "-c", moved(command, *copied)], env=env, cwd=place, timeout=PATIENCE)
    if not result.ok:
        raise (Broken if result.blames_machine(3) else Uninstallable)(
            f"`{command}` failed for {environment.label}: {one_line(result.complaint(12), 900)}", remedy
        )
    libraries = os.pathsep.join(filter(None, [str(prefix / "lib"), environment.env.get("LD_LIBRARY_PATH")]))
    has_libraries = any(prefix.glob("lib/*.so*"))
    return replace(
        environment,
        packages=interpreters.describe(environment.python).packages | environment.packages,
        env=environment.env | ({"LD_LIBRARY_PATH": libraries} if has_libraries else {}),
    )


def moved(text: str, root: str, place: str) -> str:
    """With `place` wherever a full path begins with `root`."""
    start = r"(?:(?<![\w./~-])|(?<=\s-[A-Za-z]))"
    return re.sub(rf"{start}{re.escape(root)}(?![\w.-])", lambda _: place, text) if root != "/" else text


def as_script(command: str) -> str:
    """For a shell that has $PREFIX, with the search paths that `run` sets."""
    return "".join(export(name) for name in _SEARCH_PATHS if name != "PATH") + command


def export(name: str) -> str:
    place = f"$PREFIX/{_SEARCH_PATHS[name]}".rstrip("/")
    return f'export {name}="{place}${{{name}:+:${name}}}"\n'


def sources(root: Path) -> list[Path]:
    """What a build system may pick up without naming it."""
    return [root / name for name in _files(root) if is_source(name)]


def is_source(name: str) -> bool:
    return bool(_SOURCE.search(name))


def _unshare(prefix: Path) -> None:
    """Installed files are hard links into caches, so writing to one would change every environment."""
    for parent, _, names in os.walk(prefix):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path) and os.stat(path).st_nlink > 1:
                os.replace(shutil.copy2(path, f"{path}.copying"), path)


def _stamps(copy: Path) -> dict[str, Stamp]:
    found = {}
    for parent, folders, names in os.walk(copy):
        folders[:] = [name for name in folders if not _is_foreign(Path(parent, name))]
        for path in filter(os.path.isfile, (f"{parent}/{name}" for name in names)):
            found[os.path.relpath(path, copy)] = _stamp(path)
    return found


def _stamp(path: str) -> Stamp:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _files(root: Path, inside: str = "", above: tuple[Path, ...] = ()) -> dict[str, Stamp]:
    """What a build is given. Bulk data is left out and not linked, since a build might write to it."""
    files: dict[str, Stamp] = {}
    folders, here = [], (root / inside).resolve()
    with suppress(OSError):
        for entry in sorted(os.scandir(root / inside), key=lambda each: each.name):
            name = os.path.join(inside, entry.name)
            real = Path(os.path.realpath(entry)) if entry.is_symlink() else here / entry.name
            if entry.is_symlink() and real.is_relative_to(root):
                files[name] = (0, 0)
            elif entry.is_dir() and not _is_foreign(real):
                folders += [] if any(each.is_relative_to(real) for each in (*above, here)) else [name]
            elif entry.is_file() and entry.name not in (".git", "CMakeCache.txt"):
                files[name] = _stamp(entry.path)
    files = {name: stamp for name, stamp in files.items() if stamp[0] <= _MOST_BYTES}
    if inside and _is_bulk({name: stamp for name, stamp in files.items() if not _SOURCE.search(name)}):
        files = {name: stamp for name, stamp in files.items() if _SOURCE.search(name)}
    may_be_bulk = bool(inside) and not any(map(_SOURCE.search, files))
    for folder in folders:
        more = _files(root, folder, (*above, here))
        files |= more
        may_be_bulk = may_be_bulk and not any(map(_SOURCE.search, more))
        if may_be_bulk and _is_bulk(files):
            return {}
    return files


def _is_bulk(files: Mapping[str, Stamp]) -> bool:
    return len(files) > _MOST_FILES or sum(size for size, _ in files.values()) > _MOST_BYTES


def _is_foreign(folder: Path) -> bool:
    if folder.name in (".git", ".hg", ".tox", ".nox") or folder == cache.root() or is_tool_folder(folder):
        return True
    with suppress(OSError):
        return "CACHEDIR.TAG" in (names := os.listdir(folder)) or is_ledger(names)
    return True
