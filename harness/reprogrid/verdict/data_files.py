"""Binary files of data as lists, dictionaries and arrays. No code that a file names is ever run."""

import codecs
import datetime
import io
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from reprogrid.verdict.arrays import Array

_MOST_CELLS = 4 << 20  # of a table's columns that are no plain numbers
_STORAGES = {"Float": "f4", "Double": "f8", "Half": "f2", "Long": "i8", "Int": "i4", "Short": "i2"}
_STORAGES |= {"Char": "i1", "Byte": "u1", "Bool": "?", "ComplexFloat": "c8", "BFloat16": "bfloat16"}
# A table's own parts. An object of any other library, such as a fitted model, is that library's business.
_TABLE_LIBRARIES = ("pandas", "pyarrow", "numpy", "pytz", "zoneinfo", "builtins")


class PastLimit(Exception):
    pass


@dataclass(frozen=True)
class PickledTable:
    """Its layout is that of one release of pandas, so only its floats can be laid side by side."""

    floats: Array  # sorted


def read_table(file: Path) -> dict[str, object]:
    """Parquet, Feather or Arrow, by column."""
    from arro3.core import DataType
    from arro3.io import read_ipc, read_parquet

    try:
        with file.open("rb") as opened:
            is_parquet = opened.read(4) == b"PAR1"
        table = (read_parquet if is_parquet else read_ipc)(file).read_all()
        columns, cells = dict[str, object](), 0
        for name, column in zip(table.column_names, table.columns, strict=True):
            if DataType.is_floating(column.type) and column.null_count:
                columns[name] = np.concatenate([np.array(each.to_pylist(), float) for each in column.chunks])
            elif (
                DataType.is_floating(column.type) or DataType.is_integer(column.type)
            ) and not column.null_count:
                columns[name] = column.to_numpy()
            elif (cells := cells + table.num_rows) > _MOST_CELLS:
                raise PastLimit
            else:
                columns[name] = column.to_pylist()
    except PastLimit:
        raise
    except Exception as error:  # the library has no class of its own for them
        raise ValueError(error) from None
    return columns


def read_safetensors(file: Path) -> dict[str, Array]:
    import ml_dtypes  # noqa: F401 - teaches numpy bfloat16
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        return {name: _widened(each) for name, each in load_file(file).items()}
    except (SafetensorError, TypeError, AttributeError) as error:
        raise ValueError(error) from None


def read_pickle(file: Path) -> object:
    """Plain data, numpy's arrays and PyTorch's tensors. Raises ValueError for any other object."""
    try:
        if not zipfile.is_zipfile(file):
            with file.open("rb") as opened:
                return _Unpickler(opened).data()
        with zipfile.ZipFile(file) as archive:
            folder = archive.namelist()[0].partition("/")[0]
            source = io.BytesIO(archive.read(f"{folder}/data.pkl"))
            return _Unpickler(source, lambda key: archive.read(f"{folder}/data/{key}")).data()
    except (pickle.UnpicklingError, TypeError, AttributeError, LookupError, OverflowError) as error:
        raise ValueError(error) from None


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], storage: Callable[[str], bytes] | None = None) -> None:
        super().__init__(file)
        self._storage, self._arrays, self._is_plain = storage, list[Array](), True

    def data(self) -> object:
        loaded = self.load()
        if self._is_plain:
            return loaded
        floats = [each.ravel() for each in self._arrays if each.dtype.kind == "f"]
        if not floats:
            raise ValueError("it has no floats")
        return PickledTable(np.sort(np.concatenate(floats)))

    def find_class(self, module: str, name: str) -> Any:
        library = module.partition(".")[0]
        if library == "torch" and name.removesuffix("Storage") in _STORAGES:
            return _STORAGES[name.removesuffix("Storage")]
        if known := _PLAIN.get((library, name)):
            return self._noting(known) if name in ("_reconstruct", "_frombuffer") else known
        if library not in _TABLE_LIBRARIES:
            raise ValueError(f"it holds a {module}.{name}")
        self._is_plain = False
        return _Inert

    def persistent_load(self, pid: Any) -> Array:
        import ml_dtypes  # noqa: F401 - teaches numpy bfloat16

        if not self._storage:
            raise ValueError("its tensors are in PyTorch's format from before 1.6")
        return _widened(np.frombuffer(self._storage(pid[2]), pid[1]))

    def _noting(self, make: Callable[..., Array]) -> Callable[..., Array]:
        def made(*arguments: object) -> Array:
            self._arrays.append(array := make(*arguments))
            return array

        return made


class _Inert:
    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def _tensor(
    storage: Array, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: object
) -> Array:
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [each * size for each in strides])


def _widened(array: Array) -> Array:
    return array.astype(np.float32) if array.dtype.kind == "V" else array


# numpy has moved these between its modules, so they are taken from what it would pickle now.
_PLAIN: dict[tuple[str, str], Any] = {
    ("numpy", "_reconstruct"): np.zeros(1).__reduce__()[0],
    ("numpy", "_frombuffer"): np.zeros(1).__reduce_ex__(5)[0],
    ("numpy", "scalar"): np.float64().__reduce__()[0],
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("collections", "OrderedDict"): OrderedDict,
    ("builtins", "complex"): complex,
    **{("datetime", name): getattr(datetime, name) for name in ("date", "datetime", "timedelta", "timezone")},
    ("_codecs", "encode"): codecs.encode,
    ("torch", "_rebuild_tensor_v2"): _tensor,
    ("torch", "_rebuild_parameter"): lambda tensor, *_: tensor,
}
