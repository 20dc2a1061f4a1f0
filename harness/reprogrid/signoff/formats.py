"""A sign-off as plain text, Markdown, a printable page, JSON or JUnit."""

import json
import textwrap
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from reprogrid.reports.markup import markdown_block, markdown_table, markdown_text, some, text_table, wrapped
from reprogrid.signoff.junit import as_junit
from reprogrid.signoff.outline import COMMAND_KEYS, Outline, OutlineEntry, Section, outline
from reprogrid.signoff.parts import FEW
from reprogrid.signoff.project_outline import project_outline
from reprogrid.signoff.record_outline import with_record
from reprogrid.signoff.result import Signoff
from reprogrid.signoff.tables import Table
from reprogrid.support.errors import BadInput
from reprogrid.support.text import inert, one_line, plain

MARKDOWN_BYTES = 1_000_000  # GitHub drops a job summary of over 1 MiB
COMMENT_BYTES = 60_000  # and refuses a comment of over 65,536 characters
_SECTION_BYTES = 2_000  # are kept for each later section
_MOST_ROWS = 40  # in a terminal or a comment
_MORE = "{} more are in the HTML and JSON forms."
_ON_THE_PAGE = "Add -o signoff.html for a page that lists every check, and has a filter."
_KEY_WIDTH = 10
_COMMANDS = ("triage", "rerun")


def as_text(signoff: Signoff, width: int = 110) -> str:
    def wrap(text: str, start: str = "", indent: int = 0) -> list[str]:
        return wrapped(plain(text), width, start, indent).splitlines()

    told = _outline(signoff)
    headline = wrap(f"{told.decision}: {told.subject}")
    lines = list(headline)
    for reason in [*told.reasons, told.totals]:
        lines += wrap(reason, "  ", 4)
    for section in told.sections:
        if section.is_folded:
            continue
        lines += ["", section.heading]
        aligned, entries = _fitted(section, width)
        lines += aligned
        for entry in entries:
            lines += wrap(entry.name, "  ", 4)
            lines += wrap(some(entry.names, FEW), " " * 6, 6) if entry.others else []
            for key, text in entry.facts:
                start = f"    {key:<{_KEY_WIDTH}} "
                lines += (
                    [start + text.replace("\n", " ")]
                    if key in COMMAND_KEYS
                    else wrap(text, start, len(start))
                )
            lines += [line for table in entry.tables for line in _text_table(table)]
            lines += [f"    | {line}" for line in plain(entry.excerpt).splitlines()]
        lines += [f"    {line}" for line in section.code.splitlines()]
    if any(len(each.names) > FEW for section in told.sections for each in section.entries):
        lines += ["", *wrap(_ON_THE_PAGE)]
    # A terminal shows the end of a long report, so the decision stands there too.
    return inert("\n".join([*lines, "", f"Decided at {signoff.time}", "", *headline]))


def as_markdown(signoff: Signoff) -> str:
    told = _outline(signoff)
    blocks = [f"# {told.decision}: {markdown_text(told.subject)}"]
    blocks += [
        "\n".join(f"- {markdown_text(reason)}" for reason in told.reasons[:100]),
        markdown_text(told.totals),
    ]
    for number, section in enumerate(told.sections):
        taken = sum(len(block.encode()) + 2 for block in blocks)
        kept = _SECTION_BYTES * (len(told.sections) - number - 1)
        body = _markdown_section(
            section, (COMMENT_BYTES if signoff.command else MARKDOWN_BYTES) - taken - kept
        )
        if section.is_folded:
            blocks += [f"<details><summary>{section.heading}</summary>", *body, "</details>"]
        else:
            blocks += [f"## {section.heading}", *body]
    return "\n\n".join(filter(None, [*blocks, f"Decided at {signoff.time}"]))


def as_html(signoff: Signoff) -> str:
    from markupsafe import Markup

    from reprogrid.reports.as_html import allowed, template

    script = Path(__file__).with_name("filter.js").read_text(encoding="utf-8")
    return template(Path(__file__).with_name("page.html")).render(
        told=_outline(signoff),
        commands=COMMAND_KEYS,
        time=signoff.time,
        few=FEW,
        script=Markup(script),
        script_hash=Markup(allowed(script)),
    )


def as_json(signoff: Signoff) -> str:
    return json.dumps(msgspec.to_builtins(signoff), indent=1)


def format_for(path: Path) -> Callable[[Signoff], str]:
    formats: dict[str, Callable[[Signoff], str]] = {
        ".md": as_markdown,
        ".html": as_html,
        ".json": as_json,
        ".txt": as_text,
        ".xml": as_junit,
    }
    if (found := formats.get(path.suffix.lower())) is None:
        raise BadInput(
            f"cannot tell the format of {path}", f"End its name with one of: {', '.join(formats)}."
        )
    return found


def _outline(signoff: Signoff) -> Outline:
    return with_record(project_outline(signoff) if signoff.command else outline(signoff), signoff)


def _fitted(section: Section, width: int) -> tuple[list[str], list[OutlineEntry]]:
    """The lines of its table, and its entries. A table that is too wide becomes an entry for each row."""
    if not section.table or not section.table.rows:
        return [], list(section.entries)
    header, rows = section.table.header, section.table.rows
    more = [OutlineEntry(_MORE.format(len(rows) - _MOST_ROWS))] * (len(rows) > _MOST_ROWS)
    shown = [[" ".join(plain(cell).split()) for cell in row] for row in rows[:_MOST_ROWS]]
    lines = textwrap.indent(text_table([header, *shown]), "  ").splitlines()
    if max(map(len, lines)) <= width:
        return lines, [*more, *section.entries]
    stacked = [
        OutlineEntry(name, [(key, cell) for key, cell in zip(header[1:], cells, strict=True) if cell])
        for name, *cells in shown
    ]
    return [], [*stacked, *more, *section.entries]


def _markdown_section(section: Section, room: int) -> list[str]:
    """Its blocks, as far as they fit into so many bytes."""
    blocks: list[str] = []
    code = [markdown_block(section.code)] if section.code else []
    if len("".join(code).encode()) > room / 2:
        code = ["They are in the HTML and JSON forms."]
    room -= len("".join(code).encode()) + 200
    left_out = 0
    if section.table and (rows := section.table.rows):
        head, rule, *lines = markdown_table(section.table.header, rows[:_MOST_ROWS]).splitlines()
        fitting = _within(lines, room - len(head))
        blocks.append("\n".join([head, rule, *fitting]))
        room -= len(blocks[0].encode())
        left_out = len(rows) - len(fitting)
    entries = _within(("\n\n".join(_markdown_entry(each)) for each in section.entries), room)
    left_out += len(section.entries) - len(entries)
    return [*blocks, *entries, *[_MORE.format(left_out)] * bool(left_out), *code]


def _within(blocks: Iterable[str], room: int) -> list[str]:
    fitting = []
    for block in blocks:
        if (room := room - len(block.encode()) - 2) < 0:
            break
        fitting.append(block)
    return fitting


def _text_table(table: Table) -> list[str]:
    rows = [[one_line(plain(cell), 60) for cell in row] for row in (table.header, *table.rows)]
    return ["", *textwrap.indent(text_table(rows), "    ").splitlines()]


def _markdown_entry(entry: OutlineEntry) -> Iterator[str]:
    if not entry.facts:
        names = f"\n  - {markdown_text(some(entry.names, FEW))}" if entry.others else ""
        yield f"- {markdown_text(entry.name)}{names}"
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
