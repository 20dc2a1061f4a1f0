"""Array files. Keys x@0, x@1... are a sequence of inferences; a key without @ is part of each."""

import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from reprogrid.runners.arrays import as_steps
from reprogrid.support.errors import BadInput
from reprogrid.verdict.arrays import Array, Arrays

_FOREIGN_TYPE = "has a type that plain numpy lacks, such as bfloat16 or float8, so the file holds only bytes"
_WIDEN = "Save it with .astype('float32'), or as a plain integer type."


def read_steps(path: Path, shown: str) -> list[dict[str, Array]]:
    try:
        return as_steps(_read_npz(path, shown))
    except KeyError as gap:
        raise BadInput(
            f"{shown}: no key ends in @{gap}", "Number a sequence from @0, without gaps."
        ) from None


def is_npy(path: Path) -> bool:
    """By its content, since a download has no telling name."""
    with path.open("rb") as file:
        return file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX


def read_npy(path: Path, shown: str) -> Array:
    return _checked(lambda: {"": np.load(path, allow_pickle=False)}, shown, "Write it with numpy.save.")[""]


def write_npz(path: Path, steps: Sequence[Arrays]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, step in enumerate(steps):
            for name, array in step.items():
                member = f"{name}@{number}.npy" if len(steps) > 1 else f"{name}.npy"
                # Its size is not known ahead, and may pass 2 GiB.
                with archive.open(member, "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, np.asarray(array), allow_pickle=False)


def _read_npz(path: Path, shown: str) -> dict[str, Array]:
    remedy = "Write it with numpy.savez(file, name=array)."
    if path.is_dir() or is_npy(path):
        raise BadInput(f"{shown}: only an ONNX model can take arrays that have no names", remedy)
    if not zipfile.is_zipfile(path):
        raise BadInput(f"{shown}: not an .npz file, or not a whole one", remedy)

    def load() -> dict[str, Array]:
        with np.load(path, allow_pickle=False) as archive:
            return {key: archive[key] for key in archive.files}

    return _checked(load, shown, remedy)


def _checked(load: Callable[[], dict[str, Array]], shown: str, remedy: str) -> dict[str, Array]:
    try:
        arrays = load()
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
            raise BadInput(f"{shown}: {repr(name) if name else 'the array'} {_FOREIGN_TYPE}", _WIDEN)
    # An SDK takes an array's bytes as they are.
    return {
        name: array.astype(array.dtype.newbyteorder("="), "C", copy=False) for name, array in arrays.items()
    }
