"""Print, as JSON, this Python's version and packages, and the version of the module named, if any."""

import importlib
import json
import os
import platform
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict


def packages() -> "Dict[str, str]":
    found = {}
    for folder in filter(os.path.isdir, reversed(sys.path)):
        for name in os.listdir(folder):
            stem, ending = os.path.splitext(name)
            if ending in (".dist-info", ".egg-info") and "-" in stem:
                package, version = stem.split("-")[:2]
                found[package.lower().replace("_", "-")] = version
    return found


def main() -> None:
    description = {
        "python": platform.python_version(),
        "packages": packages(),
        "prefixes": [sys.prefix, sys.base_prefix],
    }
    if sys.argv[1:]:
        module = importlib.import_module(sys.argv[1])
        description["version"] = str(getattr(module, "__version__", ""))
        description["file"] = getattr(module, "__file__", None) or ""
    print("\n" + json.dumps(description))


if __name__ == "__main__":
    main()
