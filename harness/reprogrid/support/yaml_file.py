"""Read a YAML file against a msgspec type, with errors that give the file, line and key.

The wanted type decides what a scalar means, so an unquoted version 2.10 stays "2.10".
"""

import math
import re
import types
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn, Union, get_args, get_origin, get_type_hints

import msgspec
import yaml

from reprogrid.support.encoding import read_text
from reprogrid.support.errors import BadInput, did_you_mean
from reprogrid.support.secrets import without_credentials
from reprogrid.support.text import one_line

MAX_BYTES = 1 << 20
MAX_DEPTH = 20
MAX_VALUES = 50_000

KeyPath = tuple[str | int, ...]

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_FORMS: dict[type, type] = {yaml.MappingNode: dict, yaml.SequenceNode: tuple}
_WANTED: dict[type, str] = {dict: "keys and values", tuple: "a list", str: "a single value"}


@dataclass(frozen=True)
class Document:
    """Checked plain data, and the line on which each part of it stands."""

    path: Path
    data: dict[str, Any] = field(default_factory=dict)
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def where(self, key: KeyPath) -> str:
        known = next((key[:n] for n in range(len(key), 0, -1) if key[:n] in self.lines), ())
        name = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in key)
        return f"{self.path}:{self.lines.get(known, 1)}" + (f": {one_line(name[1:], 80)}" if key else "")

    def fail(self, key: KeyPath, cause: str, remedy: str = "") -> NoReturn:
        raise BadInput(f"{self.where(key)}: {cause}", remedy)

    def require_file(self, key: KeyPath, name: str | None) -> None:
        """From the document's folder, if a name is given."""
        if name is not None and not ((folder := self.path.parent.resolve()) / name).is_file():
            self.fail(key, f"'{name}' is not in {folder}", "Add the file.")

    def require_pattern(self, key: KeyPath, pattern: str) -> None:
        try:
            re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            self.fail(key, f"not a regular expression: {error.args[0]}", "Escape its special characters.")


def read(path: Path, shape: type) -> Document:
    return parse(read_text(path, MAX_BYTES, "Keep data in files of its own."), path, shape)


def parse(text: str, path: Path, shape: type) -> Document:
    document = Document(path)
    document.data.update(_convert(_compose(text, path), shape, (), document))
    return document


def _compose(text: str, path: Path) -> yaml.Node:
    try:
        _check_limits(path, text)
        node: yaml.Node | None = yaml.compose(text, Loader=_Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, [error.context, error.problem]))
        if "nesting depth" in problem:  # the scanner's own limit, met while it looks ahead
            raise BadInput(f"{path}:{line}: nested more than {MAX_DEPTH} deep", "Flatten it.") from None
        remedy = "Indent with spaces, and put specifiers and patterns in single quotes: '>=1.19'."
        if text.lstrip().startswith("```"):
            remedy = "Remove the lines of the Markdown fence."
        elif "\xa0" in "".join(text.split("\n")[max(0, line - 2) : line]):
            remedy = "Replace the non-breaking spaces in or above that line with plain ones."
        raise BadInput(f"{path}:{line}: not valid YAML: {problem}", remedy) from None
    except yaml.YAMLError as error:
        raise BadInput(f"{path}: not valid YAML: {one_line(str(error))}", "Save it as plain text.") from None
    if node is None:
        raise BadInput(f"{path}:1: the file is empty", "Fill it in, or delete it.")
    return node


def _check_limits(path: Path, text: str) -> None:
    """Measure the document as it would be with aliases expanded, before anything recurses into it."""
    total = 0
    anchors: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, Loader=_Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, total))
            anchors[event.anchor] = MAX_VALUES  # an alias inside its own anchor never ends
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = unclosed.pop()
            anchors[anchor] = total - start
        elif isinstance(event, yaml.AliasEvent):
            total += anchors.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = 1 + len(event.value) // 100
            total += anchors[event.anchor]
        where = f"{path}:{event.start_mark.line + 1 if event.start_mark else 1}"
        if len(unclosed) > MAX_DEPTH:
            raise BadInput(f"{where}: nested more than {MAX_DEPTH} deep", "Flatten it.")
        if total > MAX_VALUES:
            raise BadInput(f"{where}: more than {MAX_VALUES} values, aliases expanded", "Split the file.")


def _convert(node: yaml.Node, shape: Any, key: KeyPath, document: Document) -> Any:
    document.lines.setdefault(key, node.start_mark.line + 1)
    if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
        document.fail(key, f"YAML reads '{node.tag}' as a tag", "Put the value in quotes.")
    have = _FORMS.get(type(node), str)
    if shape is Any:
        if have is str:
            return _guess(node)
        shape = dict[str, Any] if have is dict else tuple[Any, ...]
    options = _options(shape)
    if _is_null(node):
        document.fail(key, "has no value", "Give it one, or remove it.")
    if have not in options:
        document.fail(key, f"expected {' or '.join(_WANTED[form] for form in options)}, not {_WANTED[have]}")
    shape, limits = options[have]
    if have is str:
        return _scalar(node.value, shape, limits, key, document)
    if have is tuple:
        if not node.value and limits.min_length:
            document.fail(key, "the list is empty", "Give at least one entry.")
        return [_convert(item, get_args(shape)[0], (*key, n), document) for n, item in enumerate(node.value)]
    return _mapping(node, shape, key, document)


def _mapping(node: yaml.Node, shape: Any, key: KeyPath, document: Document) -> dict[str, Any]:
    fields = _fields(shape) if get_origin(shape) is None else None
    result: dict[str, Any] = {}
    for name, value in _entries(node, key, document).items():
        if fields is None:
            result[name] = _convert(value, get_args(shape)[1], (*key, name), document)
        elif name not in fields:
            document.fail((*key, name), "unknown key", did_you_mean(name, fields))
        elif value.value == "null" and _is_null(value) and type(None) in get_args(fields[name]):
            result[name] = None
        else:
            result[name] = _convert(value, fields[name], (*key, name), document)
    for name in _required(shape) if fields else ():
        if name not in result:
            document.fail(key, f"'{name}' is missing", "Add it.")
    return result


def _entries(node: yaml.Node, key: KeyPath, document: Document) -> dict[str, yaml.Node]:
    """A mapping's own entries laid over those that `<<` merges in."""
    merged: dict[str, yaml.Node] = {}
    own: dict[str, yaml.Node] = {}
    for name, value in node.value:
        if not isinstance(name, yaml.ScalarNode):
            document.fail(key, "a key must be a plain name")
        if name.value == "<<":
            for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(other, yaml.MappingNode):
                    document.fail(key, "'<<' merges keys and values only")
                merged = _entries(other, key, document) | merged
            continue
        place = (*key, name.value)
        first, document.lines[place] = document.lines.get(place), name.start_mark.line + 1
        if name.value in own:
            document.fail(place, f"duplicate key, first given on line {first}", "Keep one.")
        own[name.value] = value
    return merged | own


def _scalar(text: str, shape: Any, limits: msgspec.Meta, key: KeyPath, document: Document) -> Any:
    shown = one_line(without_credentials(text), 60)
    if "\0" in text:
        document.fail(key, "holds a NUL character", "Remove it.")
    if shape is str:
        return text
    if get_origin(shape) is Literal:
        if text.lower() not in get_args(shape):
            document.fail(key, f"'{shown}' is not allowed here", did_you_mean(text, get_args(shape)))
        return text.lower()
    if shape is bool:
        if text.lower() not in _BOOLEANS:
            document.fail(key, f"expected true or false, not '{shown}'")
        return _BOOLEANS[text.lower()]
    try:
        number = shape(text)
        finite = math.isfinite(number)
    except (ValueError, OverflowError):
        finite = False
    if not finite:
        document.fail(key, f"expected a {'whole ' if shape is int else ''}number, not '{shown}'")
    if limits.gt is not None and number <= limits.gt:
        document.fail(key, f"must be more than {limits.gt}")
    if limits.ge is not None and number < limits.ge:
        document.fail(key, f"must be at least {limits.ge}")
    if limits.le is not None and number > limits.le:
        document.fail(key, f"must be at most {limits.le}")
    return number


def _guess(node: yaml.Node) -> Any:
    """Type a free-form scalar as JSON would. Numbers that would lose digits, like 2.10, stay text."""
    text = node.value
    if getattr(node, "style", None):
        return text
    if _is_null(node):
        return None
    if text.lower() in ("true", "false"):
        return _BOOLEANS[text.lower()]
    if re.fullmatch(r"-?(0|[1-9]\d{0,17})", text):
        return int(text)
    if re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.(0|\d*[1-9])|(\.\d+)?[eE][-+]?\d{1,2})", text):
        return float(text)
    return text


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


@cache
def _options(shape: Any) -> Mapping[type, tuple[Any, msgspec.Meta]]:
    """For each form a node can take (mapping, list, scalar), the member of a union that reads it."""
    options = {}
    for member in get_args(shape) if get_origin(shape) in (Union, types.UnionType) else [shape]:
        member, limits = get_args(member)[:2] if get_origin(member) is Annotated else (member, msgspec.Meta())
        if member is not type(None):
            base = get_origin(member) or member
            form = dict if hasattr(base, "__struct_fields__") else base if base in (dict, tuple) else str
            options[form] = member, limits
    return options


@cache
def _fields(shape: type) -> dict[str, Any]:
    return get_type_hints(shape, include_extras=True)


@cache
def _required(shape: type[msgspec.Struct]) -> list[str]:
    return [each.name for each in msgspec.structs.fields(shape) if each.required]
