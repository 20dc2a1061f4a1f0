"""Print this Python's version and packages as JSON. `find MODULE` or `import MODULE` adds that module's."""

import importlib
import json
import os
import platform
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, List, Set


def packages() -> "Dict[str, str]":
    found = {}
    for folder in filter(os.path.isdir, reversed(sys.path)):
        for name in os.listdir(folder):
            stem, ending = os.path.splitext(name)
            if ending in (".dist-info", ".egg-info") and "-" in stem:
                package, version = stem.split("-")[:2]
                found[package.lower().replace("_", "-")] = version
    return found


def places(name: str) -> "List[str]":
    """Where a module lies, found without importing it. An editable install is not on sys.path."""
    from importlib.util import find_spec

    spec = find_spec(name.partition(".")[0])
    if spec is None:
        return []
    return list(spec.submodule_search_locations or [spec.origin or ""])


def libraries() -> "Set[str]":
    with open("/proc/self/maps", errors="replace") as maps:
        return {"/" + line.rstrip("\n").partition(" /")[2] for line in maps if " /" in line and ".so" in line}


def main() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if folder != here]
    action, name = sys.argv[1:] or ["", ""]
    description = {
        "python": platform.python_version(),
        "packages": packages(),
        "prefixes": [sys.prefix, sys.base_prefix],
        "paths": list(sys.path),
        "module": places(name) if name else [],
    }
    if action == "import":
        before = libraries()
        module = importlib.import_module(name)
        description["version"] = str(getattr(module, "__version__", ""))
        description["libraries"] = sorted(libraries() - before)
    print("\n" + json.dumps(description))


if __name__ == "__main__":
    main()
