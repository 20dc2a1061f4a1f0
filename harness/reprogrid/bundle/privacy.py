"""A bundle goes to another company, so no password may be in it. It is verified after it has been masked."""

import io
import json
import re
import tokenize
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reprogrid.bundle import archives
from reprogrid.scenario.cell import Cell
from reprogrid.support import secret_search, secrets
from reprogrid.support.folders import content_files
from reprogrid.support.secret_search import SECRET_NAME, SHORTEST
from reprogrid.support.secrets import MASK, without_secrets

_LARGEST_TEXT = 16 << 20
_WINDOW, _OVERLAP = 64 << 20, 1 << 16  # in which a large file is searched
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")
_KINDS = bytes(
    ord("t") if 32 <= n < 127 or n in b"\t\r\n" else ord("0" if n == 0 else "x") for n in range(256)
)
# Weights hold a short run of printable bytes now and then, but hardly ever one as long as this.
# Windows has two bytes for a character, and numpy four.
_TEXT_IN_BINARY = {len(one): re.compile(one * 16 + b"(?:%s)*+" % one) for one in (b"t", b"t0", b"t000")}
_YAML_ALIAS = re.compile(r"""^([ \t-]*(?:[\w.'"-]+: +)?)\*\*\*(?=(?: +#.*)?\s*$)""", re.M)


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
        return cls(project, tuple(sorted((v for v in values if len(v) >= SHORTEST), key=len, reverse=True)))

    def text(self, text: str) -> str:
        return self._without_known(_without_found(text, is_code=True))

    def data(self, value: Any, name: str = "") -> Any:
        """Settings, nested to any depth."""
        if isinstance(value, Mapping):
            return {key: self.data(each, str(key)) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(each, name) for each in value]
        if isinstance(value, str):
            return MASK if value and SECRET_NAME.search(name) else self.text(value)
        return value

    def pattern(self, pattern: str) -> str:
        """A regular expression, which goes on matching whatever stands in a secret's place."""
        return self.text(pattern).replace(MASK, r"\S+")

    def files(self, folder: Path, paths: Iterable[Path]) -> tuple[list[str], list[str]]:
        """Masks those files. Returns the names of those that held a secret, and warnings."""
        masked: dict[str, None] = {}
        warnings: dict[str, str] = {}
        paths = list(paths)
        for _ in range(2):  # a later file may tell that a value in an earlier one is a secret
            known = secrets.found()
            for path in paths:
                name, problems = str(path.relative_to(folder)), list[str]()
                if self.file(path, problems):
                    masked[name] = None
                if problems:
                    warnings[name] = f"{name} could not be searched for passwords and tokens: {problems[0]}."
            if secrets.found() == known:
                break
        return sorted(masked), list(warnings.values())

    def file(self, path: Path, problems: list[str] | None = None) -> bool:
        """Returns whether it held a secret. `problems` gains why a part of it could not be searched."""
        rewriter = archives.Rewriter(self._content, problems=[] if problems is None else problems)
        with path.open("r+b") as file:
            size, is_packed = path.stat().st_size, archives.is_packed(file.read(512))
            if size <= archives.MOST_UNPACKED:
                before = path.read_bytes()
                if (after := rewriter.rewritten(path.name, before)) != before:
                    path.write_bytes(after)
                return after != before
            if is_packed:
                rewriter.problems.append(f"it is an archive of over {archives.MOST_UNPACKED >> 20} MiB")
                return False
            held = False
            for start in range(0, size, _WINDOW):
                file.seek(start)
                if (after := self._binary(before := file.read(_WINDOW + _OVERLAP))) != before:
                    file.seek(start)
                    file.write(after)
                    held = True
            return held

    def learn(self, folder: Path) -> None:
        """From now on, the secrets in its smaller files are masked in what any attempt prints."""
        for path in (folder / name for name in content_files(folder)):
            if path.stat().st_size < _LARGEST_TEXT:
                archives.Rewriter(self._content, _LARGEST_TEXT).rewritten(path.name, path.read_bytes())

    def python(self, code: str) -> str:
        """`login(password=given)` holds no secret, and must go on working."""
        code = _without_found(code, is_code=True, remember=True)
        for value in secrets.found():  # a notebook's shell commands are no strings
            code = code.replace(value, MASK)
        lines = io.StringIO(code).readlines()
        try:
            tokens = list(tokenize.generate_tokens(iter(lines).__next__))
        except (tokenize.TokenError, SyntaxError):
            return self._without_known(code)
        starts, parts, done = [0], [], 0
        for line in lines:
            starts.append(starts[-1] + len(line))
        for token in tokens:
            if tokenize.tok_name[token.type] in ("STRING", "FSTRING_MIDDLE", "COMMENT"):
                start, end = (starts[row - 1] + column for row, column in (token.start, token.end))
                parts += [code[done:start], self._without_known(code[start:end])]
                done = end
        return "".join(parts) + code[done:]

    def _without_known(self, text: str) -> str:
        for value in self.known:
            text = text.replace(value, MASK)
        return without_secrets(text, self.project)

    def _plain(self, text: str) -> str:
        return self._without_known(_without_found(text, is_code=False, remember=True))

    def _content(self, name: str, content: bytes) -> bytes:
        text = content.decode(errors="surrogateescape") if len(content) <= _LARGEST_TEXT else "\0"
        if _CONTROL.search(text):
            return self._binary(content)
        if name.endswith(".py"):
            text = self.python(text)
        elif name.endswith(".ipynb"):
            text = self._notebook(text)
        elif (masked := self._plain(text)) != text:
            text = _YAML_ALIAS.sub(rf"\1'{MASK}'", masked) if name.endswith((".yaml", ".yml")) else masked
        return text.encode(errors="surrogateescape")

    def _notebook(self, text: str) -> str:
        def masked(value: Any, key: str = "") -> Any:
            if isinstance(value, dict):
                return {name: masked(each, name) for name, each in value.items()}
            if isinstance(value, list) and key in ("source", "text", "text/plain"):
                whole = "".join(value)
                return value if (after := masked(whole, key)) == whole else after.splitlines(keepends=True)
            if isinstance(value, list):
                return [masked(each, key) for each in value]
            if not isinstance(value, str) or key.startswith("image/"):
                return value
            return self.python(value) if key == "source" else self.data(self._plain(value), key)

        with suppress(ValueError, TypeError, RecursionError):
            before = json.loads(text.lstrip("\ufeff"))
            return text if (after := masked(before)) == before else json.dumps(after, indent=1) + "\n"
        return self._plain(text)

    def _binary(self, content: bytes) -> bytes:
        """Each mask is as long as its secret, so that no offset moves."""
        kinds, edited = (content + b"\0\0\0").translate(_KINDS), None
        for width, pattern in _TEXT_IN_BINARY.items():
            runs = [slice(*found.span(), width) for found in pattern.finditer(kinds)]
            text = b"\n".join(content[run] for run in runs)
            spans = _found_in(decoded := text.decode(), is_code=False, remember=True)
            if spans := [*spans, *secrets.places_in_data(decoded, self.project)]:
                masked, edited, at = bytearray(text), edited or bytearray(content), 0
                for start, end in spans:
                    masked[start:end] = b"*" * (end - start)
                for run in runs:
                    edited[run] = masked[at : (at := at + (run.stop - run.start) // width)]
                    at += 1
        content = bytes(edited or content)
        for value in (*self.known, *secrets.found()):  # which may be shorter than a run
            content = content.replace(value.encode(), b"*" * len(value.encode()))
        return content


def _found_in(text: str, *, is_code: bool, remember: bool) -> list[secret_search.Span]:
    spans = sorted({*secret_search.by_name(text, is_code=is_code), *secret_search.by_form(text)})
    if remember:
        secret_search.remember(text, spans)
    return spans


def _without_found(text: str, *, is_code: bool, remember: bool = False) -> str:
    parts, done = [], 0
    for start, end in _found_in(text, is_code=is_code, remember=remember):
        parts += [text[done:start], MASK] if start >= done else []
        done = max(done, end)
    return "".join(parts) + text[done:]


def _secret_values(value: object, name: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _secret_values(each, str(key))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _secret_values(each, name)
    elif isinstance(value, str) and SECRET_NAME.search(name):
        yield value
