"""Which things in the cache reprogrid made. The folder may be one that the user also keeps files in."""

import os
import re
from pathlib import Path

from reprogrid.support import cache
from reprogrid.support.errors import Broken

_DIGEST = "[0-9a-f]{16}"
_NAMES = {
    "environments": rf".+-{_DIGEST}",
    "pythons": r"\d+\.\d+",
    "packages": "uv|conda|bytecode",
    "listings": rf"{_DIGEST}\.json",
    "workloads": rf"[a-z-]+-{_DIGEST}",
    "downloads": _DIGEST,
    "probes": _DIGEST,
    "notes": rf"[a-z-]+-{_DIGEST}(\.json)?",
}
_RECEIVED = "transfer-"  # a worker's files
# Anyone might choose these names, so what such a folder holds must also be ours.
_CONTENTS = {
    "pythons": r"prefix|\.?(entry|files|hashes)\.json.*",
    "uv": r"[a-z-]+-v\d+|CACHEDIR\.TAG|\.(lock|gitignore|tmp\w+)",
    "conda": r"packages|repodata|\.tmp\w+",
    "bytecode": r"\d+-\d+\.cpython-\d+\.pyc",
}


def own_entries(area: str) -> list[Path]:
    folder = cache.root() / area
    return sorted(filter(_is_own, folder.iterdir())) if folder.is_dir() and not folder.is_symlink() else []


def claim(area: str, name: str) -> Path:
    """A folder with a common name that reprogrid may fill and empty."""
    folder = cache.area(area) / name
    if folder.exists() and not _holds_only_ours(folder):
        raise Broken(
            f"{folder} holds files that reprogrid did not make", "Set REPROGRID_CACHE to a folder of its own."
        )
    return folder


def _is_own(path: Path) -> bool:
    area, locks = path.parent.name, cache.root() / "locks"
    if path.is_symlink() or not re.fullmatch(_NAMES[area], path.name):
        return False
    if area in ("listings", "notes"):
        return path.is_file()
    if area in ("pythons", "packages"):
        return _holds_only_ours(path)
    if area == "downloads":
        return any(locks.glob(f"download-{path.name}*"))
    was_built = (path / cache.ENTRY_FILE).is_file() or (locks / f"{area}-{path.name}").exists()
    return path.is_dir() and (was_built or path.name.startswith(_RECEIVED))


def _holds_only_ours(folder: Path) -> bool:
    allowed = _CONTENTS.get(folder.parent.name) or _CONTENTS[folder.name]
    return folder.is_dir() and all(re.fullmatch(allowed, name) for name in os.listdir(folder))
