"""Read the models that a command ran, as probes/recording.py left them, and match those of two runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from reprogrid.formats.workload import Step
from reprogrid.support import cache

_FileName = Annotated[str, Meta(pattern=r"^\w[\w.]*$")]


class ModelSettings(Struct, frozen=True, kw_only=True):
    """A model.json."""

    sdk: _FileName
    files: _FileName  # a digest of them, and the name of their folder
    model: _FileName
    weights: _FileName | None = None
    name: str = ""  # none if it was loaded from bytes
    test: str = ""  # that loaded it
    order: int = 0
    options: dict[str, Any] = {}
    threads: int | None = None
    device: str = "cpu"
    env: dict[str, str] = {}


class _About(Struct, frozen=True):
    names: list[str]
    shapes: list[list[int]]
    test: str
    seconds: float


class _Note(Struct, frozen=True):
    name: str
    reason: str


@dataclass(frozen=True)
class Inference:
    inputs: Step
    shapes: str
    test: str
    seconds: float


@dataclass(frozen=True)
class ModelRun:
    name: str  # no other model of its run has it
    key: str  # changes with the files and the settings
    settings: ModelSettings
    folder: Path  # of its files
    inferences: tuple[Inference, ...]  # a sample, in the order in which they ran


def recorded_models(folder: Path | None) -> list[ModelRun]:
    """In the order in which they were loaded. Of several with one name, the second is NAME#2."""
    found = [
        ModelRun(_name(settings), file.parent.name, settings, files, _inferences(file.parent))
        for file in (folder.glob("models/*/model.json") if folder else ())
        if (settings := cache.read_json(file, ModelSettings))
        if (files := file.parents[2].resolve() / "files" / settings.files).is_dir()
    ]
    ran = {each.settings.files for each in found if each.inferences}
    found = [each for each in found if each.inferences or each.settings.files not in ran]
    seen, named = Counter[str](), []
    for each in sorted(found, key=lambda each: (not each.inferences, each.settings.order, each.key)):
        seen[each.name] += 1
        named.append(replace(each, name=f"{each.name}#{seen[each.name]}") if seen[each.name] > 1 else each)
    return named


def unrecorded(folder: Path | None) -> dict[str, str]:
    """Why inferences were left out, by the name of their model or SDK."""
    files = sorted(folder.glob("notes/*/note.json")) if folder else ()
    reasons = defaultdict(list)
    for note in filter(None, (cache.read_json(file, _Note) for file in files)):
        reasons[note.name].append(note.reason)
    return {name: "; ".join(sorted(reasons[name])[:3]) for name in sorted(reasons)}


def counterparts(ours: Sequence[ModelRun], theirs: Sequence[ModelRun]) -> dict[str, ModelRun]:
    """For each of our models by its name, the one that had its place in the other run, where that is clear.

    A command that exports a model may write other bytes each time, under a name that it draws at random.
    """
    found: dict[str, ModelRun] = {}
    ways: list[Callable[[ModelRun], Hashable]] = [
        lambda each: each.key,
        lambda each: (_use(each), each.settings.name, each.settings.test),
        lambda each: (_use(each), each.settings.test),
        lambda each: (_use(each), each.settings.name),
    ]
    for way in ways:
        taken = {each.key for each in found.values()}
        groups = defaultdict[Hashable, tuple[list[ModelRun], list[ModelRun]]](lambda: ([], []))
        for each in ours:
            groups[way(each)][0].extend([each] * (each.name not in found))
        for each in theirs:
            groups[way(each)][1].extend([each] * (each.key not in taken))
        for left, right in groups.values():
            if len(left) == len(right):
                found |= {each.name: other for each, other in zip(left, right, strict=True)}
    return found


def _use(model: ModelRun) -> Hashable:
    settings = model.settings
    return cache.digest(settings.sdk, settings.model, settings.options, settings.device)


def _name(settings: ModelSettings) -> str:
    name = settings.name or f"in-memory{Path(settings.model).suffix}"
    entry = settings.options.get("method") or settings.options.get("signature")
    return f"{name}.{entry}" if entry else name


def _inferences(folder: Path) -> tuple[Inference, ...]:
    return tuple(
        Inference(
            {name: str(file.resolve().with_name(f"{number}.npy")) for number, name in enumerate(about.names)},
            str(about.shapes),
            about.test,
            about.seconds,
        )
        for file in sorted(folder.glob("*/inputs.json"))
        if (about := cache.read_json(file, _About))
    )
