"""The arrays that an attempt gave: those that a probe dumped, or that a script saved in REPROGRID_OUTPUTS."""

import hashlib
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from reprogrid.runners.attempt import SAVED, AttemptFolder
from reprogrid.runners.job import Task
from reprogrid.support import cache
from reprogrid.support.errors import Broken

if TYPE_CHECKING:
    from reprogrid.verdict.arrays import Array, Arrays

_MOST_READ = 16 << 20  # bytes


def outputs_digest(finished: AttemptFolder) -> str:
    """Two attempts with the same digest gave the same arrays, bit for bit."""
    files = [finished.folder / "outputs"] if finished.dumps else _saved(finished.folder)
    hashes = []
    for path in files:
        with path.open("rb") as file:
            hashes.append(
                (str(path.relative_to(finished.folder)), hashlib.file_digest(file, "sha256").hexdigest())
            )
    return cache.digest(finished.dumps, hashes) if hashes else ""


def read_outputs(finished: AttemptFolder, task: Task) -> "tuple[Arrays, ...]":
    from reprogrid.runners.arrays import read_dumps

    if task.script:
        saved = {
            name: array for file in _saved(finished.folder) for name, array in _arrays(file, finished.folder)
        }
        return (saved,) if saved else ()
    outputs: list[Arrays] = []
    file = finished.folder / "outputs"
    is_large = finished.dumps and file.stat().st_size > _MOST_READ
    dumped = _mapped(file, finished.dumps) if is_large else dict(read_dumps(finished.folder, finished.dumps))
    # A probe leaves out an inference that gave what the same inputs gave last time.
    for number in range(
        1, 1 + (task.iterations if dumped and finished.observation.finished else max(dumped, default=0))
    ):
        outputs.append(dumped[number] if number in dumped else outputs[-len(task.inputs)])
    return tuple(outputs)


def _mapped(path: Path, dumps: Sequence[tuple[int, list[str]]]) -> "dict[int, dict[str, Array]]":
    """Of every tensor of a large model, a reduction reads a few. A map outlives its file."""
    import numpy as np
    from numpy.lib import format as npy

    whole, dumped = np.asarray(np.memmap(path, mode="r")), dict[int, dict[str, "Array"]]()
    with path.open("rb") as file:
        for inference, names in dumps:
            step = dumped[inference] = {}
            for name in names:
                is_first = npy.read_magic(file) == (1, 0)
                shape, is_fortran, dtype = (
                    npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
                )(file)
                if dtype.hasobject:
                    raise ValueError(f"the output {name} holds Python objects")
                step[name] = np.ndarray(shape, dtype, whole, file.tell(), order="F" if is_fortran else "C")
                file.seek(step[name].nbytes, os.SEEK_CUR)
    return dumped


def _saved(folder: Path) -> list[Path]:
    return sorted(file for file in (folder / SAVED).rglob("*") if file.is_file() and _holds_arrays(file))


def _holds_arrays(file: Path) -> bool:
    with file.open("rb") as opened:
        return file.suffix in (".npy", ".npz") or opened.read(6) == b"\x93NUMPY"


def _arrays(file: Path, folder: Path) -> "list[tuple[str, Array]]":
    import numpy as np

    name = file.relative_to(folder / SAVED)
    try:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            found = [(str(name).removesuffix(".npy"), loaded)]
        else:
            with loaded:
                found = [(f"{str(name).removesuffix('.npz')}/{key}", loaded[key]) for key in loaded.files]
        if all(isinstance(array, np.ndarray) and array.dtype.kind in "biufcSU" for _, array in found):
            return found
    except (ValueError, EOFError, zipfile.BadZipFile):
        pass
    raise Broken(
        f"the script saved {name}, which is not an array of plain numbers or strings",
        "Use numpy.save or numpy.savez, and save bfloat16 or float8 as float32.",
    )
