"""Which files decide what a row does. Titles, claims and READMEs are not among them."""

import mmap
import re
from pathlib import Path

from reprogrid.scenario.model import Download, Subject
from reprogrid.support import cache
from reprogrid.support.errors import BadInput
from reprogrid.support.folders import content_files

KEYS = ("model", "weights", "inputs", "expected", "script", "build")
# How protobuf writes the place of a tensor's external data. Finding it so spares importing onnx.
_EXTERNAL_DATA = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")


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


def companions(model: Path) -> set[str]:
    """The files that an SDK opens along with a model."""
    if model.suffix.lower() != ".onnx":
        return {model.with_suffix(".bin").name}
    if not model.stat().st_size:
        return set()
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        spans = [(found.end(), found[1][0]) for found in _EXTERNAL_DATA.finditer(data)]
        return {
            data[start : start + size].decode(errors="replace").replace("\0", "") for start, size in spans
        }


def _is_description(name: Path) -> bool:
    return name.suffix == ".md" or name.name in ("scenario.yaml", "scenario.yml", "sdk.yaml", "sdk.yml")
