"""Lets a build keep the bytecode of its packages, where the user has set PYTHONDONTWRITEBYTECODE.

That setting is about the user's own folders, and it still holds for those. Applied to an environment that is
new, it would have each run compile pandas anew, which takes longer than most suites do.
"""

import os
import sys
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def keep_for(prefix: str) -> None:
    read = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> "Any":
        if not (sys.dont_write_bytecode and loader.path.startswith(prefix + os.sep)):
            return read(loader, name)
        sys.dont_write_bytecode = False
        try:
            return read(loader, name)
        finally:
            sys.dont_write_bytecode = True

    setattr(SourceFileLoader, "get_code", get_code)  # noqa: B010
