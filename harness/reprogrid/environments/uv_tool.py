"""Run uv with the indexes that reprogrid lists releases from, and with no others."""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from reprogrid.environments.indexes import Indexes
from reprogrid.support.errors import Broken, Uninstallable
from reprogrid.support.text import one_line
from reprogrid.support.tool import ToolResult, run_tool
from reprogrid.support.unpacked import installer_cache

NETWORK_REMEDY = "Check the network, free space, and the index that pip or uv is set up with."
# These are read into `Indexes`, or would change which build is installed.
_DROPPED = re.compile(
    r"VIRTUAL_ENV|SSL_CERT_DIR|UV_(.*INDEX.*|FIND_LINKS|NO_CONFIG|PYTHON|CONSTRAINT|OVERRIDE|EXCLUDE|TORCH_BACKEND"
    r"|RESOLUTION|PRERELEASE|NO_VERIFY_HASHES|WORKING_DIR|PROJECT|NO_CACHE|(NO_)?PREVIEW)"
)


def uv(
    arguments: Sequence[str], folder: Path, indexes: Indexes, *, quiet: bool = True, timeout: float = 3600
) -> ToolResult:
    from uv import find_uv_bin

    env = {name: value for name, value in os.environ.items() if not _DROPPED.fullmatch(name)}
    env |= {"UV_PYTHON_DOWNLOADS": "never"}
    # uv stores each distinct file of 1 KiB or more once, whichever wheels hold it. Environments link to it.
    env |= {"UV_LINK_MODE": "hardlink"}
    with tempfile.TemporaryDirectory(prefix="reprogrid-uv-") as private, installer_cache("uv") as kept:
        env |= indexes.for_uv(Path(private)) | {"UV_CACHE_DIR": str(kept)}
        command = [find_uv_bin(), *["--quiet"] * quiet, "--color", "never", *arguments]
        return run_tool(command, env=env, cwd=folder, timeout=timeout)


def must(
    what: str, arguments: Sequence[str], folder: Path, indexes: Indexes, remedy: str = NETWORK_REMEDY
) -> None:
    """`what` is the start of the message if it fails."""
    if not (result := uv(arguments, folder, indexes)).ok:
        raise failure(what, result, remedy)


def pip_compile(
    wanted: Iterable[str], options: Sequence[str], indexes: Indexes, files: Mapping[str, Iterable[str]]
) -> ToolResult:
    """`files` has the lines for each option that takes a file. The answer is always in `stdout`."""
    with tempfile.TemporaryDirectory(prefix="reprogrid-uv-") as scratch:
        for name, lines in {"wanted": wanted, **files}.items():
            Path(scratch, f"{name}.txt").write_text("\n".join(lines), encoding="utf-8")
        named = [f"--{name}={name}.txt" for name in files]
        result = uv(["pip", "compile", "wanted.txt", *named, *options], Path(scratch), indexes)
        written = Path(scratch, "output-file.txt")
        return replace(result, stdout=written.read_text(encoding="utf-8")) if written.exists() else result


def refresh(indexes: Indexes, package: str | None = None) -> list[str]:
    """The options with which uv asks again what it has cached: of one package, or of all."""
    if indexes.network.get("offline"):
        return []
    return [f"--refresh-package={package}" if package else "--refresh"]


def failure(what: str, result: ToolResult, remedy: str = NETWORK_REMEDY) -> Broken:
    kind = Broken if result.blames_machine() else Uninstallable
    return kind(f"{what}: {one_line(result.complaint(), 600)}", remedy)
