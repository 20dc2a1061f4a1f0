"""An environment of exactly the packages that are named, whether or not they claim to go together."""

import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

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
