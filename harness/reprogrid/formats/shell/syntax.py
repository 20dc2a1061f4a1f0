"""The parts of a shell script that can go, as tree-sitter finds them. Each is a span of its bytes."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

Span = tuple[int, int]

_BASH = Language(tree_sitter_bash.language())
_BLOCKS = (
    "program",
    "do_group",
    "compound_statement",
    "subshell",
    "if_statement",
    "elif_clause",
    "else_clause",
)
_STATEMENT = re.compile(r"\w*(?:command|_statement|_assignments?)|pipeline|list|subshell|function_definition")
_LONGEST_LINE = 100
_EMPTY_LINES = re.compile(rb"\A(?:[ \t]*\n)+|(?<=\n)(?:[ \t]*\n)+")


@lru_cache(16)
def _root(code: bytes) -> Node:
    return Parser(_BASH).parse(code).root_node


def nodes(code: bytes, *types: str) -> Iterator[Node]:
    """In the order of the text, each before those within it."""
    waiting = [_root(code)]
    while waiting:
        node = waiting.pop()
        if not types or node.type in types:
            yield node
        waiting += reversed(node.named_children)


def words(command: Node) -> list[str]:
    """The program and its arguments, without their quotes."""
    parts = [*command.children_by_field_name("name"), *command.children_by_field_name("argument")]
    return [_unquoted(each) for each in parts]


def size(code: bytes) -> int:
    return len(code.split())


def without(code: bytes, spans: Sequence[Span]) -> bytes | None:
    """None if what is left is no script."""
    return _checked(code, replaced(code, dict.fromkeys(spans, b"")))


def replaced(code: bytes, changes: dict[Span, bytes]) -> bytes:
    """A span that lies within another goes with that."""
    parts, done = [], 0
    for (start, end), text in sorted(changes.items(), key=lambda each: (each[0][0], -each[0][1])):
        parts += [code[done:start], text] if start >= done else []
        done = max(done, end)
    return b"".join(parts) + code[done:]


def without_comments(code: bytes) -> bytes:
    comments = (each for each in nodes(code, "comment") if each.start_byte or not code.startswith(b"#!"))
    return replaced(code, {_with_its_line(code, each): b"" for each in comments})


def plainer(code: bytes) -> Iterator[bytes | None]:
    """With no comment and no empty line; and with one of its parts in the place of a loop or a pipeline."""
    yield _checked(code, _EMPTY_LINES.sub(b"", without_comments(code)))
    yield _checked(code, without_comments(code))  # a here-document may need its empty lines
    if max(map(len, (joined := re.sub(rb" *\\\n *", b" ", code)).split(b"\n"))) <= _LONGEST_LINE:
        yield _checked(code, joined)
    for node in nodes(
        code, "pipeline", "list", "if_statement", "for_statement", "subshell", "while_statement"
    ):
        body = node.child_by_field_name("body") or node
        for part in filter(_is_statement, body.named_children):
            yield _checked(code, replaced(code, {node.byte_range: code[slice(*part.byte_range)]}))


def statements(code: bytes) -> list[Span]:
    """At any depth, with the lines of here-documents."""
    found = [
        _with_its_line(code, child)
        for block in nodes(code, *_BLOCKS, "case_item")
        for child in filter(_is_statement, block.named_children)
        if child not in block.children_by_field_name("condition")
    ]
    for body in nodes(code, "heredoc_body"):
        start = code.rfind(b"\n", 0, body.start_byte) + 1
        found += [line.span() for line in re.compile(rb".*\n").finditer(code, start, body.end_byte)]
    return sorted(found)


def flags(code: bytes) -> list[Span]:
    """Each option with the word after it, and each other argument, variable and redirection."""
    found: list[Span] = []
    for run in _arguments(code):
        takes_a_value = False
        for start, end in run:
            word = code[start:end].lstrip(b" \t\\\n")
            is_option = bool(re.match(rb"--?[A-Za-z]", word))
            if takes_a_value and not is_option:
                start = found.pop()[0]
            found.append((start, end))
            takes_a_value = is_option and b"=" not in word
    for command in nodes(code, "command"):
        variables = (each for each in command.named_children if each.type == "variable_assignment")
        found += [(each.start_byte, (each.next_sibling or each).start_byte) for each in variables]
    return sorted([*found, *map(_with_its_space, nodes(code, "file_redirect"))])


def single_words(code: bytes) -> list[Span]:
    """A switch may stand before an argument that is not its own."""
    return [span for run in _arguments(code) for span in run]


def smaller_values(code: bytes) -> Iterator[bytes | None]:
    """An argument in JSON gives way to one of its parts, or loses one."""
    for node in nodes(code, "raw_string", "string"):
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(_unquoted(node)), dict | list):
                for smaller in _smaller(value):
                    text = shlex.quote(json.dumps(smaller, separators=(",", ":"), ensure_ascii=False))
                    yield replaced(code, {node.byte_range: text.encode(errors="surrogateescape")})


def _smaller(value: Any) -> Iterator[Any]:
    if not isinstance(value, dict | list):
        return
    parts = dict(value.items() if isinstance(value, dict) else enumerate(value))

    def rebuilt(items: dict[Any, Any]) -> Any:
        return items if isinstance(value, dict) else list(items.values())

    yield from (each for each in _within(parts.values()) if type(each) is type(value))
    yield from (rebuilt({key: each for key, each in parts.items() if key != gone}) for gone in parts)
    yield from (rebuilt(parts | {key: less}) for key, each in parts.items() for less in _smaller(each))


def _within(values: Iterable[Any]) -> Iterator[Any]:
    for each in values:
        if isinstance(each, dict | list):
            yield from _within(each.values() if isinstance(each, dict) else each)
            yield each


def _arguments(code: bytes) -> Iterator[list[Span]]:
    """Of each command, and of each variable that holds some. A span begins with the space before its word."""
    for node in nodes(code, "command", "array", "variable_assignment"):
        if node.type != "variable_assignment":
            parts = node.named_children if node.type == "array" else node.children_by_field_name("argument")
            yield list(map(_with_its_space, parts))
        elif (value := node.child_by_field_name("value")) and re.match(rb"""['"] *-""", value.text or b""):
            found = re.compile(rb"\s*\S+").finditer(code, value.start_byte + 1, value.end_byte - 1)
            yield [word.span() for word in found]


def _is_statement(node: Node) -> bool:
    return bool(_STATEMENT.fullmatch(node.type))


def _with_its_space(node: Node) -> Span:
    return (node.prev_sibling.end_byte if node.prev_sibling else node.start_byte), node.end_byte


def _with_its_line(code: bytes, node: Node) -> Span:
    """With the `;` or `&` that ends it; and if it is alone there, with its indentation and its newline."""
    start, end = node.byte_range
    if node.next_sibling and node.next_sibling.type in (";", "&"):
        end = node.next_sibling.end_byte
    line = code.rfind(b"\n", 0, start) + 1
    rest = re.compile(rb"[ \t]*(\n?)").match(code, end)
    assert rest
    if not rest[1]:
        return start, rest.end()
    before = code[line:start].rstrip()
    return (line + len(before), end) if before else (line, rest.end())


def _checked(before: bytes, code: bytes) -> bytes | None:
    is_broken = _root(code).has_error and not _root(before).has_error
    return (
        None
        if is_broken or code == before or not any(map(_is_statement, _root(code).named_children))
        else code
    )


def _unquoted(node: Node) -> str:
    text = (node.text or b"").decode(errors="surrogateescape")
    with suppress(ValueError):
        return " ".join(shlex.split(text))
    return text
