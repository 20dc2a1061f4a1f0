"""The files that travel with a cell, since hosts share no disk."""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from reprogrid.execution.fingerprint import fingerprint
from reprogrid.execution.host import Host
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Subject, many
from reprogrid.scenario.sdk import Sdk
from reprogrid.support import cache
from reprogrid.support.errors import Broken
from reprogrid.support.folders import content_files
from reprogrid.workloads.sources import KEYS, reads_its_folder, recipe_files, source_files, with_real_script

CHUNK = 8 << 20


class File(Struct, frozen=True):
    name: str  # relative to the set's root
    sha256: str
    executable: bool


class FileSet(Struct, frozen=True):
    """Files that keep their places around one folder, so that `../common/build.py` still leads there."""

    id: str
    origin: Path  # its root on the sender
    folder: str  # relative to the root
    files: tuple[File, ...]

    @property
    def root(self) -> Path:
        """Its root on the receiver."""
        cache.hold(folder := cache.area("workloads") / f"transfer-{self.id}")
        return folder


class Order(Struct, frozen=True):
    """A cell with all that a worker needs to run it."""

    cell: Cell
    hash: str
    scenario: FileSet
    sdk: FileSet
    wheel: FileSet | None

    @property
    def file_sets(self) -> list[FileSet]:
        return [self.scenario, self.sdk, *many(self.wheel)]


def pack(cell: Cell, host: Host) -> Order:
    cell = replace(cell, row=with_real_script(cell.row, cell.folder))
    row, sdk, wheel = cell.row, cell.sdk, Path(cell.release.wheel or "")
    subject = ("file_set", cell.folder, *(getattr(row, key) for key in KEYS))
    return Order(
        cell,
        fingerprint(cell, host),
        host.once(subject, lambda: _file_set(cell.folder, _subject_files(row, cell.folder))),
        host.once(("file_set", sdk.folder), lambda: _file_set(sdk.folder, _sdk_files(sdk))),
        host.once(("file_set", wheel), lambda: _file_set(wheel.parent, [Path(wheel.name)]))
        if cell.release.wheel
        else None,
    )


def unpack(order: Order) -> Cell:
    """The cell, with its paths moved to where this host keeps the files."""
    if not all(
        (file_set.root / file.name).is_file() for file_set in order.file_sets for file in file_set.files
    ):
        raise Broken("the worker's cache was emptied during the run", "Run again with --resume.")
    cell, release = order.cell, order.cell.release
    if order.wheel:
        release = replace(release, wheel=str(order.wheel.root / order.wheel.files[0].name))
    folder, sdk_folder = (file_set.root / file_set.folder for file_set in (order.scenario, order.sdk))
    for each in (folder, sdk_folder):
        each.mkdir(parents=True, exist_ok=True)  # one whose files are all downloads came empty
    return replace(cell, folder=folder, sdk=replace(cell.sdk, folder=sdk_folder), release=release)


def lacking(file_set: FileSet) -> list[File]:
    """The files that this host does not have, or has damaged."""
    paths = {file: file_set.root / file.name for file in file_set.files}
    return [f for f, path in paths.items() if not path.is_file() or cache.file_sha256(path) != f.sha256]


class Piece(Struct, frozen=True):
    file_set: FileSet
    file: File
    offset: int
    data: bytes
    last: bool


def loads(files: Iterable[tuple[FileSet, File]]) -> Iterator[list[Piece]]:
    """The files in loads of bounded size, so that neither a large model nor many small files are slow."""
    load: list[Piece] = []
    size = 0
    for file_set, file in files:
        with (file_set.origin / file.name).open("rb") as source:
            for offset in itertools.count(0, CHUNK):
                data = source.read(CHUNK)
                load.append(Piece(file_set, file, offset, data, len(data) < CHUNK))
                if (size := size + len(data)) >= CHUNK:
                    yield load
                    load, size = [], 0
                if len(data) < CHUNK:
                    break
    if load:
        yield load


def receive(load: list[Piece], sender: str) -> None:
    """A file appears under its name only once it is whole and right."""
    cache.note_growth()
    for piece in load:
        root = piece.file_set.root
        target = root / piece.file.name
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = root / f".{cache.digest(piece.file.name, sender, os.getpid())}"
        with draft.open("ab" if piece.offset else "wb") as file:
            file.write(piece.data)
        if not piece.last:
            continue
        if cache.file_sha256(draft) != piece.file.sha256:
            draft.unlink()
            raise Broken(f"{target.name} changed during the run", "Run again with --resume.")
        draft.chmod(0o755 if piece.file.executable else 0o644)
        draft.replace(target)


def _subject_files(subject: Subject, folder: Path) -> list[Path]:
    """Code runs in a copy of its folder, and so also sees the files that the hash leaves out."""
    whole = content_files(folder) if reads_its_folder(subject, folder) else []
    return [*source_files(subject, folder), *whole]


def _sdk_files(sdk: Sdk) -> list[Path]:
    recipe = sdk.recipe
    smoke = _subject_files(recipe.smoke, sdk.folder) if isinstance(recipe.smoke, Subject) else []
    return [*content_files(sdk.folder), *recipe_files(sdk), *smoke]


def _file_set(folder: Path, names: Iterable[Path]) -> FileSet:
    """A file that is named by its absolute path stays behind: there is no such place for it on a host."""
    relative = [name for name in names if not name.is_absolute()]
    # Two levels at least, so that paths in a log read <project>/scenarios/NAME as they do at home.
    levels = max([2, *(name.parts.count("..") for name in relative)])
    origin = Path(os.path.normpath(folder.joinpath(*[".."] * levels)))
    paths = sorted({Path(os.path.normpath(folder / name)) for name in relative})
    files = tuple(
        File(str(path.relative_to(origin)), cache.file_sha256(path), os.access(path, os.X_OK))
        for path in paths
    )
    place = str(folder.relative_to(origin))
    return FileSet(cache.digest(place, files), origin, place, files)
