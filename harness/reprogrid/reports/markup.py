"""Text laid out for a terminal, or as Markdown that shows untrusted text and does nothing else."""

import re
import textwrap
from collections.abc import Sequence

from reprogrid.support.text import inert, one_line, plain

# Only what could take effect is escaped, so that the source stays readable too.
_ACTIVE = re.compile(
    r"""
      [\\`*\[\]<>|~&$\#]
    | (?<![^\W_])_ | _(?![^\W_])        # inside a word, _ is no emphasis
    | :(?=//) | (?<=www)\.              # GitHub links bare addresses
    | ^[-+=:]                           # a list, a heading's underline, a CI runner's command
    | !$                                # would make an image of a link that follows
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
# GitHub finds mentions and mail addresses after it has removed the escapes. A word joiner stops it.
_MENTION = re.compile(r"@(?=[a-z])", re.IGNORECASE)


def markdown_text(text: str) -> str:
    """One line that is safe anywhere outside code: in a paragraph, a heading or a table's cell."""
    line = " ".join(plain(text).split())
    line = _NUMBERED.sub(r"\1\\\2", _ACTIVE.sub(r"\\\g<0>", line))
    return _MENTION.sub("@&#8288;", line)


def markdown_block(text: str) -> str:
    """A fenced block that the text cannot close. Put it on lines of its own, with no indent."""
    text = inert(text).strip("\n")
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(map(markdown_text, row))} |" for row in (header, *rows))
    return "\n".join([head, "|---" * len(header) + "|", *body])


def text_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def used_columns(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """The header and the rows, without the columns in which no row has anything."""
    used = [number for number in range(len(header)) if any(row[number] for row in rows)]
    return [[row[number] for number in used] for row in (header, *rows)]


def some(names: Sequence[str], most: int = 8) -> str:
    more = len(names) - most
    return ", ".join(one_line(each, 160) for each in names[:most]) + f" and {more} more" * (more > 0)


def wrapped(text: str, width: int, start: str = "", indent: int = 0) -> str:
    """Lines break only at spaces, so that paths and options can be copied."""
    wrapper = textwrap.TextWrapper(width, start, " " * indent, break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(text)
