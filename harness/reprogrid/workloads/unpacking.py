"""Check a model and its arrays, and store them as an attempt reads them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from reprogrid.formats.base import is_inside
from reprogrid.formats.registry import companions, format_for
from reprogrid.formats.workload import Output, Precision, Step, Workload
from reprogrid.scenario.model import Download, Subject
from reprogrid.support import cache
from reprogrid.support.errors import BadInput


class _Unpacked(Struct, frozen=True):
    inputs: tuple[Step, ...]
    expected: tuple[Step, ...] | None
    declared: tuple[Output, ...]
    precision: Precision
    companions: tuple[str, ...]
    synthetic: bool = field(name="made_up")  # as caches hold it
    quantised: bool
    random: bool
    widened: str | None  # a copy that runs in the model's place
    further: tuple[Step, ...]
    branches: dict[str, tuple[int, ...]]
    unfollowed: tuple[str, ...]


def unpacked(subject: Subject, origin: Path, found: Workload) -> Workload:
    files = found.files
    shown = {key: f"{origin.name}/{Path(file).name}" for key, file in files.items()}
    digest = cache.digest(
        found.key, [file for key, file in files.items() if isinstance(getattr(subject, key), Download)]
    )
    place = cache.area("workloads") / f"unpacked-{digest}-{format_for(files['model']).inputs_version}"
    stored = cache.entry(place, _Unpacked, lambda _: _unpack(files, shown, place), _all_there)
    facts = asdict(stored)
    widened, names = facts.pop("widened"), facts.pop("companions")
    model = widened or _without_links(Path(files["model"]), names, digest)
    return replace(found, key=digest, files=files | {"model": str(model)}, **facts)


def _unpack(files: Mapping[str, str], shown: Mapping[str, str], folder: Path) -> _Unpacked:
    from reprogrid.runners.arrays import save_steps

    model = Path(files["model"])
    inputs, expected = (
        format_for(model).read(model, Path(files[key]), key, shown[key]) if key in files else []
        for key in ("inputs", "expected")
    )
    checked = format_for(model).check(model, inputs, expected, shown)
    if expected and not (all(expected) and len(expected) == len(checked.inputs)):
        raise BadInput(
            f"{shown['expected']}: has outputs for {sum(map(bool, expected))} inferences, "
            f"and there are inputs for {len(checked.inputs)}",
            "Give outputs for each: y@0, y@1 and so on.",
        )
    widened = folder / "widened" / model.name
    if checked.needs_widening:
        format_for(model).widened(model, widened)
    further = checked.further()
    return _Unpacked(
        save_steps(checked.inputs, folder, "input"),
        save_steps(expected, folder, "expected") or None,
        checked.declared,
        checked.precision,
        tuple(sorted(name for name in companions(model) if (model.parent / name).is_file())),
        checked.synthetic,
        checked.quantised,
        checked.random,
        str(widened) if checked.needs_widening else None,
        save_steps(further.steps, folder, "further"),
        dict(further.branches),
        tuple(further.unfollowed),
    )


def _without_links(model: Path, names: Sequence[str], digest: str) -> Path:
    """The model, or a plain copy if it has companions and any of these files is a link, as in a hub's cache.

    Some SDKs refuse weights behind a symbolic or hard link, and a container cannot follow one.
    """
    files = [model, *(model.parent / name for name in names)]
    if not (names and all(map(is_inside, names)) and any(map(_is_link, files))):
        return model

    def copy(folder: Path) -> None:
        format_for(model).copy_model(model, folder / model.name)

    return cache.files(f"plain-{digest}", copy, [model.name, *names]) / model.name


def _is_link(file: Path) -> bool:
    return file.resolve() != file or file.stat().st_nlink > 1


def _all_there(arrays: _Unpacked) -> bool:
    files = [
        file for step in (*arrays.inputs, *arrays.further, *(arrays.expected or ())) for file in step.values()
    ]
    return all(Path(file).is_file() for file in [*files, *filter(None, [arrays.widened])])
