"""Records are shared and committed, so they hold no home path, index address or password."""

import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from reprogrid.support import cache
from reprogrid.support.secrets import without_secrets

_HOME = re.compile(r"/(?:home|Users)/[^/\s'\":]+")
_ADDRESS = re.compile(r"\b(https?|ftp)://(?!<address>)[^\s'\"`)>]+")


def scrubber(scenario: Path) -> Callable[[str], str]:
    """A function that replaces this machine's paths, all addresses and secrets. Twice is the same as once."""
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
    paths = re.compile(rf"(?<![\w>])(?:({scratch})(/work)?|{longest_first})(?![\w-])")

    def name(found: re.Match[str]) -> str:
        if found[1]:
            return "<cwd>" if found[2] else "<scratch>"
        return names[found[0]]

    def scrub(text: str) -> str:
        text = without_secrets(text, project)
        return _ADDRESS.sub(r"\1://<address>", _HOME.sub("~", paths.sub(name, text)))

    return scrub
