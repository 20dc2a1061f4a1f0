"""The layout that every bug report shares, and the way to add a section to one that is written."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from reprogrid.reports.markup import markdown_block, markdown_text
from reprogrid.scenario.sdk import Form, Part
from reprogrid.support.cache import write_atomically

README = "README.md"
Parts = Mapping[Part, Sequence[str]]  # paragraphs of Markdown

# It follows the section that describes the failure. A tracker does not show it.
_END_OF_FINDINGS = "<!-- end of findings -->"


def render(form: Form, title: str, parts: Parts) -> str:
    """A heading with nothing under it is left out."""
    paragraphs = [f"# {markdown_text(title)}"]
    for heading, names in form.items():
        if body := [each for name in names for each in parts.get(name, ()) if each]:
            paragraphs += [f"## {heading}", *body]
        if "window" in names:
            paragraphs.append(_END_OF_FINDINGS)
    return "\n\n".join(each.strip("\n") for each in paragraphs) + "\n"


def add_section(folder: Path, heading: str, *paragraphs: str) -> None:
    """Put a section into the folder's README, after the range and after those that were added before.

    The paragraphs are Markdown: pass any text of a user's or an SDK's through `Masker.text`, and then
    through `markdown_text` or `markdown_block`.
    """
    lines = (folder / README).read_text(encoding="utf-8").split("\n")
    place = next((n for n in _outside_code(lines) if lines[n] == _END_OF_FINDINGS), len(lines))
    section = [f"## {markdown_text(heading)}", *(each.strip("\n") for each in paragraphs if each)]
    lines[place:place] = ["\n\n".join(section), ""]
    write_atomically(folder / README, "\n".join(lines).encode())


def bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {markdown_text(line)}" for line in lines)


def code_block(code: str, language: str) -> str:
    return markdown_block(code).replace("`text\n", f"`{language}\n", 1)


def _outside_code(lines: Sequence[str]) -> Iterator[int]:
    """A log or a script may hold any line, but none with a fence as long as its own."""
    fence = ""
    for number, line in enumerate(lines):
        if fence:
            fence = "" if line == fence else fence
        elif line.startswith("```"):
            fence = line[: len(line) - len(line.lstrip("`"))]
        else:
            yield number
