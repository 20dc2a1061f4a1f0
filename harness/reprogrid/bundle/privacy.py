"""A bundle goes to another company, so no password may be in it. It is verified after it has been masked."""

import io
import re
import tokenize
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reprogrid.scenario.cell import Cell
from reprogrid.support.secrets import MASK, without_secrets

# A tokenizer's pad_token is no secret, nor is a compiler's pass.
_SECRET_NAME = re.compile(
    r"(?:password|passwd|secret|(?:api|access|secret|private|licen[sc]e)[_-]?key"
    r"|(?<!(?:pad|eos|bos|unk|sep|cls|end|ask|art|top)_)token)$",
    re.IGNORECASE,
)
_SHORTEST = 6  # a shorter value is masked where it is set, but cannot be told from other words
_ASSIGNED = re.compile(r"""([\w.-]+)['"]?\]? *[:=] *[a-zA-Z]?['"]?$""")
_SETTING = re.compile(r"""^([ \t]*(?:export )?['"]?([\w.-]+)['"]? *[:=] *['"]?)([^\s'",]{6,})""", re.M)
# Weights hold a short run of printable bytes now and then, but hardly ever one as long as this.
_TEXT_IN_BINARY = re.compile(rb"[ -~]{16,}")
_LARGEST_TEXT = 16 << 20


@dataclass(frozen=True)
class Masker:
    project: Path
    known: tuple[str, ...] = ()  # the values of settings whose names say that they are secret

    @classmethod
    def of(cls, cells: Iterable[Cell]) -> "Masker":
        values: set[str] = set()
        for cell in cells:
            row, variables = cell.row, cell.sdk.recipe.env | cell.release.source.env
            values |= {*_secret_values([variables, row.env, row.options, cell.params])}
            project = cell.folder.parent.parent if cell.folder.parent.name == "scenarios" else Path.cwd()
        return cls(project, tuple(sorted((v for v in values if len(v) >= _SHORTEST), key=len, reverse=True)))

    def text(self, text: str) -> str:
        for value in self.known:
            text = text.replace(value, MASK)
        return without_secrets(text, self.project)

    def data(self, value: Any, name: str = "") -> Any:
        """Settings, nested to any depth."""
        if isinstance(value, Mapping):
            return {key: self.data(each, str(key)) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(each, name) for each in value]
        if isinstance(value, str):
            return MASK if value and _SECRET_NAME.search(name) else self.text(value)
        return value

    def pattern(self, pattern: str) -> str:
        """A regular expression, which goes on matching whatever stands in a secret's place."""
        return self.text(pattern).replace(MASK, r"\S+")

    def file(self, path: Path) -> bool:
        """Returns whether it held a secret."""
        before = path.read_bytes()
        if b"\0" in before or len(before) > _LARGEST_TEXT or not _is_utf8(before):
            after = self._binary(before)
        elif path.suffix == ".py":
            after = self.python(before.decode()).encode()
        elif re.search(rb"[\x01-\x08\x0e-\x1a]", before):  # a small protobuf file
            after = self._binary(before)
        else:
            after = self.text(_SETTING.sub(_masked_setting, before.decode())).encode()
        if after != before:
            path.write_bytes(after)
        return after != before

    def python(self, code: str) -> str:
        """Strings and comments only: `login(password=given)` holds no secret, and must go on working."""
        lines = io.StringIO(code).readlines()
        try:
            tokens = list(tokenize.generate_tokens(iter(lines).__next__))
        except (tokenize.TokenError, SyntaxError):
            return self.text(code)
        starts = [0]
        for line in lines:
            starts.append(starts[-1] + len(line))
        for token in reversed(tokens):
            if tokenize.tok_name[token.type] not in ("STRING", "FSTRING_MIDDLE", "COMMENT"):
                continue
            start, end = (starts[row - 1] + column for row, column in (token.start, token.end))
            assigned = _ASSIGNED.search(lines[token.start[0] - 1][: token.start[1]][-200:])
            if token.type == tokenize.STRING and assigned and _SECRET_NAME.search(assigned[1]):
                masked = re.sub(
                    rf"""(?s)(['"]+)[^'"].{{{_SHORTEST - 1},}}\1$""", rf"\1{MASK}\1", token.string
                )
            else:
                masked = self.text(code[start:end])
            code = code[:start] + masked + code[end:]
        return code

    def _binary(self, content: bytes) -> bytes:
        """Each mask is as long as its secret, so that no offset moves."""
        for value in self.known:
            content = content.replace(value.encode(), b"*" * len(value.encode()))
        texts = b"\n".join(_TEXT_IN_BINARY.findall(content)).decode()
        if self.text(texts) == texts:
            return content
        return _TEXT_IN_BINARY.sub(lambda found: self._in_place(found[0].decode()).encode(), content)

    def _in_place(self, text: str) -> str:
        kept = re.fullmatch("(.+?)".join(map(re.escape, self.text(text).split(MASK))), text)
        assert kept
        for number in range(1, len(kept.groups()) + 1):
            text = text[: kept.start(number)] + "*" * len(kept[number]) + text[kept.end(number) :]
        return text


def _secret_values(value: object, name: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _secret_values(each, str(key))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _secret_values(each, name)
    elif isinstance(value, str) and _SECRET_NAME.search(name):
        yield value


def _masked_setting(found: re.Match[str]) -> str:
    """A value such as `<pad>` or `$TOKEN` only stands for something."""
    is_secret = _SECRET_NAME.search(found[2]) and found[3][0] not in "<[{$"
    return found[1] + MASK if is_secret else found[0]


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content
