"""Split a report into its prose and the blocks that may hold code.

Reports are seldom valid Markdown: fences stay open, and mail and forums have none. A Markdown parser also
takes a `>>>` transcript for a quotation.
"""

import re
import textwrap
from dataclasses import dataclass

_FENCE = re.compile(r"\s*(?:[-*] |\d+\. )?(?:`{3,}|~{3,}) ?(?P<language>[\w+-]*)\s*")
_FENCE_WITH_CODE = re.compile(r"(?m)^( *`{3}(?:python3?|py)?) ?((?:import|from|>>>) [^`\n]*)$")
_FENCE_AFTER_TEXT = re.compile(r"(?m)^([^`\n]*[^`\s]) *(`{3}\w*) *$")
_SPAN = re.compile(r"\s*(`+)([^`]+)\1[.,]?\s*")
_OPENS_CODE = re.compile(
    r"\s*(?:>>> |In \[\d*\]:|import [\w.]+(?: as \w+)?\s*(?:$|[,;#])|from [\w.]+ import [\w(*]"
    r"|(?:\$ )?(?:\w+=\S+ )*python[\d.]* -c |\$ [\w./]|#include *[<\"]|#!/)"
)
_SENTENCE = re.compile(r"(?:[A-Z][a-z']*,?|\*\*\w+) [\w`'][^=]*|[A-Z][a-z]+:|#{2,} .*|\*\*.*")
_INTRODUCES = re.compile(r"(?i)[^.!?]$|\b(?:this|following|below|here)\b")
_OTHER_LANGUAGES = ("c", "cpp", "c++", "cuda", "java", "kotlin", "diff", "yaml", "json", "mlir", "cmake")


@dataclass(frozen=True)
class Block:
    lines: tuple[str, ...]
    lead: str  # the sentence or heading that introduces it
    language: str = ""  # as its fence is labelled

    @property
    def may_be_python(self) -> bool:
        return self.language not in _OTHER_LANGUAGES and not any(e.startswith("#include") for e in self.lines)


@dataclass(frozen=True)
class Layout:
    prose: tuple[str, ...]  # the lines outside blocks
    blocks: tuple[Block, ...]


def layout_of(text: str) -> Layout:
    lines = _FENCE_AFTER_TEXT.sub(_fence_on_its_own, _FENCE_WITH_CODE.sub(r"\1\n\2", text)).split("\n")
    prose: list[str] = []
    blocks: list[Block] = []
    at, lead = 0, ""
    while at < len(lines):
        line, end, language = lines[at], at + 1, ""
        if fence := _FENCE.fullmatch(line):
            close = next((n for n in range(end, len(lines)) if _FENCE.fullmatch(lines[n])), len(lines))
            held, language = lines[end:close], fence["language"].lower()
            end = close + 1
        elif span := _SPAN.fullmatch(line):
            held = [span[2]]
        elif _OPENS_CODE.match(line) or _opens_indented_block(lines, at):
            end = _end_of_unfenced(lines, at)
            held = lines[at:end]
        else:
            if line.strip():
                prose.append(line)
                lead = re.split(r"(?<=[.!?]) +(?=[A-Z])", line.strip())[-1]
                lead = lead if _INTRODUCES.search(lead) else ""
            at = end
            continue
        blocks.append(Block(tuple(textwrap.dedent("\n".join(held)).split("\n")), lead, language))
        at, lead = end, ""
    return Layout(tuple(prose), tuple(blocks))


def _fence_on_its_own(found: re.Match[str]) -> str:
    return found[0] if _FENCE.fullmatch(found[0]) else f"{found[1]}\n{found[2]}"


def _opens_indented_block(lines: list[str], at: int) -> bool:
    return bool(re.match(r"(?: {4}|\t)\s*[^\s*-]", lines[at])) and not (at and lines[at - 1].strip())


def _end_of_unfenced(lines: list[str], start: int) -> int:
    """At the first line that is indented less, or at a sentence that is no part of a program's output."""
    indent = lines[start][: len(lines[start]) - len(lines[start].lstrip())]
    in_string = False
    for at in range(start + 1, len(lines)):
        line = lines[at]
        is_sentence = not (indent or in_string or lines[at - 1].strip()) and _SENTENCE.fullmatch(line)
        if _FENCE.fullmatch(line) or is_sentence or (line.strip() and not line.startswith(indent)):
            return at
        in_string ^= line.count('"""') % 2 == 1
    return len(lines)
