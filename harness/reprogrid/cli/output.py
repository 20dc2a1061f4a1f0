"""Standard output carries results alone; progress and errors go to standard error."""

import os
import sys
from collections.abc import Sequence
from typing import TextIO

import typer

from reprogrid.support.errors import ReprogridError
from reprogrid.support.secrets import without_secrets
from reprogrid.support.text import inert


def say(text: str = "") -> None:
    """Print a result. Titles and logs are untrusted, so they are made inert."""
    write(inert(text), sys.stdout)


def note(text: str) -> None:
    write(inert(without_secrets(text)), sys.stderr)


def complain(error: ReprogridError) -> None:
    note(f"error: {error}")


def refuse(problems: Sequence[ReprogridError]) -> None:
    """If there are bad files, name each once and exit."""
    for problem in dict.fromkeys(map(str, problems)):
        note(f"error: {problem}")
    if problems:
        raise typer.Exit(2)


def write(text: str, stream: TextIO) -> None:
    """One line in one write, since threads share the stream, in whatever encoding it has."""
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "replace").decode(encoding) + "\n")
    stream.flush()


def write_json(value: object) -> None:
    import json

    import msgspec

    # "##[" anywhere in a line is a command to a CI runner. In JSON it can only be inside a string.
    write(json.dumps(msgspec.to_builtins(value)).replace("##[", "#\\u0023["), sys.stdout)


def width() -> int:
    import shutil

    return max(60, shutil.get_terminal_size((110, 24)).columns)


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
