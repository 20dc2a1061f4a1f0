"""An environment of exactly the packages that are named, whether or not they claim to go together."""

import sys
from collections.abc import Iterable, Mapping, Sequence

from reprogrid.environments import resolution, uv_tool
from reprogrid.environments.indexes import Indexes
from reprogrid.environments.resolution import Lock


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
    wanted, options = list(wanted), ["--python-version", python, "--python", sys.executable, *options]
    files = {
        "excludes": [*resolution.TELEMETRY, *excluded],
        "overrides": list(overrides),
        "constraints": list(constraints),
    }

    def compiled(files: Mapping[str, Iterable[str]], *more: str) -> str:
        if not (result := uv_tool.pip_compile(wanted, [*options, *more], indexes, files)).ok:
            raise uv_tool.failure(f"cannot resolve {label}", result)
        return result.stdout

    if preferred := list(preferred):
        # uv keeps what its output file holds, where it can. Only this format may be written by hand.
        files["constraints"] += compiled({**files, "output-file": preferred}).splitlines()
    return Lock(python, compiled(files, "--format=pylock.toml"), ())


def as_of(date: str | None, exempt: Iterable[str]) -> list[str]:
    """The options for the packages of that day, if there is one. The `exempt` may be newer."""
    own = [f"--exclude-newer-package={name}=false" for name in exempt]
    return [f"--exclude-newer={date}", *own] if date else []
