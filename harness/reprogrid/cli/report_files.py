"""The files that `-o` names. A report of ours is replaced, and nothing else is."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from reprogrid.support.errors import BadInput, Broken
from reprogrid.support.text import unix_newlines

_ENOUGH = 1 << 16  # bytes, at either end
_DECISION = r"(?:GO|NO-GO|INCOMPLETE)"
_SUBJECT = r":\s+\S+\s+\S+\s+against\s+\S+"
# How the sign-offs and reports of every release start. They carry no other mark.
_START = re.compile(
    rf"(?:# )?{_DECISION}(?:{_SUBJECT}\n|\s*\Z)"
    r"|Sign-offs\n(?:.*\n)?  When \(UTC\)  +Decision  "
    r"|## reprogrid: .*\n\n\d+ cells?: "
    r'|\{\s*"format": ?\d+,\s*(?:"decision": ?"[a-z-]+",\s*"reasons"|"totals": ?\{\s*"cells"):'
    r'|<\?xml .*\n<testsuites name="reprogrid" '
    rf"|<!doctype html>\n(?:<.*>\n){{1,8}}<title>(?:reprogrid: |{_DECISION}{_SUBJECT}</title>)"
)
# A command's sign-off starts with its causes, in any words, so its last line counts too.
_OF_COMMAND_START = re.compile(rf"(?:# |<!doctype html>\n(?:<.*>\n){{1,8}}<title>)?{_DECISION}: ")
_OF_COMMAND_END = re.compile(
    rf"(?:\n|<footer>)Decided at [\d:T-]+\+00:00"
    rf"(?:\n\n{_DECISION}: (?:.+\n)+|</footer>\n</body>\n</html>\n|\n)\Z"
)
# The grid has no heading, and ends with its totals.
_GRID_START = re.compile(
    r"stale \||(?:Waivers|Notes from other runs|Causes and workarounds)\n|\S+  +\S|0 cells"
)
_GRID_END = re.compile(r"(?m)^\d+ cells?(?:: \d+ \w+(?:, \d+ \w+)*)?\. .*\n(?:\nwarning: .*\n)*\Z")


def require_replaceable(path: Path, inputs: Iterable[str | Path] = ()) -> None:
    if _is_among(path, inputs):
        raise BadInput(f"{path} is an input of this command", "Give -o another name.")
    # A pipe or a terminal holds nothing to lose.
    if os.path.isfile(path) and os.path.getsize(path) and not is_report(path):
        raise BadInput(
            f"{path} exists, and is no report of reprogrid's", "Give -o another name, or remove it."
        )


def write_report(path: Path, parts: Iterable[bytes]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("wb")
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}", "Give -o another place.") from None
    finished = False
    try:
        with file:
            file.writelines(parts)
        finished = True
    except OSError as error:
        raise Broken(
            f"cannot write {path}: {error.strerror}", "Free space, or give -o another place."
        ) from None
    finally:
        # Half a report may lack just the failures.
        if not finished and path.is_file() and not path.is_symlink():
            path.unlink()


def void_reports(arguments: Sequence[str]) -> None:
    """Empty the reports that a command line names, even one that will not parse; or else the settings."""
    import argparse

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-o", "--output", action="append", nargs="?", default=[])
    found, others = parser.parse_known_args(arguments)
    own = set(takewhile(lambda each: each != "--", arguments))
    if {"-h", "--help"} & own:
        return
    inputs = [*others, *(each.partition("=")[2] for each in others)]
    outputs = found.output
    if not outputs and arguments[0] == "signoff":
        from reprogrid.cli.settings import named_outputs

        outputs = named_outputs()
    for path in map(Path, filter(None, outputs)):
        with suppress(OSError):  # the command says so, if it gets that far
            if not _is_among(path, inputs) and is_report(path):
                path.write_bytes(b"")


def is_report(path: Path) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        head = file.read(_ENOUGH)
        file.seek(max(0, path.stat().st_size - _ENOUGH))
        start, end = (unix_newlines(each.decode(errors="replace")) for each in (head, file.read()))
    edges = ((_GRID_START, _GRID_END), (_OF_COMMAND_START, _OF_COMMAND_END))
    return bool(_START.match(start)) or any(first.match(start) and last.search(end) for first, last in edges)


def _is_among(path: Path, others: Iterable[str | Path]) -> bool:
    return os.path.realpath(path) in {os.path.realpath(each) for each in others if each}
