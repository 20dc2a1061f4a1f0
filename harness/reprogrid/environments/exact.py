"""An environment of exactly the packages that are named, whether or not they claim to go together."""

import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from reprogrid.environments import conda, library_path, resolution, uv_tool, wheels
from reprogrid.environments.environment import Environment
from reprogrid.environments.indexes import Indexes
from reprogrid.environments.plans import InstallPlan
from reprogrid.environments.resolution import Lock
from reprogrid.scenario.model import many
from reprogrid.scenario.package import from_pip
from reprogrid.scenario.sdk import Release
from reprogrid.support import cache


def plan(
    label: str,
    release: Release,
    python: str | None,
    requires: Sequence[str],
    indexes: Indexes,
    get_python: Callable[[str], Path],
) -> InstallPlan:
    """Of a row's `requires`, only the packages that the pins lack are added."""
    pins, source, python = release.pins or (), release.source, python or release.pythons[0]
    named = {_name(line) for line in pins}
    added = [line for line in requires if _name(line) not in named]
    options = [] if added else ["--no-deps"]
    lock = solve(label, [*pins, *added], python, indexes, options, overrides=pins if added else ())
    libraries = conda.newest(many(source.libraries))

    def install(folder: Path) -> Environment:
        built = wheels.install(folder, label, lock, get_python(python), indexes)
        built = conda.with_libraries(built, folder, source, libraries)
        return library_path.with_nvidia_wheels(built) if source.nvidia_wheels else built

    return InstallPlan(cache.digest(lock.content, libraries), None, install, local=lock.uses_local_files(""))


def solve(
    label: str,
    wanted: Iterable[str],
    python: str,
    indexes: Indexes,
    options: Sequence[str] = (),
    *,
    overrides: Iterable[str] = (),
    excluded: Iterable[str] = (),
    constraints: Iterable[str] = (),
    preferred: Iterable[str] = (),
) -> Lock:
    """`overrides` hold whatever a package requires. The `preferred` versions give way only if they must."""
    arguments = ["pip", "compile", "wanted.txt", "--excludes=excluded.txt", "--overrides=overrides.txt"]
    arguments += [
        "--constraints=limits.txt",
        "--python-version",
        python,
        "--python",
        sys.executable,
        *options,
    ]
    with tempfile.TemporaryDirectory(prefix="reprogrid-uv-") as scratch:
        folder = Path(scratch)

        def write(name: str, lines: Iterable[str]) -> None:
            (folder / name).write_text("\n".join(lines), encoding="utf-8")

        write("wanted.txt", wanted)
        write("overrides.txt", overrides)
        write("limits.txt", constraints)
        write("excluded.txt", [*resolution.TELEMETRY, *excluded])
        if preferred := list(preferred):
            # uv keeps what its output file holds, where it can. Only this format may be written by hand.
            write("chosen.txt", preferred)
            result = uv_tool.uv([*arguments, "--output-file=chosen.txt"], folder, indexes)
            if not result.ok:
                raise uv_tool.failure(f"cannot resolve {label}", result)
            arguments += ["--constraints=chosen.txt"]
        result = uv_tool.uv([*arguments, "--format=pylock.toml"], folder, indexes)
    if not result.ok:
        raise uv_tool.failure(f"cannot resolve {label}", result)
    return Lock(python, result.stdout, ())


def _name(line: str) -> str:
    package = from_pip(line)
    return package.name if package else line
