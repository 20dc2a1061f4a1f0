"""Array files. Keys x@0, x@1... are a sequence of inferences; a key without @ is part of each."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from reprogrid.formats.workload import Step
from reprogrid.support.errors import BadInput
from reprogrid.verdict.compare import Array, Arrays

_NUMBERED = re.compile(r"(.+)@(\d{1,6})")
_FOREIGN_TYPE = "has a type that plain numpy lacks, such as bfloat16 or float8, so the file holds only bytes"
_WIDEN = "Save it with .astype('float32'), or as a plain integer type."


def read_steps(path: Path, shown: str) -> list[dict[str, Array]]:
    arrays = _read_npz(path, shown)
    shared = {key: array for key, array in arrays.items() if not _NUMBERED.fullmatch(key)}
    numbered: dict[int, dict[str, Array]] = {}
    for key, array in arrays.items():
        if found := _NUMBERED.fullmatch(key):
            numbered.setdefault(int(found[2]), {})[found[1]] = array
    if gaps := sorted(set(range(len(numbered))) - set(numbered)):
        raise BadInput(f"{shown}: no key ends in @{gaps[0]}", "Number a sequence from @0, without gaps.")
    return [shared | numbered[number] for number in sorted(numbered)] or [shared]


def write_npz(path: Path, steps: Sequence[Arrays]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, step in enumerate(steps):
            for name, array in step.items():
                with archive.open(f"{name}@{number}.npy" if len(steps) > 1 else f"{name}.npy", "w") as file:
                    np.lib.format.write_array(file, np.asarray(array), allow_pickle=False)


def save_steps(steps: Sequence[Arrays], folder: Path, prefix: str) -> tuple[Step, ...]:
    """One .npy file per array: the oldest numpy reads those, and without importing zipfile."""
    saved = []
    for number, step in enumerate(steps):
        files = {name: str(folder / f"{prefix}-{number}-{index}.npy") for index, name in enumerate(step)}
        for name, file in files.items():
            np.save(file, step[name], allow_pickle=False)
        saved.append(files)
    return tuple(saved)


def load_step(step: Step) -> dict[str, Array]:
    return {name: np.load(file, allow_pickle=False) for name, file in step.items()}


def read_dumps(path: Path, dumps: Sequence[tuple[int, list[str]]]) -> Iterator[tuple[int, dict[str, Array]]]:
    """The outputs that a probe wrote, one inference at a time."""
    if dumps:
        with path.open("rb") as file:
            for inference, names in dumps:
                yield inference, {name: np.load(file, allow_pickle=False) for name in names}


def _read_npz(path: Path, shown: str) -> dict[str, Array]:
    remedy = "Write it with numpy.savez(file, name=array)."
    if not zipfile.is_zipfile(path):
        raise BadInput(f"{shown}: not an .npz file, or not a whole one", remedy)
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = {key: archive[key] for key in archive.files}
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        if "pickle" in str(error):
            raise BadInput(
                f"{shown}: holds pickled objects, which are never loaded",
                "Save strings as array.astype(str).",
            ) from None
        if "valid dtype descriptor" in str(error):  # as float8_e5m2 is saved
            raise BadInput(f"{shown}: an array {_FOREIGN_TYPE}", _WIDEN) from None
        raise BadInput(f"{shown}: cannot be read ({error})", remedy) from None
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise BadInput(f"{shown}: holds something that is not an array", remedy)
    for name, array in arrays.items():
        if array.dtype.kind == "V":
            raise BadInput(f"{shown}: '{name}' {_FOREIGN_TYPE}", _WIDEN)
    return arrays
