"""Records are shared and committed, so they hold no home path, user name or index address."""

import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from reprogrid.support import cache

_HOME = re.compile(r"/(?:home|Users)/[^/\s'\":]+")
_ADDRESS = re.compile(r"\b(https?|ftp)://[^\s'\"`)>]+")


def scrubber(scenario: Path) -> Callable[[str], str]:
    """A function that replaces this machine's paths, and all addresses, in a text."""
    project = scenario.parent.parent if scenario.parent.name == "scenarios" else scenario
    places = {
        Path.home(): "~",
        Path(sys.base_prefix): "<python>",
        Path(sys.prefix): "<python>",
        Path(__file__).resolve().parent.parent: "<reprogrid>",
        project: "<project>",
        cache.root(): "<cache>",
    }
    names = {str(path): name for path, name in places.items() if str(path) not in ("/", "/usr", "/usr/local")}
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    scratch = re.escape(str(Path(tempfile.gettempdir()).resolve())) + r"/reprogrid-attempt-\w+"
    paths = re.compile(rf"(?<![\w>])(?:({scratch})|{longest_first})(?![\w-])")

    def scrub(text: str) -> str:
        text = paths.sub(lambda found: "<scratch>" if found[1] else names[found[0]], text)
        return _ADDRESS.sub(r"\1://<address>", _HOME.sub("~", text))

    return scrub
