"""The Python in one block, without the prompts, shell lines and output that were pasted with it."""

import ast
import re
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from reprogrid.support.formatting import parsed

Lines = Sequence[str]

PROMPT = re.compile(r"\s*(?:>>>(?: |$)|In \[[\d ]*\]: ?)")
CONTINUATION = re.compile(r"\s*\.{3,}:?(?: |$)")
_SHELL = re.compile(
    r"(?:\([\w.-]+\) )?(?:\S+@\S+[$#] |[$!] ?)|(?:[A-Z_]+=\S+ +)*(?:python[\d.]*|pip3?|conda|uv|export|cat"
    r"|cd) +[^=\s]"
)
_MAGIC = re.compile(r"(\s*)(?:\w+ = )?%(%?)([a-z]\w*)\b((?: +-[nr] ?\d+| +-[qo]\b)*) *(.*)")
_TRACEBACK = re.compile(r'Traceback \(most recent|\s*File "[^"]+", line \d|-{40,}$|Fatal Python error')
_RAISED = re.compile(r"[\w.]+(?:Error|Exception)\b|Traceback \(most recent")
_GOES_ON = re.compile(r"\s|$|#|[)\]}]|(?:else|elif|except|finally)\b")
_LIKE_CODE = re.compile(
    r"(?:def|class) \w+ ?[(:]|(?:for|while|with|if) .*:\s*(?:#.*)?$|try:|@\w|from [\w.]+ import "
    r"|import \w+\S*$"
    r"|assert\b|[A-Za-z_][\w.\[\], ]*? ?[-+*/]?= ?(?:[A-Za-z_][\w.]*\(|[\[({]\s*$|\"\"\"|''')|print ?[(\"']"
    r"|\w+(?:\.\w+)+\("
)
_PRINTED = re.compile(
    r"\W*(?:[\w ]+= ?)?(?:tensor|(?:Device)?Array|array|torch\.Size|torch\.return_types\.\w+)\("
)
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201a\u201c\u201d\u201e", "'" * 3 + '"' * 3)
_DEEPEST = 120
_MOST_BROKEN = 5  # lines; each costs a search for the end of its statement
_MOST_LINES = 3000
_LONGEST_STATEMENT = 200  # unindented lines, as those of a pasted matrix are


@dataclass(frozen=True)
class Snippet:
    source: str
    commands: tuple[str, ...] = ()  # shell lines
    broken: str | None = None  # the first line that was meant as code, and does not parse
    timed: bool = False  # by a magic


def parse(source: str) -> ast.Module | None:
    """None also for a tree so deep that walking it would overflow the stack."""
    try:
        tree = parsed(source)
    except MemoryError:  # as the parser calls its own stack's overflow
        return None
    level: list[ast.AST] = [tree] if tree else []
    for _ in range(_DEEPEST):
        if not (level := [child for node in level for child in ast.iter_child_nodes(node)]):
            return tree
    return None


def in_tracebacks(lines: Lines) -> set[str]:
    """Their frames, and the lines of source that Python or IPython quotes there."""
    return {
        re.sub(r"^-*> *\d+ ", "", line.strip())
        for before, line in pairwise(["", *lines])
        if 'File "' in before + line or re.match(r"-+> *\d+ ", line)
    }


def snippet_of(lines: Lines) -> Snippet:
    if len(lines) > _MOST_LINES:
        return Snippet("")
    commands = tuple(line for line in lines if _SHELL.match(line) or line.startswith("%env "))
    timed = any(re.search(r"%time(?:it)?\b", line) for line in lines)
    if any(PROMPT.match(line) for line in lines):
        parts = list(_transcript(lines))
    else:
        parts = list(_statements(_inline_program(lines) or lines))
    source = "\n".join(text for text, is_whole in parts if is_whole)
    broken = next((text.strip().partition("\n")[0] for text, is_whole in parts if not is_whole), None)
    tree = parse(source)
    return Snippet(source.strip("\n") if tree and tree.body else "", commands, broken, timed)


def _inline_program(lines: Lines) -> Lines | None:
    """That of `python -c "..."`."""
    found = re.search(r"""(?s)\bpython[\d.]* (?:-\w+ )*-c +('[^']*'|"(?:[^"\\]|\\.)*")""", "\n".join(lines))
    if not found or any(
        line.startswith(("import ", "from ")) for line in found.string[: found.start()].split("\n")
    ):
        return None
    return textwrap.dedent(shlex.split(found[1])[0]).split("\n")


def _without_magic(line: str) -> str:
    magic = _MAGIC.fullmatch(line)
    if magic and not magic[2] and magic[3] in ("time", "timeit"):
        return magic[1] + magic[5]
    return f"# {line}" if (magic and not magic[1]) or re.match(r"![a-z]", line) else line


def _statements(pasted: Lines) -> Iterator[tuple[str, bool]]:
    """Each statement at the top level, and whether it parses. Output is left out."""
    lines = [_without_magic(line) for line in pasted]
    at, after_output, broken = 0, False, 0
    while at < len(lines) and broken < _MOST_BROKEN and not _TRACEBACK.match(lines[at]):
        line, end = lines[at], at + 1
        if not line.strip() or line.lstrip().startswith("#"):
            yield line, True
        elif line[0].isspace():
            if not after_output and _LIKE_CODE.match(line.lstrip()):
                yield line, False
        elif _SHELL.match(line):
            after_output = True
        else:
            text, end = _statement_at(lines, at)
            after_output = text is None or _is_output(text, lines[:at])
            if text is not None and not after_output:
                yield text, True
            elif text is None and _LIKE_CODE.match(line) and not _PRINTED.match(line):
                broken += 1
                yield line, False
        at = end


def _statement_at(lines: Lines, start: int) -> tuple[str | None, int]:
    ends = (
        at for at in range(start + 1, len(lines) + 1) if at == len(lines) or not _GOES_ON.match(lines[at])
    )
    is_open = len(re.findall(r"[(\[{]", lines[start])) > len(re.findall(r"[)\]}]", lines[start]))
    can_go_on = _LIKE_CODE.match(lines[start]) or is_open or re.search(r"\\$|\"\"\"|'''", lines[start])
    for end in islice(ends, _LONGEST_STATEMENT if can_go_on else 1):
        text = "\n".join(lines[start:end])
        for each in dict.fromkeys([text, text.translate(_STRAIGHT_QUOTES), text.expandtabs(4)]):
            if parse(each):
                return each, end
    # What follows may be indented output, or the frames of a traceback.
    return lines[start] if parse(lines[start]) else None, start + 1


def _is_output(text: str, before: Lines) -> bool:
    """Much output is valid Python: `tensor([1.])`, `True`, `loss: 0.5`, `numpy==1.26`."""
    tree = parse(text)
    if not tree or len(tree.body) != 1:
        return False
    statement = tree.body[0]
    if isinstance(statement, ast.AnnAssign):
        return statement.value is None or _RAISED.match(text) is not None
    if printed := _PRINTED.match(text):
        name = re.findall(r"([\w.]+)\($", printed[0])[0]
        if "." in name:
            return isinstance(statement, ast.Expr)
        is_bound = any(re.search(rf"(?:import|def) .*(?:\b{name}\b|\*)|^{name} =", line) for line in before)
        return not is_bound
    if not isinstance(statement, ast.Expr):
        return False
    # An operator or an index is enough to run a kernel.
    acts = (ast.Call, ast.Subscript, ast.BinOp, ast.Attribute)
    is_ellipsis = text.strip().startswith("...")
    names_something = any(isinstance(node, ast.Name) for node in ast.walk(statement))
    return not (
        is_ellipsis or (names_something and any(isinstance(node, acts) for node in ast.walk(statement)))
    )


def _transcript(lines: Lines) -> Iterator[tuple[str, bool]]:
    starts = [at for at, line in enumerate(lines) if PROMPT.match(line)]
    if any(line.startswith(("import ", "from ")) for line in lines[: starts[0]]):
        yield from _statements(lines[: starts[0]])
    entries = [_entry(lines[start:end]) for start, end in zip(starts, [*starts[1:], len(lines)], strict=True)]
    entries = _joined(entries)
    raised = [number for number, (_, output) in enumerate(entries) if any(map(_RAISED.match, output))]
    for number, (code, output) in enumerate(entries):
        tree = parse(code)
        if not tree:
            if not any("SyntaxError" in line for line in output):  # or else the reporter typed it again
                yield code, False
        elif number in raised[:-1]:  # a prompt goes on after an exception
            yield f"try:\n{textwrap.indent(code, '    ')}\nexcept Exception:\n    traceback.print_exc()", True
        elif not re.fullmatch(r"\s*(?:(?:exit|quit)(?:\(\))?)?\s*", code):
            yield _shown(code, tree) if any(output) else code, True


def _entry(lines: Lines) -> tuple[str, list[str]]:
    """What was typed at one prompt, and what it printed."""
    typed, rest = [PROMPT.sub("", lines[0], count=1)], list(lines[1:])
    while rest and CONTINUATION.match(rest[0]):
        typed.append(CONTINUATION.sub("", rest.pop(0), count=1))
    typed = [_without_magic(line) for line in typed]
    if not parse("\n".join(typed)):  # the continuation prompts may not have been copied
        indented = next((n for n, line in enumerate(rest) if line[:1].strip(" \t)]}")), len(rest))
        if parse("\n".join(typed + rest[:indented])):
            typed, rest = typed + rest[:indented], rest[indented:]
    return "\n".join(typed).rstrip(), [line.strip() for line in rest]


def _joined(entries: list[tuple[str, list[str]]]) -> list[tuple[str, list[str]]]:
    """Documentation often has `>>>` before every line of a statement."""
    joined: list[tuple[str, list[str]]] = []
    for code, output in entries:
        is_open = joined and not any(joined[-1][1]) and joined[-1][0].count("\n") < _LONGEST_STATEMENT
        if is_open and code and (_GOES_ON.match(code) or not parse(joined[-1][0])):
            code = f"{joined.pop()[0]}\n{code}"
        joined.append((code, output))
    return joined


def _shown(code: str, tree: ast.Module) -> str:
    """The prompt printed the last value, and JAX does not wait for one that nobody looks at."""
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr) or last.col_offset:
        return code
    value = ast.get_source_segment(code, last) or ""
    before, _, after = code.rpartition(value)
    if value.startswith("print(") or "assert" in value or "#" in before.rpartition("\n")[2]:
        return code
    return f"{before}print({value}){after}"
