"""Which files decide what a row does. Titles, claims and READMEs are not among them."""

from pathlib import Path

from reprogrid.formats.registry import companions
from reprogrid.scenario.model import Download, Subject
from reprogrid.support import cache
from reprogrid.support.errors import BadInput
from reprogrid.support.folders import content_files

KEYS = ("model", "weights", "inputs", "expected", "script", "build")


def source_files(subject: Subject, folder: Path) -> list[Path]:
    """Relative to the folder. Code may read anything beside it, so there all of that counts."""
    named = [Path(file) for key in KEYS if isinstance(file := getattr(subject, key), str)]
    files = set(named)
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
    return cache.digest(
        hashes, [(name.sha256 or name.vendor) if isinstance(name, Download) else name for name in names]
    )


def _is_description(name: Path) -> bool:
    return name.suffix == ".md" or name.name in ("scenario.yaml", "scenario.yml", "sdk.yaml", "sdk.yml")
