"""The script, the files beside it, and the passes over both."""

import os
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from msgspec import structs

from reprogrid.formats.editor import Editor, Greedy, Guided, InChunks, Shrinking
from reprogrid.formats.registry import companions
from reprogrid.formats.shell import sources, syntax
from reprogrid.formats.workload import Workload
from reprogrid.support import cache
from reprogrid.support.folders import SCENARIO_FILES, content_files
from reprogrid.support.text import count
from reprogrid.verdict.identity import FailureId
from reprogrid.verdict.observation import Observation

_SOURCE = re.compile(r"\.(?:cc?|cpp|cxx|c\+\+|cu|cuh|hh?|hpp|py|sh)$")
_BUILDER = "build.py"  # it has done its work, and a bundle leaves it out
_LARGEST_SOURCE = 300_000  # bytes
_FULL_PATH = re.compile(rb"(?<![\w.}$)*/-])/[\w.+/-]+")
_HELPERS = ("cd", "set", "echo", "printf", "mkdir", "rm", "cp", "mv", "cat", "tee", "grep", "true", "exit")


@dataclass(frozen=True)
class NamedModel:
    """A model among the script's files, with its format's editor."""

    editor: Editor[Any]
    workload: Workload

    @cached_property
    def parsed(self) -> tuple[Any, bool]:
        """None if it cannot be edited; and whether it is valid, as each smaller one must then be."""
        if (model := self.editor.parse(self.workload)) is None:
            return None, False
        valid = self.editor.checked(model, strict=True)
        return self.editor.checked(model, strict=False) if valid is None else valid, valid is not None


@dataclass(frozen=True, eq=False)
class ShellSource:
    code: bytes
    path: str
    files: frozenset[str]  # that are left of the others in its folder
    sources: Mapping[str, bytes]  # of those files, as they are now
    models: Mapping[str, Any]  # likewise
    edited: frozenset[str] = field(default_factory=frozenset)

    def with_code(self, code: bytes | None) -> "ShellSource | None":
        return None if code is None else replace(self, code=code)

    def with_source(self, name: str, text: bytes) -> "ShellSource":
        return replace(self, sources={**self.sources, name: text}, edited=self.edited | {name})

    def without(self, names: Sequence[str]) -> "ShellSource":
        return replace(
            self,
            files=self.files.difference(names),
            sources={name: each for name, each in self.sources.items() if name not in names},
            models={name: each for name, each in self.models.items() if name not in names},
            edited=self.edited.union(self.sources.keys() & names),
        )


class ShellEditor(Editor[ShellSource]):
    unit = "word"
    keeps_own_checks = False

    def __init__(self, path: str, code: bytes, models: Callable[[], Mapping[str, NamedModel]]) -> None:
        self._path, self._code, self._find_models = path, code, models

    @cached_property
    def _models(self) -> Mapping[str, NamedModel]:
        return {name: each for name, each in self._find_models().items() if each.parsed[0] is not None}

    @property
    def passes(self) -> Sequence[Greedy[Any] | InChunks[Any] | Guided[Any]]:  # type: ignore[override]
        """A smaller model makes every later run quicker, and each edit of a source costs a compiler's run."""
        return [
            _spans(syntax.statements),
            _versions(syntax.plainer),
            _spans(syntax.flags),
            _spans(syntax.single_words),
            _versions(syntax.smaller_values),
            InChunks(lambda it: list(it.models), ShellSource.without),
            *(self._lifted(name, each) for name, it in self._models.items() for each in it.editor.passes),
            InChunks(lambda it: list(it.sources), ShellSource.without),
            Guided(_shrink_sources),
        ]

    def parse(self, workload: Workload) -> ShellSource:
        names = {str(each) for each in content_files(workload.folder)}
        names -= {self._path, *SCENARIO_FILES}
        files = {name: workload.folder / name for name in sorted(names - {_BUILDER}) if _SOURCE.search(name)}
        texts = {name: it.read_bytes() for name, it in files.items() if it.stat().st_size <= _LARGEST_SOURCE}
        models = {name: each.parsed[0] for name, each in self._models.items()}
        return ShellSource(self._code, self._path, frozenset(names), texts, models)

    def size(self, model: ShellSource) -> int:
        nodes = sum(self._models[name].editor.size(each) for name, each in model.models.items())
        return nodes + sum(map(syntax.size, [model.code, *model.sources.values()]))

    def describe(self, model: ShellSource) -> str:
        commands = [syntax.words(each) for each in syntax.nodes(model.code, "command")]
        parts = [f"{count(len(commands), 'command')} of {count(sum(map(len, commands)), 'word')}"]
        if model.sources:
            parts.append(
                f"{count(sum(len(e.splitlines()) for e in model.sources.values()), 'line')} of source"
            )
        for name, each in model.models.items():
            editor = self._models[name].editor
            parts.append(f"{name} with {count(editor.size(each), editor.unit)}")
        return ", ".join(parts)

    def listing(self, model: ShellSource) -> str:
        """What a reader needs beside the script."""
        texts = {name: each.decode(errors="replace") for name, each in model.sources.items()}
        texts |= {name: self._models[name].editor.listing(each) for name, each in model.models.items()}
        return "\n\n".join(f"==> {name} <==\n{text.rstrip()}" for name, text in texts.items())

    def key(self, model: ShellSource) -> Hashable:
        models = tuple(self._models[name].editor.key(each) for name, each in model.models.items())
        return model.code, model.files, tuple(model.sources.values()), models

    def operations(self, model: ShellSource) -> list[str]:
        """Its models' operators; or else its programs."""
        found = [op for name, it in model.models.items() for op in self._models[name].editor.operations(it)]
        commands = (syntax.words(each) for each in syntax.nodes(model.code, "command"))
        programs = (" ".join(each[: 3 if each[1:2] == ["-m"] else 1]) for each in commands)
        return found or [os.path.basename(each) for each in programs if each not in _HELPERS]

    def write(self, model: ShellSource, original: Workload, folder: Path) -> Workload:
        """An attempt works on a copy, so links to the user's files are safe here."""
        for name in (*model.files, model.path):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name in model.files - model.edited:
            (folder / name).symlink_to(os.path.abspath(original.folder / name))
        for name in model.edited & model.sources.keys():
            (folder / name).write_bytes(model.sources[name])
            (folder / name).chmod((original.folder / name).stat().st_mode | 0o200)
        for name in model.edited & model.models.keys():
            self._write_model(name, model.models[name], folder)
        (folder / model.path).write_bytes(model.code)
        return structs.replace(
            original,
            key=cache.digest(str(folder)),
            folder=folder,
            script=model.path,
            command=(),
            recompiles=any(map(_SOURCE.search, model.edited)),
        )

    def tensors(self, model: ShellSource) -> tuple[()]:
        """Nothing is recorded: the program itself says whether it has failed."""
        return ()

    def expected(self, model: ShellSource) -> None:
        return None

    def knows_its_failure(self, model: ShellSource) -> bool:
        return False

    def identity(self, model: ShellSource, found: FailureId, seen: Observation) -> FailureId:
        if seen.ending != "exit":
            return found.without_python_site()
        # It is the user's own if it is an assertion, has no words, or has words that the user wrote.
        written = b"\n".join([model.code, *model.sources.values()]).decode(errors="replace")
        phrases = re.findall(r"[A-Za-z][A-Za-z ]+[A-Za-z]", seen.exception)
        is_own = not phrases or max(phrases, key=len) in written or seen.exception_type == "AssertionError"
        return replace(found.without_python_site(), own_check=is_own)

    def kept_inside(
        self, model: ShellSource, refused: Observation, *, may_drop: bool
    ) -> Iterable[ShellSource]:
        """Each full path that leads to what was refused becomes one in the working folder."""
        target = os.fsencode(str(refused.refused))
        paths = [each for each in _FULL_PATH.finditer(model.code) if each[0].strip(b"/")]
        if moved := {it.span(): it[0] for it in paths if target.startswith(os.path.realpath(it[0]))}:
            code = syntax.replaced(model.code, {span: b"scratch" + it for span, it in moved.items()})
            start = code.find(b"\n") + 1 if code.startswith(b"#!") else 0
            making = b"mkdir -p scratch" + os.path.dirname(target) + b"\n"
            yield replace(model, code=code[:start] + making + code[start:])

    def _lifted(
        self, name: str, inner: Greedy[Any] | InChunks[Any] | Guided[Any]
    ) -> Greedy[Any] | InChunks[Any]:
        named = self._models[name]

        def put(source: ShellSource, model: object | None) -> ShellSource | None:
            if model is None or (model := named.editor.checked(model, strict=named.parsed[1])) is None:
                return None
            return replace(source, models={**source.models, name: model}, edited=source.edited | {name})

        def candidates(source: ShellSource) -> Iterator[ShellSource | None]:
            if isinstance(inner, Greedy) and name in source.models:
                yield from map(partial(put, source), inner.candidates(source.models[name]))

        if not isinstance(inner, InChunks):
            return Greedy(candidates)
        return InChunks(
            lambda it: inner.items(it.models[name]) if name in it.models else (),
            lambda it, chunk: put(it, inner.without(it.models[name], chunk)),
        )

    def _write_model(self, name: str, model: object, folder: Path) -> None:
        named, place = self._models[name], folder / ".model"
        place.mkdir()
        written = Path(named.editor.write(model, named.workload, place).files["model"])
        for each in companions(written):
            if (place / each).is_file():
                os.replace(place / each, (folder / name).parent / each)
        os.replace(written, folder / name)
        cache.remove(place)


def _spans(find: Callable[[bytes], Sequence[syntax.Span]]) -> InChunks[ShellSource]:
    return InChunks(lambda it: find(it.code), lambda it, spans: it.with_code(syntax.without(it.code, spans)))


def _versions(smaller: Callable[[bytes], Iterable[bytes | None]]) -> Greedy[ShellSource]:
    return Greedy(lambda it: map(it.with_code, smaller(it.code)))


def _shrink_sources(search: Shrinking[ShellSource]) -> None:
    def adopt(name: str, text: bytes) -> bool:
        return search.first([search.best.with_source(name, text)]) is not None

    while True:
        before = search.best
        for name, text in before.sources.items():
            sources.shrink(text, partial(adopt, name), is_new=name not in before.edited)
        if search.best is before:
            return
