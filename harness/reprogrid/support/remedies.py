"""Parts of the command lines that we offer for pasting."""

import os
import re
import shlex
from itertools import count
from pathlib import Path


def typed(path: Path) -> str:
    """As the user would type it here."""
    text = str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else str(path)
    return os.path.join(".", text) if text.startswith("-") else text


def unused(name: str) -> str:
    """For `-o`, which refuses a folder that is taken."""
    return next(each for n in count(1) if not os.path.lexists(each := f"{name}.{n}" if n > 1 else name))


def release_option(release: str) -> str:
    """A build that was named by its path cannot be found by its version, so the shell asks for the path."""
    if re.fullmatch(r"[\w.!-]+\+(?:wheel|local|freeze)\.\w+", release):
        return f'--release "${{BUILD:?set it to the path of {release.rpartition("!")[2]}}}"'
    return f"--release {shlex.quote(release)}"
