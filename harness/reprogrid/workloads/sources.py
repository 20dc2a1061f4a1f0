"""Which files decide what a row does. Titles, expectations and READMEs are not among them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from reprogrid.environments import downloads
from reprogrid.formats.example_folders import example_files
from reprogrid.formats.registry import companions, format_for
from reprogrid.scenario.lab import Lab
from reprogrid.scenario.model import Download, Subject
from reprogrid.scenario.sdk import Sdk
from reprogrid.support import cache, digests
from reprogrid.support.errors import BadInput
from reprogrid.support.folders import code_in, deciding_files, is_named

KEYS = ("model", "weights", "inputs", "expected", "script", "build")
_THIS_RUN = os.urandom(8).hex()
UNKNOWN = "unknown"  # stands for the content of a vendor's file that this machine lacks

S = TypeVar("S", bound=Subject)


def source_files(subject: Subject, folder: Path) -> list[Path]:
    """Relative to the folder. Code may read anything beside it, so there all of that counts."""
    subject = with_real_script(subject, folder)
    files = {Path(file) for key in KEYS if isinstance(file := getattr(subject, key), str)}
    for key in ("inputs", "expected"):
        if isinstance(given := getattr(subject, key), str) and (folder / given).is_dir():
            sets = example_files(folder / given, key)
            files |= {given / file.relative_to(folder / given) for each in sets for file in each}
    if reads_its_folder(subject, folder):
        files |= set(deciding_files(folder))
    for code in filter(None, (subject.script, subject.build)):
        files |= set(_beside_code(Path(code), folder))
    if isinstance(subject.model, str) and (folder / subject.model).is_file():
        files |= {Path(subject.model).parent / name for name in _beside_model(folder / subject.model)}
    return sorted(file for file in files if (folder / file).is_file())


def recipe_files(sdk: Sdk) -> list[Path]:
    """Relative to the SDK's folder: what is in it, and its own probe and Dockerfiles wherever they are."""
    files = set(deciding_files(sdk.folder))
    if (probe := sdk.recipe.probe) and probe.endswith(".py"):
        files |= {Path(probe), *_beside_code(Path(probe), sdk.folder)}
    return sorted(files | {Path(each.dockerfile) for each in sdk.recipe.sources if each.dockerfile})


def reads_its_folder(subject: Subject, folder: Path) -> bool:
    """Code may; and so may the SDK of a format that is not read, if the folder is a scenario's own."""
    opaque = isinstance(subject.model, str) and not format_for(subject.model).names_its_files
    return bool(subject.script or subject.build or ((opaque or subject.command) and is_scenario(folder)))


def is_scenario(folder: Path) -> bool:
    return any(folder.glob("scenario.y*ml"))


def with_real_script(subject: S, folder: Path) -> S:
    """A script that is a link out of the folder runs where it really is, among other neighbours."""
    if not subject.script or subject.build:
        return subject
    given, home = Path(os.path.normpath(folder / subject.script)), folder.resolve()
    real = (folder / subject.script).resolve()
    if real == given or real.is_relative_to(home) or os.path.isabs(subject.script):
        return subject
    return replace(subject, script=os.path.relpath(real, home))


def content_digest(subject: Subject, folder: Path, without: Sequence[Path] = ()) -> str:
    try:
        content = files_digest([e for e in source_files(subject, folder) if e not in without], folder)
    except OSError as error:
        raise BadInput(f"{error.filename}: {error.strerror}", "Check its permissions.") from None
    subject = with_real_script(subject, folder)
    names = [getattr(subject, key) for key in KEYS]
    names = [(name.sha256 or name.vendor) if isinstance(name, Download) else name for name in names]
    # A project is too large to hash, so what is recorded of its command never answers for a later run.
    command = subject.command and [subject.command, is_scenario(folder) or _THIS_RUN]
    return cache.digest(content, names, *filter(None, [_inputs_version(subject, folder), command]))


def files_digest(names: Sequence[Path], folder: Path) -> str:
    runnable = [ascii(str(name)) for name in names if os.access(folder / name, os.X_OK)]
    return cache.digest(
        digests.of_files({str(name): folder / name for name in names}, (folder, names)), runnable
    )


def delivered_digest(subject: Subject, lab: Lab) -> str:
    """Of the files that only the lab can tell, "" if there are none: the vendor's, and their companions."""
    parts: list[object] = []
    for key in KEYS:
        if not isinstance(file := getattr(subject, key), Download):
            continue
        try:
            sha256, path = downloads.known_sha256(file, lab), downloads.on_disk(file, lab)
            parts += [] if file.sha256 else [sha256]
            if key == "model" and path and path.is_file() and (names := list(_beside_model(path))):
                parts.append(digests.of_files({name: path.parent / name for name in names}, (path, names)))
            elif key == "model" and file.sha256 and not file.url and not (path and path.is_file()):
                parts += [] if lab.vendor and not path else [None]  # it may have companions where it is
        except OSError as error:
            raise BadInput(f"{error.filename}: {error.strerror}", "Check its permissions.") from None
    return UNKNOWN if None in parts else cache.digest(parts) if parts else ""


def _inputs_version(subject: Subject, folder: Path) -> int:
    """Of the code that synthesises the model's inputs, or 0 if they are given."""
    if subject.inputs or not (model := subject.model):
        return 0
    version = format_for(model if isinstance(model, str) else model.url or model.vendor or "").inputs_version
    if version and subject.build:  # what it will write is not known until it has run
        code = [folder / file for file in source_files(subject, folder) if file.suffix == ".py"]
        if (folder / "inputs.npz").is_file() or any(b"inputs.npz" in file.read_bytes() for file in code):
            return 0
    return version


def _beside_code(code: Path, folder: Path) -> Iterator[Path]:
    """Its neighbours; and if it runs in place, the files and `_folders` one level up that they name."""
    places, seen = [code.parent], set()
    while places:
        seen.add(place := places.pop())
        files = [place / name for name in deciding_files(folder / place)]
        yield from files
        above = Path(os.path.normpath(place / ".."))
        if ".." not in place.parts or place.name == "..":
            continue
        text = code_in(folder / file for file in files)
        for name in filter(lambda name: is_named(name, text), os.listdir(folder / above)):
            if (folder / above / name).is_file():
                yield above / name
            elif name[0] == "_" and name != "__pycache__" and above / name not in seen:
                places.append(above / name)


def _beside_model(model: Path) -> Iterable[str]:
    """Its companions. Of a format that is not read, also its namesakes and the files that its text names."""
    names = companions(model)
    if not format_for(model).names_its_files:
        text = code_in([model])
        others = [
            name for name in os.listdir(model.parent) if name != model.name and not name.endswith(".md")
        ]
        names |= {name for name in others if name.startswith(f"{model.stem}.") or is_named(name, text)}
    return sorted(name for name in names if (model.parent / name).is_file())
