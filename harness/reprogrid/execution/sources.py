"""Which files decide what a row does. Titles, claims and READMEs are not among them."""

from pathlib import Path

from reprogrid.formats.example_folders import example_files
from reprogrid.formats.registry import companions, format_for
from reprogrid.scenario.model import Download, Subject
from reprogrid.support import cache
from reprogrid.support.errors import BadInput
from reprogrid.support.folders import content_files

KEYS = ("model", "weights", "inputs", "expected", "script", "build")


def source_files(subject: Subject, folder: Path) -> list[Path]:
    """Relative to the folder. Code may read anything beside it, so there all of that counts."""
    named = [Path(file) for key in KEYS if isinstance(file := getattr(subject, key), str)]
    files = set(named)
    for key in ("inputs", "expected"):
        if isinstance(given := getattr(subject, key), str) and (folder / given).is_dir():
            sets = example_files(folder / given, key)
            files |= {given / file.relative_to(folder / given) for each in sets for file in each}
    for code in filter(None, (subject.script, subject.build)):
        for parent in {Path(), Path(code).parent}:
            files |= {parent / name for name in content_files(folder / parent) if not _is_description(name)}
    if isinstance(subject.model, str) and (folder / subject.model).is_file():
        files |= {Path(subject.model).parent / name for name in companions(folder / subject.model)}
    return sorted(file for file in files if (folder / file).is_file())


def content_digest(subject: Subject, folder: Path) -> str:
    try:
        hashes = [(str(file), cache.file_sha256(folder / file)) for file in source_files(subject, folder)]
    except OSError as error:
        raise BadInput(f"{error.filename}: {error.strerror}", "Check its permissions.") from None
    names = [getattr(subject, key) for key in KEYS]
    names = [(name.sha256 or name.vendor) if isinstance(name, Download) else name for name in names]
    return cache.digest(hashes, names, *filter(None, [_inputs_version(subject, folder)]))


def _inputs_version(subject: Subject, folder: Path) -> int:
    """Of the code that makes up the model's inputs, or 0 if they are given."""
    if subject.inputs or not (model := subject.model):
        return 0
    version = format_for(model if isinstance(model, str) else model.url or model.vendor or "").inputs_version
    if version and subject.build:  # what it will write is not known until it has run
        code = [folder / file for file in source_files(subject, folder) if file.suffix == ".py"]
        if (folder / "inputs.npz").is_file() or any(b"inputs.npz" in file.read_bytes() for file in code):
            return 0
    return version


def _is_description(name: Path) -> bool:
    return name.suffix == ".md" or name.name in ("scenario.yaml", "scenario.yml", "sdk.yaml", "sdk.yml")
