"""A sign-off as plain text, Markdown, a printable page or JSON."""

import json
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from reprogrid.reports.markup import markdown_block, markdown_table, markdown_text, text_table, wrapped
from reprogrid.signoff.outline import COMMAND_KEYS, OutlineEntry, outline
from reprogrid.signoff.result import Signoff
from reprogrid.signoff.tables import Table
from reprogrid.support.errors import BadInput
from reprogrid.support.text import inert, one_line, plain

MARKDOWN_BYTES = 1_000_000  # GitHub drops a job summary of over 1 MiB
_KEY_WIDTH = 11
_COMMANDS = ("triage", "rerun")


def as_text(signoff: Signoff, width: int = 110) -> str:
    def wrap(text: str, start: str = "", indent: int = 0) -> list[str]:
        return wrapped(plain(text), width, start, indent).splitlines()

    told = outline(signoff)
    lines = wrap(f"{told.decision}: {told.subject}")
    for reason in [*told.reasons, told.totals]:
        lines += wrap(reason, "  ", 4)
    for section in told.sections:
        lines += ["", section.heading]
        for entry in section.entries:
            lines += wrap(entry.name, "  ", 4)
            for key, text in entry.facts:
                start = f"    {key:<{_KEY_WIDTH}}"
                lines += (
                    [start + text.replace("\n", " ")]
                    if key in COMMAND_KEYS
                    else wrap(text, start, len(start))
                )
            lines += [line for table in entry.tables for line in _text_table(table)]
            lines += [f"    | {line}" for line in plain(entry.excerpt).splitlines()]
    # A terminal shows the end of a long report, so the decision stands there too.
    return inert("\n".join([*lines, "", *wrap(f"{told.decision}: {told.subject}")]))


def as_markdown(signoff: Signoff) -> str:
    told = outline(signoff)
    blocks = [f"# {told.decision}: {markdown_text(told.subject)}"]
    blocks += [
        "\n".join(f"- {markdown_text(reason)}" for reason in told.reasons[:100]),
        markdown_text(told.totals),
    ]
    room = MARKDOWN_BYTES - sum(len(block.encode()) for block in blocks)
    for section in told.sections:
        blocks.append(f"## {section.heading}")
        for number, entry in enumerate(section.entries):
            block = "\n\n".join(_markdown_entry(entry))
            if (size := len(block.encode()) + 2) > room:
                blocks.append(f"{len(section.entries) - number} more are in the HTML and JSON forms.")
                break
            room -= size
            blocks.append(block)
    return "\n\n".join(blocks)


def as_html(signoff: Signoff) -> str:
    import jinja2

    environment = jinja2.Environment(
        autoescape=True,
        finalize=lambda value: plain(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return template.render(told=outline(signoff), commands=COMMAND_KEYS)


def as_json(signoff: Signoff) -> str:
    return json.dumps(msgspec.to_builtins(signoff), indent=1)


def format_for(path: Path) -> Callable[[Signoff], str]:
    formats: dict[str, Callable[[Signoff], str]] = {
        ".md": as_markdown,
        ".html": as_html,
        ".json": as_json,
        ".txt": as_text,
    }
    if (found := formats.get(path.suffix.lower())) is None:
        raise BadInput(
            f"cannot tell the format of {path}", f"End its name with one of: {', '.join(formats)}."
        )
    return found


def _text_table(table: Table) -> list[str]:
    rows = [[one_line(plain(cell), 60) for cell in row] for row in (table.header, *table.rows)]
    return ["", *textwrap.indent(text_table(rows), "    ").splitlines()]


def _markdown_entry(entry: OutlineEntry) -> Iterator[str]:
    if not entry.facts:
        yield f"- {markdown_text(entry.name)}"
        return
    yield f"### {markdown_text(entry.name)}"
    yield "\n".join(
        f"- **{key}:** {markdown_text(text)}" for key, text in entry.facts if key not in _COMMANDS
    )
    for table in entry.tables:
        yield markdown_table(table.header, table.rows)
    for text in (entry.excerpt, *map(dict(entry.facts).get, _COMMANDS)):
        if text:
            yield markdown_block(text)
