"""Which packages of the user's own environment a repro needs. The others are nobody else's business."""

import csv
from collections.abc import Collection, Iterator, Sequence
from importlib.metadata import Distribution, distributions
from pathlib import PurePosixPath

from packaging.utils import canonicalize_name

from reprogrid.scenario.package import parse_requirement


def needed(imported: Collection[str], search_path: Sequence[str], python_version: str) -> set[str]:
    """Those that hold a module that it imported, and all that they require. The names are canonical."""
    installed: dict[str, Distribution] = {}
    for each in distributions(path=list(search_path)):
        installed.setdefault(canonicalize_name(each.name or ""), each)
    markers = {"python_full_version": python_version, "python_version": python_version.rpartition(".")[0]}
    waiting = [(name, "") for name, each in installed.items() if any(m in imported for m in _modules(each))]
    found: set[tuple[str, str]] = set()
    while waiting:
        name, extra = entry = waiting.pop()
        if name in installed and entry not in found:
            found.add(entry)
            waiting += _required(installed[name], markers | {"extra": extra})
    return {name for name, _ in found}


def _modules(package: Distribution) -> Iterator[str]:
    """By its files, since many packages can share one top-level name, as `google` and `nvidia` do."""
    files = [
        PurePosixPath(row[0]) for row in csv.reader((package.read_text("RECORD") or "").splitlines()) if row
    ]
    if not files or (package.read_text("direct_url.json") and any(file.suffix == ".pth" for file in files)):
        # An old egg, or an editable install, lists no modules.
        yield from (package.read_text("top_level.txt") or package.name.replace("-", "_")).split()
    for file in files:
        if file.suffix in (".py", ".so"):
            name = file.name.partition(".")[0]
            yield ".".join(file.parent.parts + (() if name == "__init__" else (name,)))


def _required(package: Distribution, markers: dict[str, str]) -> Iterator[tuple[str, str]]:
    for wanted in filter(None, map(parse_requirement, package.requires or ())):
        if wanted.marker is None or wanted.marker.evaluate(markers):
            yield from ((wanted.name, extra) for extra in ("", *wanted.extras))
